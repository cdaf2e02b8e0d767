"""Decodes a snapshot from the journal. Its state can be tens of megabytes, and is in memory only once."""

import codecs
from struct import Struct

import zstandard
from msgspec import structs

from kreplay.model import limits, text
from kreplay.model.records import Snapshot
from kreplay.model.wire import from_tap
from kreplay.storage.journal.base import Entry
from kreplay.storage.store.container import Damaged
from kreplay.tap.core import wire

# A snapshot record begins with its length, its tag and its client, and then the type code and the size of its state.
_START = Struct("<15scI")
_TEXT_CODE = b"u"
_PIECE_BYTES = limits.MIB


def read_snapshot(entry: Entry) -> Snapshot:
    """Raises Damaged or WireError."""
    reader, state = zstandard.ZstdDecompressor().stream_reader(entry.data), ""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogatepass")
    try:
        start, code, size = _START.unpack(reader.read(_START.size).ljust(_START.size, b"\0"))
        if code != _TEXT_CODE or size > limits.SNAPSHOT_BYTES + limits.MIB:
            raise wire.WireError("a snapshot is malformed")
        for done in range(0, size, _PIECE_BYTES):
            piece = decoder.decode(reader.read(min(_PIECE_BYTES, size - done)), final=size - done <= _PIECE_BYTES)
            state += text.well_formed(piece)  # CPython extends the string in place, where `join` would copy it
        rest = reader.read(limits.NOTES_BYTES)
    except (zstandard.ZstdError, UnicodeDecodeError):
        raise Damaged("a snapshot does not decode") from None
    if _START.size + size + len(rest) != entry.size:
        raise wire.WireError("a snapshot is malformed")
    without_state = from_tap(wire.value_at(_START.pack(start, code, 0) + rest, 0)[0])
    if not isinstance(without_state, Snapshot):
        raise wire.WireError("a snapshot is malformed")
    return structs.replace(without_state, state_json=state)
