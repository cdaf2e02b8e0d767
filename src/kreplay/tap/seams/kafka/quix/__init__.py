"""Quix Streams. It talks to Kafka through confluent-kafka, so this seam is only for the state that it keeps itself.

A snapshot is taken just after a checkpoint. Then no transaction is open, no sink holds a batch and no delivery is in
flight. Three things are left to save: the open store partitions with their content, the buffer that aligns several
topics by time, and when the checkpoint began.

This package may import `kafka`'s shared modules and `tap.core`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, module: Any) -> None:
    from .recording import install

    install(recorder, recorder.guard("quix"), module)


def replay(player: Replaying, module: Any) -> None:
    from .replaying import install

    install(player, module)
