"""The framing of an Avro container file with Zstandard blocks.

fastavro encodes the records, but its container code does not fit. Its reader cannot limit what a block decompresses to,
or give each record's bytes for the hash chain. Its writer picks a random marker, so equal content would give unequal
files.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import fastavro
import zstandard

from kreplay.model import limits

MAGIC = b"Obj\x01"
_METADATA = fastavro.parse_schema({"type": "map", "values": "bytes"})
_BLOCK_BYTES = limits.MIB
_LEVEL = 6
_SMALL_BYTES = 16 * limits.KIB  # below this, the best compression costs only a few milliseconds
_METADATA_BYTES = 64 * limits.KIB


class Damaged(Exception):
    """The file does not decode. The message says why, and completes "… is damaged: "."""


class LargeRecord(NamedTuple):
    """A record that is encoded piece by piece, so that it is never in memory whole. It gets a block of its own."""

    size: int
    pieces: Iterable[bytes]


def write(metadata: dict[str, bytes], encoded_records: Iterable[bytes | LargeRecord]) -> bytes:
    file = io.BytesIO()
    file.write(MAGIC)
    fastavro.schemaless_writer(file, _METADATA, {**metadata, "avro.codec": b"zstandard"})
    marker = hashlib.sha256(file.getvalue()).digest()[:16]
    file.write(marker)
    for count, packed in _in_blocks(encoded_records):
        fastavro.schemaless_writer(file, "long", count)
        fastavro.schemaless_writer(file, "bytes", packed)
        file.write(marker)
    return file.getvalue()


def _in_blocks(encoded_records: Iterable[bytes | LargeRecord]) -> Iterator[tuple[int, bytes]]:
    """Each block's count of records, and its compressed bytes."""
    block: list[bytes] = []
    size = 0
    for record in encoded_records:
        if isinstance(record, bytes):
            block.append(record)
            size += len(record)
            if size < _BLOCK_BYTES:
                continue
        if block:
            yield len(block), _compress(b"".join(block))
            block, size = [], 0
        if not isinstance(record, bytes):
            compressor = zstandard.ZstdCompressor(_LEVEL).compressobj(record.size)
            yield 1, b"".join([*map(compressor.compress, record.pieces), compressor.flush()])
    if block:
        yield len(block), _compress(b"".join(block))


def _compress(data: bytes) -> bytes:
    return zstandard.compress(data, 19 if len(data) < _SMALL_BYTES else _LEVEL)


class Reader:
    def __init__(self, file: IO[bytes]) -> None:
        """`file` must be positioned just after MAGIC."""
        self._file = file
        start = file.tell()
        head = io.BytesIO(file.read(_METADATA_BYTES))
        self.metadata: dict[str, bytes] = _read(head, _METADATA, "its header is cut short or damaged")
        file.seek(start + head.tell())
        self._marker = file.read(16)

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each block's count of records, and their bytes."""
        room = limits.FIXTURE_DECOMPRESSED_BYTES
        while self._file.read(1):
            self._file.seek(-1, io.SEEK_CUR)
            count, size = (_read(self._file, "long", "it is cut short") for _ in range(2))
            if not 0 <= size <= limits.FIXTURE_BYTES:
                raise Damaged("a block is damaged")
            packed, marker = self._file.read(size), self._file.read(16)
            if marker != self._marker:
                raise Damaged("it is cut short" if len(marker) < 16 else "a block is damaged")
            data = decompress(packed, room)
            room -= len(data)
            yield count, data


def _read(file: IO[bytes], schema: Any, otherwise: str) -> Any:
    try:
        return fastavro.schemaless_reader(file, schema, None)
    except Exception:
        raise Damaged(otherwise) from None


def decompress(packed: bytes, most_bytes: int) -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(packed) <= most_bytes:
            raise Damaged(f"it unpacks to more than the limit of {most_bytes // limits.MIB} MiB")
        return zstandard.decompress(packed)
    except zstandard.ZstdError:
        raise Damaged("a block does not decompress") from None
