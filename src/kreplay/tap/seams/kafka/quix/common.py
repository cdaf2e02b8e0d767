"""How the state of Quix Streams is laid out in records and snapshots.

A RocksDB store partition is copied when it is opened and into each snapshot, one column family at a time. A family
that has outgrown the copy counts as *large* from then on. What the service reads from a large family is recorded as
calls instead, and a replay puts each answer into its own store just before the same read.
"""

from __future__ import annotations

import os
import sys
from typing import Any

SEAM, HOOK = "rocksdb", "Quix Streams"  # both are stored in fixtures
BUFFER_FIELDS = ("next_timestamp", "_paused", "_max_offset", "_high_watermark")

Entries = list[tuple[bytes, bytes]]
Copy = tuple[tuple[str, bytes | None], ...]  # each family's name and packed entries; None for a large family
Query = list[Any]  # the arguments of a read, as a record holds them: the family's name comes first


def partition_classes() -> tuple[type, type]:
    """Of an ordinary store, and of a windowed one."""
    windowed = sys.modules["quixstreams.state.rocksdb.windowed.partition"].WindowedRocksDBStorePartition
    return sys.modules["quixstreams.state.rocksdb.partition"].RocksDBStorePartition, windowed


def partition_name(path: str) -> str:
    """The store, the stream and the partition's number, without the folder that they are in."""
    return "/".join(path.split(os.sep)[-3:])


def buffers_of(app: Any) -> dict[tuple[str, int], Any]:
    groups = getattr(getattr(app._consumer, "_buffer", None), "_partition_groups", {}).values()
    buffers = (buffer for group in groups for buffer in group._partition_buffers.values())
    return {(buffer.topic, buffer.partition): buffer for buffer in buffers}


def pack(entries: Entries) -> bytes:
    """Each key and each value as its length, a colon and its bytes."""
    return b"".join([b"%d:%b" % (len(part), part) for entry in entries for part in entry])


def unpack(data: bytes) -> Entries:
    parts, end = [], 0
    while end < len(data):
        start = data.index(b":", end) + 1
        end = start + abs(int(data[end : start - 1]))
        parts.append(data[start:end])
    return list(zip(parts[::2], parts[1::2], strict=True))


# Each of these has the signature of a method that reads from a store partition.


def key_query(key: bytes, cf_name: str = "default") -> Query:
    return [cf_name, key]


def range_query(
    lower_bound: bytes, upper_bound: bytes | None = None, backwards: bool = False, cf_name: str = "default"
) -> Query:
    return [cf_name, lower_bound, upper_bound, backwards]


def family_query(cf_name: str = "default") -> Query:
    return [cf_name]
