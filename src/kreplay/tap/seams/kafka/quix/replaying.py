"""Restores the state of a Quix Streams application. It gets real RocksDB stores, in the replay's scratch folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.base import Request
from ..common import Function
from . import common
from .common import SEAM, Copy, Query

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


def install(player: Replaying, module: Any) -> None:
    stores = _Stores(player)

    @patching.wrap(module.Application, "_run_dataframe")
    def _(original: Function, app: Any, /, *arguments: object, **keywords: object) -> object:
        player.state_hooks[common.HOOK] = tuple, partial(_restore, player, app, stores)
        return original(app, *arguments, **keywords)

    @patching.wrap(import_module("quixstreams.sources.base.manager").SourceProcess, "start")
    def _(original: Function, process: object) -> None:
        """A source reaches the application only through its topic, and the recorded polls hold those messages."""
        if player.lineage:  # the recorded process is itself a child, and may be this one
            original(process)


def _restore(player: Replaying, app: Any, stores: _Stores, state: tuple[Any, ...]) -> None:
    checkpoint_began, partitions, buffers = state
    app._processing_context.checkpoint._created_at = checkpoint_began
    for stream, name, number, copy in partitions:
        store = app._state_manager.stores.get(stream, {}).get(name)
        if store is None:
            player.omit("state", f"Quix Streams: the store {name}", "this build has no store of that name")
        else:
            stores.assign(store, number, copy)
    if buffers:
        partition_class = import_module("confluent_kafka").TopicPartition
        app._consumer._buffer.assign_partitions([partition_class(topic, number) for topic, number, *_ in buffers])
    for topic, number, messages, *values in buffers:
        buffer = common.buffers_of(app)[topic, number]
        buffer._messages.extend(messages)
        for name, value in zip(common.BUFFER_FIELDS, values, strict=True):
            setattr(buffer, name, value)


class _StorePartition:
    """What the replay knows of one store partition's large families."""

    def __init__(self, name: str, folder: str) -> None:
        self.name, self.folder = name, folder
        self.true_keys: dict[str, set[bytes]] = {}  # by family: the keys whose value in the replay's store is right
        self.loaded_ranges: set[tuple[object, ...]] = set()


class _Stores:
    def __init__(self, player: Replaying) -> None:
        self._player = player
        self._by_name: dict[str, _StorePartition] = {}
        self._by_folder: dict[str, _StorePartition] = {}
        self._copy_from_snapshot: Copy | None = None
        ordinary, windowed = common.partition_classes()
        patching.wrap(ordinary, "_init_rocksdb")(self._open)
        patching.wrap(ordinary, "write")(self._write)
        for name in ("get", "exists"):
            patching.wrap(ordinary, name)(self._reader("get", common.key_query))
        patching.wrap(ordinary, "iter_items")(self._reader("iter_items", common.range_query))
        patching.wrap(windowed, "iter_keys")(self._reader("iter_keys", common.family_query))

    def assign(self, store: Any, number: int, copy: Copy) -> None:
        """Have the store open one of its partitions with this content."""
        self._copy_from_snapshot = copy
        try:
            store.assign_partition(number)
        finally:
            self._copy_from_snapshot = None

    def _open(self, original: Function, partition: Any) -> object:
        player, name, copy = self._player, common.partition_name(partition._path), self._copy_from_snapshot
        known = self._by_name.get(name)
        if known is None:
            # RocksDB writes from native code, so it is given a folder that it may write to. No part of the folder's
            # name comes from the fixture.
            known = _StorePartition(name, os.path.join(player.scratch_files, f"rocksdb-{len(self._by_name)}"))
            self._by_name[name] = self._by_folder[known.folder] = known
            if copy is None and (call := player.look_up(Request(SEAM, "open", name))) is not None:
                copy = player.answer(call)  # otherwise it is a store that this build has added, and starts empty
        partition._path = known.folder
        db = original(partition)
        for family, packed in copy or ():
            if family in db.list_cf(known.folder):
                table = db.get_column_family(family)
            else:
                table = db.create_column_family(family, partition._rocksdb_options)
            if packed is None:
                known.true_keys[family] = set()
            for key, value in common.unpack(packed or b""):
                table[key] = value
        return db

    def _write(self, original: Function, partition: Any, cache: Any, *arguments: object, **keywords: object) -> None:
        for family, keys in self._by_folder[partition._path].true_keys.items():
            keys.update(cache.get_deletes(cf_name=family), *cache.get_updates(cf_name=family).values())
        original(partition, cache, *arguments, **keywords)

    def _reader(self, operation: str, make_query: Callable[..., Query]) -> Function:
        def read(original: Function, partition: Any, /, *arguments: object, **keywords: object) -> object:
            self._load(operation, partition, make_query(*arguments, **keywords))
            return original(partition, *arguments, **keywords)

        return read

    def _load(self, operation: str, partition: Any, query: Query) -> None:
        """Before a read from a large family, put in what the recorded run found. Without that, the replay ends."""
        known, family = self._by_folder[partition._path], query[0]
        true_keys = known.true_keys.get(family)
        if true_keys is None or (query[1] in true_keys if operation == "get" else tuple(query) in known.loaded_ranges):
            return
        request = Request(SEAM, operation, [known.name, *query])
        call = self._player.look_up(request, earlier=True) or self._player.unanswered(request)
        table = partition.get_or_create_column_family(family)
        for key, value in common.unpack(call.received or b""):
            if key not in true_keys:
                table[key] = value
                true_keys.add(key)
        if operation == "get":
            true_keys.add(query[1])
        else:
            known.loaded_ranges.add(tuple(query))
