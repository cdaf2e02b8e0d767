"""Writes and reads the fixture file. docs/architecture.md is the reference.

The file is an Avro container of numbered entries. Each entry ends with a *link*: the first bytes of a hash over all
entries so far. The last entry, the *seal*, holds the whole hash, whose start is the fixture's id.
"""

import hashlib
import io
import itertools
import json
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import fastavro
import msgspec

from kreplay.model import limits, records, text
from kreplay.model.errors import NotFound, NotReplayable
from kreplay.model.fixture import Fixture
from kreplay.model.reading import Reading
from kreplay.model.records import Record
from kreplay.model.repeated_fields import DECLINED
from kreplay.storage import encryption
from kreplay.storage.store import container, fast_decoder, fast_encoder
from kreplay.storage.store.container import Damaged
from kreplay.storage.store.decoding_budget import DecodingBudget
from kreplay.storage.store.schemas import Entry, schema_of

FORMAT = 1
SUFFIX = ".kreplay"
ID_LENGTH = 20
SCHEMA = schema_of(Entry)

_LINK_BYTES = 4
_LINK_PREFIX = bytes([2 * _LINK_BYTES])  # its length, as Avro writes it
_SEED = hashlib.sha256(f"kreplay fixture {FORMAT}".encode()).digest()
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in typing.get_args(Record)}
_NATIVE = (records.Poll, records.Output, records.Read, records.Call)
_SEAL = "Seal"
_PIECE_CHARS = 256 * limits.KIB
_UNLINKED = fastavro.parse_schema({**SCHEMA, "fields": SCHEMA["fields"][:-1]})


def _is_native(record: Record) -> bool:
    """Whether the record has an Avro type of its own. The rare kinds, settings among them, are stored as JSON."""
    is_setting = isinstance(record, records.Call) and record.lasting and record.sent is record.received is None
    return isinstance(record, _NATIVE) and not is_setting


def _schema_text(fixture: Fixture) -> bytes:
    """The schema is stored uncompressed and is half of a small file, so an unused `Call` type is replaced by null."""
    seq, record, link = SCHEMA["fields"]
    if not any(type(it) is records.Call and _is_native(it) for it in fixture.all_records()):
        record = record | {"type": ["null" if it["name"] == "Call" else it for it in record["type"]]}
    return json.dumps(SCHEMA | {"fields": [seq, record, link]}, separators=(",", ":")).encode()


def _as_avro(record: Record) -> dict[str, Any]:
    body: dict[str, Any] = msgspec.to_builtins(record, builtin_types=(bytes,))
    for holder in body.get("messages", [body]):
        if holder.get("headers") is not None:
            holder["headers"] = list(holder["headers"])  # in a union, fastavro takes a tuple for a branch's name
    return body


def _encoded(record: Record) -> bytes:
    """A record as a branch of the schema's union. Raises UnicodeEncodeError."""
    write = fast_encoder.WRITERS.get(type(record))
    if write is not None and (quick := write(record)) is not None:
        return quick
    name = type(record).__name__
    if write is None or not _is_native(record):
        return _note(name, msgspec.json.encode(record))
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, _UNLINKED, {"seq": 0, "record": (f"kreplay.{name}", _as_avro(record))})
    return buffer.getvalue()[1:]  # without the seq


def _note(kind: str, as_json: bytes) -> bytes:
    return fast_encoder.note_start(kind, len(as_json)) + as_json


def _json_pieces(snapshot: records.Snapshot) -> Iterator[bytes]:
    """Together they are the snapshot's JSON."""
    empty = msgspec.json.encode(text.well_formed(msgspec.structs.replace(snapshot, state_json="")))
    before, field, after = empty.partition(b'"state_json":"')
    yield before + field
    for start in range(0, len(snapshot.state_json), _PIECE_CHARS):
        yield text.encode_json(snapshot.state_json[start : start + _PIECE_CHARS])[1:-1]
    yield after


def encode(fixture: Fixture) -> tuple[Fixture, bytes]:
    """The fixture with its id, and its file. Equal content gives an equal file."""
    chain, sha256 = _SEED, hashlib.sha256

    def entry(seq: bytes, encoded: bytes) -> bytes:
        nonlocal chain
        unlinked = seq + encoded
        chain = sha256(chain + unlinked).digest()
        return unlinked + _LINK_PREFIX + chain[:_LINK_BYTES]

    def large_entry(seq: bytes, snapshot: records.Snapshot) -> container.LargeRecord:
        nonlocal chain
        size = sum(map(len, _json_pieces(snapshot)))
        start = seq + fast_encoder.note_start("Snapshot", size)
        hashed = sha256(chain + start)
        for piece in _json_pieces(snapshot):
            hashed.update(piece)
        chain = hashed.digest()
        link = _LINK_PREFIX + chain[:_LINK_BYTES]
        return container.LargeRecord(
            len(start) + size + len(link), itertools.chain([start], _json_pieces(snapshot), [link])
        )

    def entries() -> Iterator[bytes | container.LargeRecord]:
        nonlocal fixture
        seqs = fast_encoder.counting()
        for record, seq in zip(fixture.all_records(), seqs, strict=False):
            if type(record) is records.Snapshot and len(record.state_json) > _PIECE_CHARS:
                yield large_entry(seq, record)
                continue
            try:
                yield entry(seq, _encoded(record))
            except UnicodeEncodeError:  # text from a payload or the command line, as in a variant's description
                yield entry(seq, _encoded(text.well_formed(record)))
        fixture = replace(fixture, id=chain.hex()[:ID_LENGTH])
        yield entry(next(seqs), _note(_SEAL, json.dumps({"sha256": chain.hex()}).encode()))

    metadata = {"kreplay.format": b"%d" % FORMAT, "avro.schema": _schema_text(fixture)}
    data = container.write(metadata, entries())
    return fixture, data


