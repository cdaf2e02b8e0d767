"""Lets a build be forked while its asyncio event loop runs.

A loop has two things that a fork shares instead of copying: its selector (an epoll descriptor), and the socket pair by
which other threads and signals wake it. Each child gets a new selector, and empties the socket pair. This uses private
attributes of asyncio, which are the same from Python 3.10 to 3.14. Other loops, such as uvloop's, are not forked.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from ..core import tasks


class EventLoops:
    def __init__(self) -> None:
        self._loops: WeakSet[Any] = WeakSet()

    def add(self, loop: object) -> None:
        """Called for each loop of asyncio's own, as it is made."""
        self._loops.add(loop)

    def can_be_forked(self) -> bool:
        running: Any = tasks.running_loop()
        # Any descriptor beside the loop's own socket pair would carry data from one child to the next.
        return running is None or (running in self._open() and len(running._selector.get_map()) == 1)

    def renew(self, running: Any) -> None:
        """Called in a new child, with the loop that was running in its parent, if any."""
        if running is not None:  # before Python 3.12, asyncio takes a loop of another process id for not running
            sys.modules["asyncio"]._set_running_loop(running)
        for loop in self._open():
            shared, loop._selector = loop._selector, type(loop._selector)()
            for key in shared.get_map().values():
                loop._selector.register(key.fileobj, key.events, key.data)
            shared.close()
            with suppress(BlockingIOError):
                while loop._ssock.recv(4096):
                    pass

    def _open(self) -> list[Any]:
        return [loop for loop in self._loops if getattr(loop, "_ssock", None) is not None]
