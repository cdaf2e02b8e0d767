"""Quix Streams. It talks to Kafka through confluent-kafka, so this seam is only for the state that it keeps itself.

A snapshot is taken just after a checkpoint. Then no transaction is open, no sink holds a batch and no delivery is in
flight, and all that is left is: which store partitions are open and what they hold (`stores`), the buffer that
aligns several topics by time, and when the checkpoint began.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ....core import patching, settings
from ..snapshot_points import moments_of
from . import stores

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying
    from ....core.interfaces.tap import Tap

_STATE = "Quix Streams"
_BUFFER_FIELDS = ("next_timestamp", "_paused", "_max_offset", "_high_watermark")


def record(recorder: Recording, module: Any) -> None:
    moments, seam = moments_of(recorder), stores.Recorded(recorder)

    @patching.wrap(module.Application, "_run_dataframe")
    def _(original: Callable[..., None], app: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            _warn_of_limits(recorder, app)
            moments.objections.append(partial(_is_between_checkpoints, app))
            recorder.state_hooks[_STATE] = partial(_snapshot, app, seam), _ignore
        except Exception as error:
            _cannot_record(recorder, "its state", f"this version is not known ({type(error).__name__})")
        original(app, *arguments, **keywords)

    @patching.wrap(module.ProcessingContext, "init_checkpoint")
    def _(original: Callable[..., None], context: Any) -> None:
        original(context)
        moments.again()


def replay(player: Replaying, module: Any) -> None:
    seam = stores.Replayed(player)

    @patching.wrap(module.Application, "_run_dataframe")
    def _(original: Callable[..., None], app: Any, *arguments: Any, **keywords: Any) -> None:
        player.state_hooks[_STATE] = tuple, partial(_restore, player, app, seam)
        original(app, *arguments, **keywords)


def _ignore(_: object) -> None:
    pass


def _cannot_record(recorder: Recording, what: str, reason: str) -> None:
    settings.warn(f"Quix Streams: {what} will not replay from mid-stream: {reason}")
    recorder.omit("state", f"Quix Streams: {what}", reason)


def _warn_of_limits(recorder: Recording, app: Any) -> None:
    for by_name in app._state_manager.stores.values():
        for name, store in by_name.items():
            if not any(cls.__name__ == "RocksDBStore" for cls in type(store).__mro__):
                _cannot_record(recorder, f"the store {name}", "only RocksDB stores are recorded")
    if app._source_manager.sources:
        settings.warn("Quix Streams: an application with a source will not replay: a source is a process of its own")


def _is_between_checkpoints(app: Any) -> bool:
    return bool(app._state_manager.recovery_required or not app._processing_context.checkpoint.empty())


def _buffers(app: Any) -> dict[tuple[str, int], Any]:
    groups = getattr(getattr(app._consumer, "_buffer", None), "_partition_groups", {}).values()
    return {(it.topic, it.partition): it for group in groups for it in group._partition_buffers.values()}


def _snapshot(app: Any, seam: stores.Recorded) -> tuple[Any, ...]:
    """Tuples throughout, which a snapshot holds by value."""
    opened = [
        ((stream, name, number), partition)
        for stream, by_name in app._state_manager.stores.items()
        for name, store in by_name.items()
        for number, partition in store.partitions.items()
    ]
    copies = zip(opened, seam.copy_all([partition for _, partition in opened]), strict=True)
    buffers = tuple(
        (*place, tuple(it._messages), *(getattr(it, name) for name in _BUFFER_FIELDS))
        for place, it in _buffers(app).items()
    )
    return app._processing_context.checkpoint._created_at, tuple((*it[0], copy) for it, copy in copies), buffers


def _restore(tap: Tap, app: Any, seam: stores.Replayed, state: tuple[Any, ...]) -> None:
    began, partitions, buffers = state
    app._processing_context.checkpoint._created_at = began
    for stream, name, number, copy in partitions:
        store = app._state_manager.stores.get(stream, {}).get(name)
        if store is None:
            tap.omit("state", f"Quix Streams: the store {name}", "this build has no store of that name")
        else:
            seam.open_with(copy, partial(store.assign_partition, number))
    if buffers:
        partition = import_module("confluent_kafka").TopicPartition
        app._consumer._buffer.assign_partitions([partition(topic, number) for topic, number, *_ in buffers])
    for topic, number, messages, *values in buffers:
        buffer = _buffers(app)[topic, number]
        buffer._messages.extend(messages)
        for name, value in zip(_BUFFER_FIELDS, values, strict=True):
            setattr(buffer, name, value)
