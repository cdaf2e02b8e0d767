"""A segment's table of messages: each one's place, key and time. With it, `find` need not decode the segment."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec
import zstandard

from kreplay.model import limits
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Fixture
from kreplay.model.records import Poll
from kreplay.storage.archive import index
from kreplay.storage.archive.index import Offsets
from kreplay.storage.store import catalog, fixtures
from kreplay.storage.store.container import Damaged, decompress
from kreplay.storage.store.objects import Store

SUFFIX = ".messages"
_LATEST_SECONDS = 1e11


@dataclass(frozen=True, slots=True)
class Row:
    topic: str
    partition: int
    offset: int
    key: bytes | None
    time: float  # when the service polled it
    seq: int  # of its step


class Table(msgspec.Struct):
    """One list for each field, which compresses far better than rows do."""

    partitions: list[tuple[str, int]] = []  # each different one, once
    keys: list[bytes | None] = []  # the same
    partition_numbers: list[int] = []  # indexes into `partitions`
    key_numbers: list[int] = []
    offsets: list[int] = []
    millisecond_increases: list[int] = []
    seq_increases: list[int] = []

    @classmethod
    def of(cls, fixture: Fixture, first_step: int) -> "Table":
        table, last_milliseconds, last_seq = cls(), 0, 0
        partitions: dict[tuple[str, int], int] = {}
        keys: dict[bytes | None, int] = {}
        for number, step in enumerate(fixture.steps[first_step:], first_step):
            if not isinstance(poll := step.opener, Poll):
                continue
            milliseconds, seq = int(1000 * plausible_time(poll.time)), fixture.seq_of(number)
            for message in poll.messages:
                if message.topic is None or message.partition is None or message.offset is None:
                    continue  # an error, which the client hands out as a message
                table.partition_numbers.append(
                    partitions.setdefault((message.topic, message.partition), len(partitions))
                )
                table.key_numbers.append(keys.setdefault(message.key, len(keys)))
                table.offsets.append(message.offset)
                table.millisecond_increases.append(milliseconds - last_milliseconds)
                table.seq_increases.append(seq - last_seq)
                last_milliseconds, last_seq = milliseconds, seq
        table.partitions, table.keys = list(partitions), list(keys)
        return table

    def offset_ranges(self) -> tuple[Offsets, ...]:
        by_partition: list[list[int]] = [[] for _ in self.partitions]
        for number, offset in zip(self.partition_numbers, self.offsets, strict=True):
            by_partition[number].append(offset)
        pairs = zip(self.partitions, by_partition, strict=True)
        return tuple(Offsets(*partition, min(offsets), max(offsets)) for partition, offsets in pairs)

    def rows(self, keys: Collection[bytes] = (), offset: int | None = None) -> Iterator[Row]:
        """Those with one of these keys, and with this offset, as far as given."""
        times, seqs = itertools.accumulate(self.millisecond_increases), itertools.accumulate(self.seq_increases)
        columns = self.partition_numbers, self.key_numbers, self.offsets, times, seqs
        for partition, key_number, its_offset, milliseconds, seq in zip(*columns, strict=False):
            if (offset is None or offset == its_offset) and (not keys or self.keys[key_number] in keys):
                yield Row(*self.partitions[partition], its_offset, self.keys[key_number], milliseconds / 1000, seq)

    def is_consistent(self) -> bool:
        references = (self.partition_numbers, self.partitions), (self.key_numbers, self.keys)
        return all(not numbers or 0 <= min(numbers) <= max(numbers) < len(items) for numbers, items in references)


class StoredTable(msgspec.Struct, kw_only=True):
    format: int = index.FORMAT
    index_key: str  # so that `delete` gets from a fixture's id to its index
    compressed: bytes


def plausible_time(seconds: float) -> float:
    """A poll's time comes from the ring, which is untrusted. It may be NaN."""
    return seconds if 0 <= seconds < _LATEST_SECONDS else 0.0


def key_of(fixture_id: str) -> str:
    return catalog.segment_key(fixture_id).removesuffix(fixtures.SUFFIX) + SUFFIX


def compress(table: Table) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(table))


def read(store: Store, fixture_id: str) -> Table | None:
    """None if it is gone. Raises NotReplayable."""
    if (stored := index.fetch(store, key_of(fixture_id), StoredTable)) is None:
        return None
    try:
        table = msgspec.msgpack.decode(decompress(stored.compressed, limits.ARCHIVE_OBJECT_BYTES), type=Table)
    except (Damaged, msgspec.MsgspecError, UnicodeDecodeError):
        table = None
    if table is None or not table.is_consistent():
        raise NotReplayable(f"{store.uri(key_of(fixture_id))} is damaged", "Restore it, or remove it.")
    return table