class RecordReader:
    """Streams a fixture's records, checking each link. Iterating raises Damaged at the first damage."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.id = ""  # known at the end
        foreign = NotReplayable(f"{name} is not a kreplay fixture", "`kreplay list` shows where the fixtures are.")
        if (magic := file.read(4)) == encryption.MAGIC:
            file = io.BytesIO(encryption.decrypt(magic + file.read(limits.FIXTURE_BYTES), name))
            magic = file.read(4)
        if magic != container.MAGIC:
            raise foreign
        self._container, self._file, self._budget = container.Reader(file), file, DecodingBudget()
        version = self._container.metadata.get("kreplay.format")
        if version is None:
            raise foreign
        if version != b"%d" % FORMAT:
            shown = text.decode(version[:10])
            raise NotReplayable(f"{name} has format {shown}; this kreplay reads format {FORMAT}", "Upgrade kreplay.")

    def __iter__(self) -> Iterator[Record]:
        chain, sha256, seqs = _SEED, hashlib.sha256, enumerate(fast_encoder.counting())
        record: Record | _Undecoded
        for count, data in self._container.blocks():
            block, start = self._budget.open(data, self._file.tell()), 0
            readers = fast_decoder.READERS if type(block) is io.BytesIO else {}  # they do not count values
            for seq, encoded_seq in itertools.islice(seqs, max(count, 0)):
                at = start + len(encoded_seq)
                try:
                    record, end = readers[data[at]](data, at + 1)
                except DECLINED:
                    record, end = _entry_at(block, start, seq)
                if data[start:at] != encoded_seq:
                    raise Damaged(f"record {seq} is missing")
                before, chain, start = chain, sha256(chain + data[start:end]).digest(), end + 1 + _LINK_BYTES
                if data[end:start] != _LINK_PREFIX + chain[:_LINK_BYTES] or self.id:
                    raise Damaged(f"the hash chain breaks at record {seq}")
                if not isinstance(record, _Undecoded):
                    yield record
                elif record.fields.get("kind") != _SEAL:
                    yield self._record(seq, *record)
                elif before.hex() in record.fields["json"]:
                    self.id = before.hex()[:ID_LENGTH]
                else:
                    raise Damaged("its seal does not match its records")
        if not self.id:
            raise Damaged("it is cut short")

    def _record(self, seq: int, name: str, body: dict[str, Any]) -> Record:
        record: Record
        try:
            if name == "Read":
                record = records.Read(**body)
            elif name != "Note":
                record = msgspec.convert(body, _CLASSES[name], builtin_types=(bytes,))
            else:
                self._budget.spend_on_json(body["json"])
                record = msgspec.json.decode(body["json"], type=_CLASSES[body["kind"]])
        except (msgspec.MsgspecError, KeyError, TypeError, RecursionError):
            raise Damaged(f"record {seq} is malformed") from None
        return record


class _Undecoded(NamedTuple):
    """An entry's record as fastavro gives it. It becomes a `Record` only once its link has been checked."""

    name: str
    fields: dict[str, Any]


def _entry_at(block: io.BytesIO, start: int, seq: int) -> tuple[_Undecoded, int]:
    """Decodes any entry with fastavro. Also returns where its link begins."""
    block.seek(start)
    try:
        # Our schema, not the file's: a crafted one could describe a billion empty items in ten bytes.
        entry: Any = fastavro.schemaless_reader(block, _UNLINKED, None, return_record_name=True)
    except Damaged:
        raise
    except Exception:
        raise Damaged(f"record {seq} does not decode") from None
    name, body = entry["record"]
    return _Undecoded(name.removeprefix("kreplay."), body), block.tell()


def decode(file: IO[bytes], name: str) -> Fixture:
    with reading(file, name) as begun:
        return begun.whole()


@contextmanager
def reading(file: IO[bytes], name: str, expected_id: str = "") -> Iterator[Reading]:
    def checked_id() -> str:
        if expected_id not in ("", reader.id):
            raise NotReplayable(
                f"the file of fixture {expected_id} holds another, {reader.id}", "It has been replaced."
            )
        return reader.id

    try:
        reader = RecordReader(file, name)
        yield Reading(reader, checked_id)
    except Damaged as damage:
        raise NotReplayable(f"{name} is damaged: {damage}", "Fetch it again from the store.") from None


def check_size(size: int, name: str) -> None:
    if size > limits.FIXTURE_BYTES:
        message = f"{name} is larger than the limit of {limits.FIXTURE_BYTES // limits.MIB} MiB"
        raise NotReplayable(message, "Is it a fixture? If so, record with a smaller --window.")


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        check_size(path.stat().st_size, str(path))
        file = path.open("rb")
    except OSError as error:
        hint = "`kreplay list` shows where the fixtures are."
        raise NotFound(f"cannot read {path}: {error.strerror}", hint) from None
    with file:
        yield file if file.seekable() else io.BytesIO(file.read(limits.FIXTURE_BYTES))


def read(path: Path) -> Fixture:
    with opened(path) as file:
        return decode(file, str(path))
