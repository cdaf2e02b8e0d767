"""gzip, zlib and Zstandard around a payload. What is inside has a format of its own."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import zstandard

from kreplay.model import limits

_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x9c", b"\x78\xda")  # "x^" is one too, but is more often text
_ZSTD_WINDOW_BYTES = 128 * limits.MIB


class NotDecompressed(ValueError):
    """The payload begins like compressed data, but is damaged or too large. The message says which."""


@dataclass(frozen=True)
class Compressed:
    name: str
    payload: bytes
    content: bytes
    _compress: Callable[[bytes, int], bytes]
    _levels: Iterable[int]  # the most likely first

    def with_content(self, content: bytes) -> bytes:
        return self.payload if content == self.content else self._compress(content, self._level)

    @cached_property
    def _level(self) -> int:
        """The level that gives the recorded bytes, since a replay compares a redacted output byte by byte."""
        levels = list(self._levels)
        return next((level for level in levels if self._compress(self.content, level) == self.payload), levels[0])


def decompressed(payload: bytes) -> Compressed | None:
    """None if the payload is not compressed. Raises NotDecompressed."""
    if payload.startswith(_GZIP_MAGIC):
        name, read = "gzip", _gzip
    elif payload.startswith(_ZSTD_MAGIC):
        name, read = "zstd", _zstd
    elif payload.startswith(_ZLIB_HEADERS):
        name, read = "zlib", _zlib
    else:
        return None
    most = min(max(limits.DECOMPRESSED_BYTES, limits.DECOMPRESSION_RATIO * len(payload)), limits.DECODED_PAYLOAD_BYTES)
    try:
        found = read(payload, most + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise NotDecompressed(f"its {name} data is damaged or cut short") from None
    if len(found.content) > most:
        raise NotDecompressed(f"its {name} data expands to more than {most:,} bytes")
    return found


def _gzip(payload: bytes, most: int) -> Compressed:
    def compress(content: bytes, level: int) -> bytes:
        # The recorded time, speed flag and system stay. The optional parts of the header, such as a file name, go.
        return _GZIP_MAGIC + b"\0" + payload[4:10] + gzip.compress(content, level, mtime=1)[10:]

    content = gzip.GzipFile(fileobj=io.BytesIO(payload)).read(most)
    return Compressed("gzip", payload, content, compress, (9, 6, 1, 2, 3, 4, 5, 7, 8, 0))


def _zlib(payload: bytes, most: int) -> Compressed:
    stream = zlib.decompressobj()
    content = stream.decompress(payload, most)
    if len(content) < most and (not stream.eof or stream.unused_data):
        raise EOFError
    return Compressed("zlib", payload, content, zlib.compress, (6, 9, 1, 7, 8, 0))


def _zstd(payload: bytes, most: int) -> Compressed:
    frame = zstandard.get_frame_parameters(payload)
    has_size = frame.content_size != zstandard.CONTENTSIZE_UNKNOWN

    def compress(content: bytes, level: int) -> bytes:
        compressor = zstandard.ZstdCompressor(level, write_checksum=frame.has_checksum, write_content_size=has_size)
        return compressor.compress(content)

    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW_BYTES)
    content = decompressor.stream_reader(payload).read(most)
    if len(content) < most:
        # The reader above is bounded, but does not notice a missing end. This one does, and is now known to be safe.
        stream = decompressor.decompressobj()
        stream.decompress(payload)
        if not stream.eof or stream.unused_data:
            raise EOFError
    return Compressed("zstd", payload, content, compress, (3, 1, 2, 4, 5, 6, 7, 9, 10, 12))
