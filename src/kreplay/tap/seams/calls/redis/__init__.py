"""redis-py, sync and async, at its clients: above pools and connections, which a replay therefore never makes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, library: Any) -> None:
    from . import recording

    recording.install(recorder, library)


def replay(player: Replaying, library: Any) -> None:
    from . import replaying

    replaying.install(player, library)
