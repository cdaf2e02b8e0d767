"""Functions that the user names as calls to the outside: with `@kreplay.effect`, or with `kreplay run --boundary`.

This seam is installed in every process, so it loads the engine only when one of the two is used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying
    from ....core.interfaces.tap import Tap


def _load_at_first_effect(tap: Tap, load: Callable[[], None]) -> None:
    def first_effect(*arguments: Any) -> Any:
        load()  # which replaces `tap.effect`
        return tap.effect(*arguments)

    tap.effect = first_effect


def record(recorder: Recording) -> None:
    def load() -> None:
        from . import recording

        recording.install(recorder)

    if recorder.settings.boundaries:
        load()
    else:
        _load_at_first_effect(recorder, load)


def replay(player: Replaying) -> None:
    from . import replaying

    replaying.install(player)
