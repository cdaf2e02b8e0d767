"""psycopg2 is not recorded. It connects from C, and the sandbox's refusal must not pass for a database that is down."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....core import patching

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, library: Any) -> None:
    pass


def replay(player: Replaying, library: Any) -> None:
    @patching.wrap(library, "connect")
    def _(*_: Any, **__: Any) -> None:
        player.incomplete("a connection through psycopg2, which kreplay does not record")
