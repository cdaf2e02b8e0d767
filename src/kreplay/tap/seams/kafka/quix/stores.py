"""Quix Streams' RocksDB stores. A replay has real ones, in its scratch folder, filled from the recording.

A partition is copied when it is opened and into each snapshot, one column family at a time. A family that has
outgrown the copy is *large* from then on: what the service reads from it is recorded as calls instead, and a replay
puts each answer into its own store just before the same read. A read that it has no answer to is incomplete.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ....core import limits, patching
from ....core.base import Request

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

SEAM = "rocksdb"
Copy = tuple[tuple[str, bytes | None], ...]  # each family's packed entries; None for a large one
Entries = list[tuple[bytes, bytes]]

_SMALL_ENTRIES = 64  # what a family may hold however little room is left, as the one with the store's metadata does


def _classes() -> tuple[Any, Any]:
    windowed = sys.modules["quixstreams.state.rocksdb.windowed.partition"].WindowedRocksDBStorePartition
    return sys.modules["quixstreams.state.rocksdb.partition"].RocksDBStorePartition, windowed


def _name(path: str) -> str:
    """The store, the stream and the partition, without the folder that they are in."""
    return "/".join(path.split(os.sep)[-3:])


def _pack(entries: Entries) -> bytes:
    return b"".join([b"%d:%b" % (len(part), part) for entry in entries for part in entry])


def _unpack(data: bytes) -> Entries:
    parts, at = [], 0
    while at < len(data):
        start = data.index(b":", at) + 1
        at = start + abs(int(data[at : start - 1]))
        parts.append(data[start:at])
    return list(zip(parts[::2], parts[1::2], strict=True))


def _range(lower_bound: bytes, upper_bound: Any = None, backwards: bool = False, cf_name: str = "default") -> list[Any]:
    return [cf_name, lower_bound, upper_bound, backwards]


def _key(key: bytes, cf_name: str = "default") -> list[Any]:
    return [cf_name, key]


def _family(cf_name: str = "default") -> list[Any]:
    return [cf_name]


class Recorded:
    def __init__(self, recorder: Recording) -> None:
        self._recorder = recorder
        self._large: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
        self._room = [0, 0]
        partition, windowed = _classes()
        patching.wrap(partition, "_init_rocksdb")(self._open)
        for name in ("get", "exists"):
            patching.wrap(partition, name)(self._read)
        patching.wrap(partition, "iter_items")(self._scanner("iter_items", _range))
        patching.wrap(windowed, "iter_keys")(self._scanner("iter_keys", _family))

    def copy_all(self, partitions: list[Any]) -> list[Copy]:
        self._room = [limits.STORE_COPY_ENTRIES, limits.STORE_COPY_BYTES]
        return [self._copy(it, it._db) if it in self._large else () for it in partitions]

    def _copy(self, partition: Any, db: Any) -> Copy:
        large, copy = self._large.setdefault(partition, set()), []
        for name in db.list_cf(partition._path):
            packed = None if name in large else self._packed(db.get_column_family(name).items())
            if packed is None:
                large.add(name)
            copy.append((name, packed))
        return tuple(copy)

    def _packed(self, items: Iterator[tuple[bytes, bytes]]) -> bytes | None:
        entries, size = [], 0
        most_entries, most_bytes = max(self._room[0], _SMALL_ENTRIES), max(self._room[1], 4 * limits.KIB)
        for entry in items:
            entries.append(entry)
            size += len(entry[0]) + len(entry[1])
            if len(entries) > most_entries or size > most_bytes:
                return None
        self._room = [self._room[0] - len(entries), self._room[1] - size]
        return _pack(entries)

    def _open(self, original: Callable[[Any], Any], partition: Any) -> Any:
        db = original(partition)
        try:
            self._room = [limits.STORE_COPY_ENTRIES, limits.STORE_COPY_BYTES]
            self._recorder.note_call(Request(SEAM, "open", _name(partition._path)), self._copy(partition, db))
        except Exception as error:
            self._recorder.omit("state", "Quix Streams: a store", f"it could not be read ({type(error).__name__})")
        return db

    def _read(self, original: Callable[..., Any], partition: Any, *arguments: Any, **keywords: Any) -> Any:
        answer = original(partition, *arguments, **keywords)
        if (large := self._large.get(partition)) and (asked := _key(*arguments, **keywords))[0] in large:
            value = partition.get_or_create_column_family(asked[0]).get(asked[1]) if answer is True else answer
            found = _pack([(asked[1], value)] if isinstance(value, bytes) else [])
            self._recorder.note_call(Request(SEAM, "get", [_name(partition._path), *asked]), received=found)
        return answer

    def _scanner(self, operation: str, describe: Callable[..., list[Any]]) -> Callable[..., Any]:
        def scan(original: Callable[..., Any], partition: Any, *arguments: Any, **keywords: Any) -> Any:
            asked = describe(*arguments, **keywords)
            if asked[0] in self._large.get(partition, ()):
                family = partition.get_or_create_column_family(asked[0])
                items = family.items() if operation == "iter_keys" else original(partition, *arguments, **keywords)
                self._room = [limits.STORE_COPY_ENTRIES, limits.STORE_COPY_BYTES]
                if (found := self._packed(items)) is not None:
                    self._recorder.note_call(Request(SEAM, operation, [_name(partition._path), *asked]), received=found)
            return original(partition, *arguments, **keywords)

        return scan


class _Known:
    """What a replay knows of one partition's large families."""

    def __init__(self, name: str, folder: str) -> None:
        self.name, self.folder = name, folder
        self.keys: dict[str, set[bytes]] = {}  # by family: those whose value in the replay's store is the true one
        self.ranges: set[tuple[Any, ...]] = set()


