"""Bounds the work of decoding a fixture by the size of its file.

Ten thousand equal messages compress to a few bytes, and each would become an object. Real records never do:
offsets, times and the hash chain keep them apart.
"""

import io

from kreplay.model import limits
from kreplay.storage.store.container import Damaged


class Meter:
    def __init__(self) -> None:
        self._values_left, self._paid_bytes = limits.FIXTURE_VALUES, 0

    def open(self, data: bytes, file_bytes: int) -> io.BytesIO:
        """A block to read from. Each value costs a byte, so only one that packed very well needs watching."""
        self._values_left += limits.FIXTURE_VALUES_PER_BYTE * (file_bytes - self._paid_bytes)
        self._paid_bytes = file_bytes
        if 2 * len(data) > self._values_left:
            return _Watched(data, self)
        self._values_left -= len(data)
        return io.BytesIO(data)

    def spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise Damaged("it holds far more values than a recording of its size can")

    def spend_on_json(self, text: str) -> None:
        """By its strings, leaving aside JSON inside them, such as a snapshot's state."""
        self.spend(text.count('"') - text.count('\\"'))


class _Watched(io.BytesIO):
    def __init__(self, data: bytes, meter: Meter) -> None:
        super().__init__(data)
        self._meter = meter

    def read(self, size: int | None = -1, /) -> bytes:
        self._meter.spend(1)
        return super().read(size)
