"""Gives the build the recorded content of its input files, and sends its writes to the overlay.

A file that was not recorded is read from this machine only if something other than the fixture asks for it.
"""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Callable
from os import stat as stat_file
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....core import limits
from ....core.base import Request
from ....core.build import TAP_FOLDER, source_of
from ....core.recorded import as_text
from .common import (
    CREATE,
    MISSING,
    SEAM,
    TEMPORARY,
    TOO_LARGE,
    UPDATED_FILES_HOOK,
    absolute_path,
    is_input,
    is_opened_for_service,
    is_update_mode,
    is_write_mode,
    wrap_open,
)
from .overlay import Overlay, follow_proc_links, may_hold_proc_link

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


def replay(player: Replaying) -> None:
    overlay = Overlay(player.scratch_files)
    overlay.install()
    folder = player.calls.earlier((SEAM, TEMPORARY, as_text(None), None))
    recorded_temporary = None if folder is None else str(player.answer(folder))

    def follow_temporary_folder(path: str, content: bytes) -> None:
        """The build may look for the file in its own temporary folder, instead of at the recorded path."""
        if recorded_temporary and path.startswith(recorded_temporary):
            overlay.put_temporary(path.removeprefix(recorded_temporary), content)

    for call in player.calls.lasting:
        if call.seam == SEAM and call.received is not None:
            path = str(player.value(call.request, "a file's name"))
            overlay.add_recorded(path, call.received)
            follow_temporary_folder(path, call.received)
        elif (call.seam, call.operation) == (SEAM, CREATE):
            overlay.hide(player.value(call.request, "a file's name"))

    def restore(copies: tuple[tuple[str, bytes], ...]) -> None:
        for path, content in copies:
            overlay.put(path, content)
            follow_temporary_folder(path, content)

    player.state_hooks[UPDATED_FILES_HOOK] = tuple, restore

    @wrap_open
    def _(original: Callable[..., Any], file: Any, mode: Any = "r", *arguments: Any, **keywords: Any) -> Any:
        path = None if keywords.get("opener") else absolute_path(file)
        if path in ("/dev/stdout", "/dev/stderr"):
            file = os.dup(2)
        elif path is not None:
            path = follow_proc_links(path)
            if is_update_mode(mode) and "w" not in mode and (os.path.exists(path) or _is_recorded(player, path)):
                _path_to_read(player, overlay, path)  # the build could read the overlay's copy, so check it as a read
            target = overlay.for_writing(path) if is_write_mode(mode) else _path_to_read(player, overlay, path)
            if target != path or may_hold_proc_link(file):
                file = target
        return original(file, mode, *arguments, **keywords)


def _is_recorded(player: Replaying, path: str) -> bool:
    """Whether a step so far holds the file's content."""
    call = player.calls.earlier((SEAM, "open", as_text(path), None))
    return call is not None and call.received is not None


def _path_to_read(player: Replaying, overlay: Overlay, path: str) -> str:
    """The file to open when the build reads `path`. Ends the replay if it has none to give."""
    if overlay.has(path) or player.code.name_of(path):
        return overlay.for_reading(path)
    if not is_input(player, path):
        # Python files are never recorded, but the build may read one as data.
        if _caller_is_build(player) and is_opened_for_service(player, path) and os.path.exists(path):
            _require_permission(player, path, None)
            return path
        return overlay.for_reading(path)
    call = player.look_up(Request(SEAM, "open", path, lasting=True))
    if call is not None and call.received is not None:
        return overlay.add_recorded(path, call.received)
    if call is not None and player.answer(call) == MISSING:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
    if player.masker.is_secret_file(path) or not os.path.exists(path):
        player.incomplete(f"the file {path}")
    _require_permission(player, path, call and player.answer(call))
    player.omit("file", f"the file {path}", "it was not recorded, so this machine's copy was read")
    return path


def _caller_is_build(player: Replaying) -> bool:
    frame = sys._getframe(1)
    while frame.f_back and (frame.f_code.co_filename.startswith(TAP_FOLDER) or "pathlib" in frame.f_code.co_filename):
        frame = frame.f_back
    return player.code.name_of(frame.f_code.co_filename) is not None


def _require_permission(player: Replaying, path: str, recorded_answer: object) -> None:
    """End the replay, unless this machine's copy of the file may be read. A fixture alone must not choose one."""
    size = stat_file(path).st_size
    has_recorded_size = size > limits.FILE_BYTES and recorded_answer == TOO_LARGE.format(size)
    if not (has_recorded_size or _is_named_by_user(player, path) or _is_named_in_code(player, path)):
        player.blocked(f"a read of {path}")
        player.incomplete(f"the file {path}; to let it read this machine's copy, add --env FILE={path}")


def _is_named_by_user(player: Replaying, path: str) -> bool:
    """Whether a variable given with --env names the file, or a folder above it."""
    given = (os.path.abspath(value) for value in player.given_environment.values() if "/" in value.rstrip("/"))
    return any((path + "/").startswith(named + "/") for named in given)


def _is_named_in_code(player: Replaying, path: str) -> bool:
    """Whether each part of the path appears in a string in the build's modules, or in code that is running now."""
    files = {player.code.module_file(module) for module in player.code.modules().values()}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        files.add(frame.f_code.co_filename)
        frame = frame.f_back
    code = b"".join(source_of(file) for file in files if file and not file.startswith(TAP_FOLDER))
    parts = os.fsencode(os.path.relpath(path, os.path.commonpath([path, player.code.root]))).split(b"/")
    return all(re.search(rb"""["'/]%s["'/]""" % re.escape(part), code) for part in parts)
