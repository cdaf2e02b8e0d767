"""Files that the service reads from outside its build. In replay, also an overlay that takes every write."""

from __future__ import annotations

import builtins
import io
import os
import re
import stat
import sys
from collections.abc import Callable
from os import stat as real_stat
from typing import TYPE_CHECKING, Any

from ...core import limits, patching
from ...core.base import Request
from ...core.build import STDLIB_FOLDER, TAP_FOLDER, installed_path, source_of
from ...core.masking import MASK
from ...core.sites import is_plumbing_package, package_of

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

SEAM = "file"
READ, MISSING, TOO_LARGE = "read", "missing", "too large: {} bytes"
_STRUCTURED = (".json", ".yaml", ".yml", ".toml", ".ini", ".env", ".properties")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/share/", "/usr/lib/", "/etc/ssl/", STDLIB_FOLDER, TAP_FOLDER)


def _path_of(file: object) -> str | None:
    try:
        return os.path.abspath(os.fsdecode(file))  # type: ignore[arg-type]
    except (TypeError, ValueError, OSError):
        return None


def _writes(mode: object) -> bool:
    return isinstance(mode, str) and not set(mode).isdisjoint("wax+")


def _is_input(tap: Tap, path: str) -> bool:
    """Whether a file outside the build is data for the service, and not part of the machine or its plumbing."""
    return not path.endswith((".py", ".pyc")) and _is_asked_for(tap, path)


def _is_asked_for(tap: Tap, path: str) -> bool:
    if path.startswith(_SYSTEM) or installed_path(path) is not None:
        return False
    frame: Any = sys._getframe(1)
    while frame is not None:
        filename = frame.f_code.co_filename
        package = package_of(filename)
        if not filename.startswith(TAP_FOLDER) and (package is None or installed_path(filename) is not None):
            return tap.code.name_of(filename) is not None or not is_plumbing_package(package or "")
        frame = frame.f_back
    return False


def _caller_is_own(tap: Tap) -> bool:
    frame: Any = sys._getframe(1)
    while frame.f_back and (frame.f_code.co_filename.startswith(TAP_FOLDER) or "pathlib" in frame.f_code.co_filename):
        frame = frame.f_back
    return tap.code.name_of(frame.f_code.co_filename) is not None


def _wrap_open(replacement: Callable[..., Any]) -> None:
    patching.wrap(io, "open")(replacement)
    builtins.open = io.open


def record(recorder: Recording) -> None:
    versions: dict[str, object] = {}  # as each file was when it was kept for the life of the run
    written: set[str] = set()

    def note(path: str, mode: object) -> None:
        inside = recorder.code.name_of(path)
        if _writes(mode):
            if inside and path not in written:
                recorder.note_written(path)
            if len(written) < 10_000:
                written.add(path)
        elif inside:
            if path not in written:
                recorder.code.saw_file(path)
        elif _is_input(recorder, path):
            note_input(path)

    def note_input(path: str) -> None:
        facts = real_stat(path) if os.path.exists(path) else None
        version = facts and (facts.st_mtime_ns, facts.st_size)
        if versions.get(path, ...) == version or (facts and not stat.S_ISREG(facts.st_mode)):
            return
        lasting = path not in versions and path not in written and len(versions) < 200
        if lasting:
            versions[path] = version
        outcome = MISSING if facts is None else READ
        if facts is not None and facts.st_size > limits.FILE_BYTES:
            outcome = TOO_LARGE.format(facts.st_size)
        content = _masked(recorder, path, source_of(path, limits.FILE_BYTES), lasting) if outcome == READ else None
        recorder.note_call(Request(SEAM, "open", path, lasting=lasting), outcome, received=content)

    @_wrap_open
    def _(original: Callable[..., Any], file: Any, mode: Any = "r", *arguments: Any, **keywords: Any) -> Any:
        try:
            if not recorder.sink.stopped and (path := _path_of(file)):
                note(path, mode)
        except Exception:
            pass
        return original(file, mode, *arguments, **keywords)


