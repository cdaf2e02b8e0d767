"""A fixture as JSON Lines: a line with the format, one for each verified record, and one with the verification."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import structs

from kreplay.model import describe
from kreplay.model.records import Call, Message, Output, Poll, Read, Record
from kreplay.storage.inspect import withheld
from kreplay.storage.inspect.verification import Scan

FORMAT = 1
_CHUNK_BYTES = 1 << 16


def export(scan: Scan) -> Iterator[bytes]:
    """Yields chunks of whole lines. Damage ends the records, and the last line reports it.

    For a file that is not a fixture, this raises before it yields anything.
    """
    encoder, chunk = msgspec.json.Encoder(), bytearray()

    def add(row: dict[str, Any]) -> None:
        encoder.encode_into(row, chunk, -1)
        chunk.extend(b"\n")

    add({"record": "export", "format": FORMAT})
    for seq, record in scan:
        if type(record) is Read:  # the most common, and never withheld
            value = _exact(record.value) if type(record.value) is bytes else record.value
            add({"seq": seq, "record": "read", "source": record.source, "site": record.site, "value": value})
        else:
            add(withheld.mark({"seq": seq, "record": describe.kind_of(record), **_fields(record)}, record))
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    add({"record": "verification", **scan.verification.as_json()})
    yield bytes(chunk)


def _exact(payload: bytes | None) -> dict[str, bytes] | None:
    return None if payload is None else {"base64": payload}  # which is how the encoder writes bytes


def _fields(record: Record) -> dict[str, Any]:
    """Payloads are not decoded, which would take most of the time."""
    if type(record) is Output:
        return _message(record)
    fields = structs.asdict(record)
    if type(record) is Poll:
        fields["messages"] = [_message(message) for message in record.messages]
    elif type(record) is Call:
        fields["sent"], fields["received"] = _exact(record.sent), _exact(record.received)
    return fields


def _message(message: Message | Output) -> dict[str, Any]:
    fields = structs.asdict(message)
    fields["key"], fields["value"] = _exact(message.key), _exact(message.value)
    if message.headers:
        fields["headers"] = [{"name": header.name, "value": _exact(header.value)} for header in message.headers]
    return fields
