"""confluent-kafka's `AIOProducer`. It hands its buffer on by a timer, so its own `produce` is what gets recorded.

This package may import the rest of `confluent`, and what that may import.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording
    from .....core.interfaces.replaying import Replaying


def record(recorder: Recording, module: Any) -> None:
    from .recording import install

    install(recorder.guard("confluent"), module.AIOProducer)


def replay(player: Replaying, module: Any) -> None:
    from .replaying import install

    install(player, module.AIOProducer)
