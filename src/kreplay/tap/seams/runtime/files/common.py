"""Decides which files are the service's input. Recording and replay must agree on that."""

from __future__ import annotations

import builtins
import io
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.build import STDLIB_FOLDER, TAP_FOLDER, installed_path
from ....core.sites import is_plumbing_package, package_of

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.tap import Tap

SEAM = "file"
# The answers of a recorded `open`.
READ, MISSING, TOO_LARGE = "read", "missing", "too large: {} bytes"
CREATE = "create"  # the operation that says that a file did not exist when the service first opened it for update
TEMPORARY = "temporary folder"  # the operation that names that folder, if such a file is in it
UPDATED_FILES_HOOK = "updated files"  # stored in fixtures
SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/usr/share/", "/usr/lib/", "/etc/ssl/", STDLIB_FOLDER, TAP_FOLDER)


def absolute_path(file: Any) -> str | None:
    """None for a file descriptor, and for anything that `open` will refuse."""
    try:
        path = os.path.abspath(os.fsdecode(file))
        return None if b"\0" in os.fsencode(path) else path
    except (TypeError, ValueError, OSError):
        return None


def temporary_folder() -> str:
    """With a slash at its end. A replay has another one than the recorded run had."""
    return os.path.join(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"), "")


def is_write_mode(mode: object) -> bool:
    return isinstance(mode, str) and not set(mode).isdisjoint("wax+")


def is_update_mode(mode: object) -> bool:
    """Whether the file is opened for both reading and writing, as with "r+"."""
    return isinstance(mode, str) and "+" in mode


def is_input(tap: Tap, path: str) -> bool:
    """Whether a file outside the build, which is being opened now, is data for the service."""
    return not path.endswith((".py", ".pyc")) and is_opened_for_service(tap, path)


def is_opened_for_service(tap: Tap, path: str) -> bool:
    """False for the system's and the packages' own files, and for what a logging or networking library opens."""
    if path.startswith(SYSTEM_FOLDERS) or installed_path(path) is not None:
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        filename = frame.f_code.co_filename
        package = package_of(filename)
        is_standard = package is not None and installed_path(filename) is None
        if not is_standard and not filename.startswith(TAP_FOLDER):
            return tap.code.name_of(filename) is not None or not is_plumbing_package(package or "")
        frame = frame.f_back
    return False


def wrap_open(replacement: Callable[..., Any], guard: Guard | None = None) -> None:
    patching.wrap(io, "open", guard)(replacement)
    builtins.open = io.open
