"""Recording only: keeps the tap first on PYTHONPATH when the process replaces itself with another program.

Commands such as `opentelemetry-instrument` and `ddtrace-run` put their own `sitecustomize` ahead of the tap's and then
start the service. Not all of them run the `sitecustomize` that they hide. The tap's does, so it goes first again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...core import patching, settings

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording


def record(recorder: Recording) -> None:
    guard, real_execve = recorder.guard("exec_path"), os.execve

    @patching.wrap(os, "execv", guard)
    def _(original: Callable[..., None], *arguments: Any) -> None:
        if reordered := _with_tap_first(os.environ.get("PYTHONPATH")):
            os.environ["PYTHONPATH"] = reordered
        original(*arguments)

    @patching.wrap(os, "execve", guard)
    def _(original: Callable[..., None], path: Any, argv: Any, env: Any) -> None:
        reordered = _with_tap_first(env.get("PYTHONPATH")) if hasattr(env, "get") else None
        original(path, argv, {**env, "PYTHONPATH": reordered} if reordered else env)

    if real_execve in os.supports_fd:
        os.supports_fd.add(os.execve)


def _with_tap_first(path: object) -> str | None:
    """None where nothing needs to change."""
    entries = path.split(os.pathsep) if isinstance(path, str) else []
    if settings.BOOT_FOLDER not in entries[1:]:
        return None
    return os.pathsep.join([settings.BOOT_FOLDER, *(entry for entry in entries if entry != settings.BOOT_FOLDER)])
