"""Bytewax. It talks to Kafka through confluent-kafka, so this seam is only for starting from a snapshot.

Bytewax has a consumer for each partition. It polls them all in turn, and then runs its operators on what they brought.
So a snapshot is taken only at the start of such a round. The state of stateful operators and windows is held by native
code, and no snapshot has it: such a dataflow replays from the start of its run, and is otherwise `incomplete`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.real import get_ident
from .common import Function

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying

_HOOK = "Bytewax"  # stored in fixtures; its value is true once a stateful dataflow is running


def record(recorder: Recording, module: Any) -> None:
    from .recording.session import Session

    guard, snapshot_points = recorder.guard("bytewax"), recorder.session(Session).snapshot_points
    flows: list[Any] = []
    first_partitions: dict[int, int] = {}  # a worker's thread → the id of the partition that it polls first
    is_in_round = False

    def note_flow(original: Function, flow: object) -> None:
        original(flow)
        if not any(vars(flow)["substeps"] is known.substeps for known in flows):  # each operator copies the flow
            flows.append(flow)

    def next_batch(original: Function, partition: object) -> object:
        nonlocal is_in_round
        is_in_round = first_partitions.setdefault(get_ident(), id(partition)) != id(partition)
        if not is_in_round:
            snapshot_points.retry()
        return original(partition)

    def close(original: Function, partition: object) -> None:
        if first_partitions.get(get_ident()) == id(partition):
            del first_partitions[get_ident()]
        original(partition)

    def patch_source(kafka: Any) -> None:
        patching.wrap(kafka._KafkaSourcePartition, "next_batch", guard)(next_batch)
        patching.wrap(kafka._KafkaSourcePartition, "close", guard)(close)

    def has_native_state() -> bool:
        return recorder.schedule.messages > 0 and any(_is_stateful(flow.substeps) for flow in flows)

    patching.wrap(module.Dataflow, "__post_init__", guard)(note_flow)
    patching.on_import("bytewax.connectors.kafka", patch_source)
    snapshot_points.vetoes.append(lambda: is_in_round)
    recorder.state_hooks[_HOOK] = has_native_state, lambda _: None


def replay(player: Replaying, module: Any) -> None:
    def restore(has_native_state: bool) -> None:
        if has_native_state:
            player.incomplete("the state of Bytewax's stateful operators, which no snapshot holds")

    player.state_hooks[_HOOK] = bool, restore


def _is_stateful(operators: Iterable[Any]) -> bool:
    """Bytewax builds all its stateful operators, windows too, on `stateful_batch`."""
    return any(type(it).__name__ == "stateful_batch" or _is_stateful(it.substeps) for it in operators)
