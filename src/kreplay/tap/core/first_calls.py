"""The first call that each background thread or task of the start-up finished after the first poll had begun.

A window that starts at a snapshot has neither that call nor its answer, and yet a replay's start-up makes it. So the
prologue says which line made it. That tells such a call from one that a changed build has added.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .base import Request
from .real import get_ident
from .sites import innermost_own_frame
from .tasks import Tasks, current_task

if TYPE_CHECKING:
    from .interfaces.tap import Tap

_SEAM, _OPERATION = "background", "first call"  # stored in fixtures
_CALLERS_MOST = 100


def caller() -> int:
    """The id of the running task, or else of the thread."""
    task = current_task()
    return get_ident() if task is None else id(task)


def other_callers(tasks: Tasks) -> set[int]:
    return {*[*sys._current_frames(), *map(id, tasks.running())][:_CALLERS_MOST]} - {caller()}


def marker(tap: Tap, seam: str, operation: str) -> Request:
    """The prologue's record for the call that the calling thread is making."""
    site = tap.sites.find(innermost_own_frame(tap.code)) or b""
    return Request(_SEAM, _OPERATION, [seam, operation, site.decode()], lasting=True)