class Replayed:
    def __init__(self, player: Replaying) -> None:
        self._player = player
        self._by_name: dict[str, _Known] = {}
        self._by_folder: dict[str, _Known] = {}
        self._folders = itertools.count()
        self._given: Copy | None = None
        partition, windowed = _classes()
        patching.wrap(partition, "_init_rocksdb")(self._open)
        patching.wrap(partition, "write")(self._write)
        for name in ("get", "exists"):
            patching.wrap(partition, name)(self._reader("get", _key))
        patching.wrap(partition, "iter_items")(self._reader("iter_items", _range))
        patching.wrap(windowed, "iter_keys")(self._reader("iter_keys", _family))

    def open_with(self, copy: Copy, assign: Callable[[], object]) -> None:
        self._given = copy
        try:
            assign()
        finally:
            self._given = None

    def _open(self, original: Callable[[Any], Any], partition: Any) -> Any:
        player, name, copy = self._player, _name(partition._path), self._given
        known = self._by_name.get(name)
        if known is None:
            # RocksDB's own writes go past the overlay. The name never comes from the fixture.
            known = _Known(name, os.path.join(player.scratch_files, f"rocksdb-{next(self._folders)}"))
            self._by_name[name] = self._by_folder[known.folder] = known
            if copy is None and (call := player.look_up(Request(SEAM, "open", name))) is not None:
                copy = player.answer(call)  # otherwise it is a store that this build has added, and starts empty
        partition._path = known.folder
        db = original(partition)
        for family, packed in copy or ():
            exists = family in db.list_cf(known.folder)
            table = (
                db.get_column_family(family) if exists else db.create_column_family(family, partition._rocksdb_options)
            )
            if packed is None:
                known.keys[family] = set()
            for key, value in _unpack(packed or b""):
                table[key] = value
        return db

    def _write(self, original: Callable[..., None], partition: Any, cache: Any, *rest: Any, **keywords: Any) -> None:
        for family, keys in self._by_folder[partition._path].keys.items():
            keys.update(cache.get_deletes(cf_name=family), *cache.get_updates(cf_name=family).values())
        original(partition, cache, *rest, **keywords)

    def _reader(self, operation: str, describe: Callable[..., list[Any]]) -> Callable[..., Any]:
        def read(original: Callable[..., Any], partition: Any, *arguments: Any, **keywords: Any) -> Any:
            known, asked = self._by_folder[partition._path], describe(*arguments, **keywords)
            keys = known.keys.get(asked[0])
            if keys is not None and not (asked[1] in keys if operation == "get" else tuple(asked) in known.ranges):
                request = Request(SEAM, operation, [known.name, *asked])
                call = self._player.look_up(request, earlier=True) or self._player.unanswered(request)
                table = partition.get_or_create_column_family(asked[0])
                for key, value in _unpack(call.received or b""):
                    if key not in keys:
                        table[key] = value
                        keys.add(key)
                keys.add(asked[1]) if operation == "get" else known.ranges.add(tuple(asked))
            return original(partition, *arguments, **keywords)

        return read
