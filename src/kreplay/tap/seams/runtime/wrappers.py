"""Recording only: commands such as `opentelemetry-instrument` and `ddtrace-run`, which go on to start the service.

They put a `sitecustomize` of their own ahead of the tap's, and not all of them run the one that they shadow. The
tap's does, so it goes first again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...core import patching, settings

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap


def _with_tap_first(path: object) -> str | None:
    """None where nothing needs to change."""
    entries = path.split(os.pathsep) if isinstance(path, str) else []
    if settings.BOOT_FOLDER not in entries[1:]:
        return None
    return os.pathsep.join([settings.BOOT_FOLDER, *(entry for entry in entries if entry != settings.BOOT_FOLDER)])


def record(tap: Tap) -> None:
    @patching.wrap(os, "execv")
    def _(original: Callable[..., None], *arguments: Any) -> None:
        if path := _with_tap_first(os.environ.get("PYTHONPATH")):
            os.environ["PYTHONPATH"] = path
        original(*arguments)

    @patching.wrap(os, "execve")
    def _(original: Callable[..., None], path: Any, argv: Any, env: Any) -> None:
        first = _with_tap_first(env.get("PYTHONPATH")) if hasattr(env, "get") else None
        original(path, argv, {**env, "PYTHONPATH": first} if first else env)
