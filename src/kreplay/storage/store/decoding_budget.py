"""Bounds the work of decoding a fixture by the size of its file.

In a crafted file, ten thousand equal messages compress to a few bytes, and each would become an object. Real records
never compress so well, since their offsets, times and hash links differ.
"""

import io

from kreplay.model import limits
from kreplay.storage.store.container import Damaged


class DecodingBudget:
    """How many more values may be decoded. It grows with each byte that is read from the file."""

    def __init__(self) -> None:
        self._values_left, self._file_bytes = limits.FIXTURE_VALUES, 0

    def open(self, data: bytes, file_bytes: int) -> io.BytesIO:
        """A stream over a block. A value takes at least a byte, so reads are counted only if the block is huge."""
        self._values_left += limits.FIXTURE_VALUES_PER_BYTE * (file_bytes - self._file_bytes)
        self._file_bytes = file_bytes
        if 2 * len(data) > self._values_left:
            return _CountingBlock(data, self)
        self._values_left -= len(data)
        return io.BytesIO(data)

    def spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise Damaged("it holds far more values than a recording of its size can")

    def spend_on_json(self, text: str) -> None:
        """Estimates the values by the quotes. Escaped quotes, as in a snapshot's state, are inside one string."""
        self.spend(text.count('"') - text.count('\\"'))


class _CountingBlock(io.BytesIO):
    def __init__(self, data: bytes, budget: DecodingBudget) -> None:
        super().__init__(data)
        self._budget = budget

    def read(self, size: int | None = -1, /) -> bytes:
        self._budget.spend(1)
        return super().read(size)
