"""Records the state of a Quix Streams application: copies of its stores, and reads from stores too large to copy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ....core import limits, patching, settings
from ....core.base import Request
from ..common import Function
from ..recording.session import Session
from . import common
from .common import SEAM, Copy, Query

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

# What a family may hold however little room is left, so that the one with a store's metadata is always copied.
_SMALL_ENTRIES, _SMALL_BYTES = 64, 4 * limits.KIB


def install(recorder: Recording, guard: Guard, module: Any) -> None:
    snapshot_points, stores = recorder.session(Session).snapshot_points, _Stores(recorder, guard)

    def prepare(app: Any) -> None:
        _warn_of_limits(recorder, app)
        snapshot_points.vetoes.append(partial(_is_between_checkpoints, app))
        recorder.state_hooks[common.HOOK] = partial(_snapshot, app, stores), lambda _: None

    @patching.wrap(module.Application, "_run_dataframe")
    def _(original: Function, app: Any, /, *arguments: Any, **keywords: Any) -> Any:
        guard.run(prepare, app)
        return original(app, *arguments, **keywords)

    @patching.wrap(module.ProcessingContext, "init_checkpoint", guard)
    def _(original: Function, context: object) -> None:
        original(context)
        snapshot_points.retry()

    @patching.wrap(sys.modules["quixstreams.sources.base.exceptions"].SourceException, "__init__", guard)
    def _(original: Function, /, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        recorder.omit("process", "Quix Streams: the source that failed", "a replay does not run sources")


def _warn_of_limits(recorder: Recording, app: Any) -> None:
    for stores_by_name in app._state_manager.stores.values():
        for name, store in stores_by_name.items():
            if not any(cls.__name__ == "RocksDBStore" for cls in type(store).__mro__):
                reason = "only RocksDB stores are recorded"
                settings.warn(f"Quix Streams: the store {name} will not replay from mid-stream: {reason}")
                recorder.omit("state", f"Quix Streams: the store {name}", reason)


def _is_between_checkpoints(app: Any) -> bool:
    return bool(app._state_manager.recovery_required or not app._processing_context.checkpoint.empty())


def _snapshot(app: Any, stores: _Stores) -> tuple[object, ...]:
    """Made of tuples throughout, since a snapshot holds those by value."""
    room = _Room()
    partitions = tuple(
        (stream, name, number, stores.copy_again(partition, room))
        for stream, stores_by_name in app._state_manager.stores.items()
        for name, store in stores_by_name.items()
        for number, partition in store.partitions.items()
    )
    buffers = tuple(
        (topic, number, tuple(buffer._messages), *(getattr(buffer, name) for name in common.BUFFER_FIELDS))
        for (topic, number), buffer in common.buffers_of(app).items()
    )
    return app._processing_context.checkpoint._created_at, partitions, buffers


class _Room:
    """How much more may be copied into one snapshot or one record."""

    def __init__(self) -> None:
        self._entries, self._bytes = limits.STORE_COPY_ENTRIES, limits.STORE_COPY_BYTES

    def pack(self, items: Iterator[tuple[bytes, bytes]]) -> bytes | None:
        """None if the items do not fit."""
        entries, size = [], 0
        for key, value in items:
            entries.append((key, value))
            size += len(key) + len(value)
            if len(entries) > max(self._entries, _SMALL_ENTRIES) or size > max(self._bytes, _SMALL_BYTES):
                return None
        self._entries, self._bytes = self._entries - len(entries), self._bytes - size
        return common.pack(entries)


class _Stores:
    def __init__(self, recorder: Recording, guard: Guard) -> None:
        self._recorder = recorder
        self._large_families: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # by store partition
        ordinary, windowed = common.partition_classes()
        patching.wrap(ordinary, "_init_rocksdb", guard)(self._open)
        for name in ("get", "exists"):
            patching.wrap(ordinary, name, guard)(self._read)
        patching.wrap(ordinary, "iter_items", guard)(partial(self._scan, "iter_items", common.range_query))
        patching.wrap(windowed, "iter_keys", guard)(partial(self._scan, "iter_keys", common.family_query))
        self._real_iter_items = vars(ordinary)["iter_items"].__wrapped__

    def copy_again(self, partition: Any, room: _Room) -> Copy:
        """Empty for a partition that is not RocksDB's."""
        return self._copy(partition, partition._db, room) if partition in self._large_families else ()

    def _copy(self, partition: Any, db: Any, room: _Room) -> Copy:
        large, copy = self._large_families.setdefault(partition, set()), []
        for family in db.list_cf(partition._path):
            packed = None if family in large else room.pack(db.get_column_family(family).items())
            if packed is None:
                large.add(family)
            copy.append((family, packed))
        return tuple(copy)

    def _open(self, original: Function, partition: Any) -> Any:
        db = original(partition)
        request = Request(SEAM, "open", common.partition_name(partition._path))
        self._recorder.note_call(request, self._copy(partition, db, _Room()))
        return db

    def _read(self, original: Function, partition: Any, /, *arguments: Any, **keywords: Any) -> Any:
        answer = original(partition, *arguments, **keywords)
        if large := self._large_families.get(partition):
            family, key = query = common.key_query(*arguments, **keywords)
            if family in large:
                # A replay needs the value even where the service only asked whether the key exists.
                value = partition.get_or_create_column_family(family).get(key) if answer is True else answer
                self._note("get", partition, query, common.pack([(key, value)] if isinstance(value, bytes) else []))
        return answer

    def _scan(
        self,
        operation: str,
        make_query: Callable[..., Query],
        original: Function,
        partition: Any,
        /,
        *arguments: object,
        **keywords: object,
    ) -> object:
        """The service's iterator is lazy, so the entries are read ahead with a second one."""
        query = make_query(*arguments, **keywords)
        if query[0] in self._large_families.get(partition, ()):
            if operation == "iter_keys":
                items = partition.get_or_create_column_family(query[0]).items()
            else:
                items = self._real_iter_items(partition, *arguments, **keywords)
            if (found := _Room().pack(items)) is not None:
                self._note(operation, partition, query, found)
        return original(partition, *arguments, **keywords)

    def _note(self, operation: str, partition: Any, query: Query, found: bytes) -> None:
        request = Request(SEAM, operation, [common.partition_name(partition._path), *query])
        self._recorder.note_call(request, received=found)