def _masked(recorder: Recording, path: str, content: bytes, report: bool) -> bytes:
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = None
    if recorder.masker.is_secret_file(path) or b"PRIVATE KEY-----" in content:
        recorder.masker.learn((text or "").strip())
        # A settings file keeps its structure, so that it still parses.
        masked = recorder.masker.text(text).encode() if text and path.endswith(_STRUCTURED) else content
        masked = MASK.encode() if masked == content or b"PRIVATE KEY-----" in masked else masked
    else:
        masked = content if text is None else recorder.masker.text(text).encode()
    if masked != content and report:
        recorder.omit("secret", f"the file {path}", "its secrets are masked")
    return masked


def _is_vouched_for(player: Replaying, path: str, answer: object) -> bool:
    """Whether this machine's copy of a file may be read. A fixture alone must not be able to choose one.

    So the user names it with --env, the running code spells it out, or it is as large as the recording says.
    """
    size = real_stat(path).st_size
    if size > limits.FILE_BYTES and answer == TOO_LARGE.format(size):
        return True
    given = (os.path.abspath(value) for value in player.given_environment.values() if "/" in value.rstrip("/"))
    if any((path + "/").startswith(place + "/") for place in given):
        return True
    files = {player.code.module_file(module) for module in player.code.modules().values()}
    frame: Any = sys._getframe(1)
    while frame is not None:
        files.add(frame.f_code.co_filename)
        frame = frame.f_back
    code = b"".join(source_of(file) for file in files if file and not file.startswith(TAP_FOLDER))
    parts = os.fsencode(os.path.relpath(path, os.path.commonpath([path, player.code.root]))).split(b"/")
    return all(re.search(rb"""["'/]%s["'/]""" % re.escape(part), code) for part in parts)


def replay(player: Replaying) -> None:
    from .overlay import Overlay, followed, is_roundabout

    overlay = Overlay(player.scratch_files)
    overlay.install()
    for call in player.calls.lasting:
        if call.seam == SEAM and call.received is not None:
            overlay.pretend(player.value(call.request, "a file's name"), call.received)

    def source_for(path: str) -> str:
        if overlay.has(path) or player.code.name_of(path):
            return overlay.for_reading(path)
        if not _is_input(player, path):
            is_code_as_data = _caller_is_own(player) and _is_asked_for(player, path) and os.path.exists(path)
            return vouched(path, None) if is_code_as_data else overlay.for_reading(path)
        call = player.look_up(Request(SEAM, "open", path, lasting=True))
        if call is not None and call.received is not None:
            return overlay.pretend(path, call.received)
        if call is not None and player.answer(call) == MISSING:
            raise FileNotFoundError(2, "No such file or directory", path)
        if player.masker.is_secret_file(path) or not os.path.exists(path):
            player.incomplete(f"the file {path}")
        vouched(path, call and player.answer(call))
        player.omit("file", f"the file {path}", "it was not recorded, so this machine's copy was read")
        return path

    def vouched(path: str, answer: object) -> str:
        if not _is_vouched_for(player, path, answer):
            player.blocked(f"a read of {path}")
            player.incomplete(f"the file {path}; to let it read this machine's copy, add --env FILE={path}")
        return path

    @_wrap_open
    def _(original: Callable[..., Any], file: Any, mode: Any = "r", *arguments: Any, **keywords: Any) -> Any:
        path = None if keywords.get("opener") else _path_of(file)
        if path in ("/dev/stdout", "/dev/stderr"):
            file = os.dup(2)
        elif path is not None:
            path = followed(path)
            if "+" in str(mode) and "w" not in mode and os.path.exists(path):
                source_for(path)  # the overlay starts from a copy, which the build can then read
            place = overlay.for_writing(path) if _writes(mode) else source_for(path)
            file = file if place == path and not is_roundabout(file) else place
        return original(file, mode, *arguments, **keywords)
