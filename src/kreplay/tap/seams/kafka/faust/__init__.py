"""Faust (faust-streaming). It runs aiokafka in a thread of its own, and fetches past aiokafka's public methods.

So here a poll is `getmany` of Faust's consumer thread, which the main event loop awaits. Commits, questions and outputs
go through the aiokafka seam. What Faust reads from aiokafka's private metadata is recorded as calls.

This package may import `kafka`'s shared modules, `kafka.aiokafka` and `tap.core`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, driver: Any) -> None:
    from .recording import install

    install(recorder, recorder.guard("faust"), driver)


def replay(player: Replaying, driver: Any) -> None:
    from .replaying import install

    install(player, driver)
