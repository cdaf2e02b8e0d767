"""Holds before the first poll where that is the last chance to fork.

A build that starts a thread or an event loop cannot be forked afterwards. By then it has done its imports, which are
most of a framework's start-up; so a plan that asks to hold at the first poll holds just before either instead.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core import patching

if TYPE_CHECKING:
    from .player import Player


def hold_at_the_last_chance(player: Player) -> None:
    def holding_first(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if player.scheduler.waits_for_a_start and player.server.can_checkpoint():
            player.load(player.server.checkpoint())
        return original(*arguments, **keywords)

    patching.wrap(threading.Thread, "start")(holding_first)
    patching.on_import("asyncio.base_events", lambda it: patching.wrap(it.BaseEventLoop, "__init__")(holding_first))
    patching.on_import("uvloop", lambda it: patching.wrap(it, "new_event_loop")(holding_first))
