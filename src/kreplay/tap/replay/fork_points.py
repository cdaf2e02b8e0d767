"""Offers a checkpoint just before the build starts a thread or makes an event loop.

A build cannot be forked once it has a second thread, nor inside every kind of event loop. By then it has done its
imports, which are most of a framework's start-up. So a plan that asks for a checkpoint at the first poll gets one at
the first of these places instead, and the controller may ask again from there.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import ModuleType

from ..core import patching
from .event_loops import EventLoops


def install(offer_checkpoint: Callable[[], None], loops: EventLoops) -> None:
    def offer_first(original: Callable[..., object], *arguments: object, **keywords: object) -> object:
        offer_checkpoint()
        return original(*arguments, **keywords)

    def patch_asyncio(base_events: ModuleType) -> None:
        @patching.wrap(base_events.BaseEventLoop, "__init__")
        def _(original: Callable[..., None], loop: object) -> None:
            offer_first(original, loop)
            loops.add(loop)

    patching.wrap(threading.Thread, "start")(offer_first)
    patching.on_import("asyncio.base_events", patch_asyncio)
    patching.on_import("uvloop", lambda uvloop: patching.wrap(uvloop, "new_event_loop")(offer_first))
