"""Functions that the user names as calls to the outside: with `@kreplay.effect`, or with `kreplay run --boundary`.

This seam is installed in every process, so it loads the engine only when one of the two is used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording) -> None:
    def install() -> None:
        from . import recording

        recording.install(recorder)

    def first_effect(name: str, arguments: object, real_function: Callable[[], Any], asynchronous: bool) -> Any:
        recorder.guard("effect").run(install)  # which replaces `recorder.effect`, unless it fails
        if recorder.effect is first_effect:
            return real_function()
        return recorder.effect(name, arguments, real_function, asynchronous)

    recorder.effect = first_effect
    if recorder.settings.boundaries:
        install()


def replay(player: Replaying) -> None:
    from . import replaying

    replaying.install(player)
