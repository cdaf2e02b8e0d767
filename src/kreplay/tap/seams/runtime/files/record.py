"""Records the content of each input file that the service opens, with secrets masked.

A file inside the build is not recorded. It only counts towards the build's digest, unless the service writes to it.
A file that it both reads and writes is state: its first content is recorded, and each snapshot holds a copy.
"""

from __future__ import annotations

import stat
from collections.abc import Callable
from os import stat as stat_file
from os import stat_result
from typing import TYPE_CHECKING, Any

from ....core import limits
from ....core.base import Request
from ....core.build import source_of
from ....core.masking import MASK
from ....core.state.scopes import Unreadable
from .common import (
    CREATE,
    MISSING,
    READ,
    SEAM,
    TEMPORARY,
    TOO_LARGE,
    UPDATED_FILES_HOOK,
    absolute_path,
    is_input,
    is_update_mode,
    is_write_mode,
    temporary_folder,
    wrap_open,
)

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

_SETTINGS_FORMATS = (".json", ".yaml", ".yml", ".toml", ".ini", ".env", ".properties")
_PRIVATE_KEY = b"PRIVATE KEY-----"
_LASTING_FILES_MOST = 200
_WRITTEN_FILES_MOST = 10_000


def record(recorder: Recording) -> None:
    files = _FileRecorder(recorder)
    recorder.state_hooks[UPDATED_FILES_HOOK] = files.copy_updated, lambda _: None

    def record_open(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        # This may create the file. With an `opener`, as in `tempfile`, the argument need not be the file at all.
        if is_update_mode(arguments[1] if len(arguments) > 1 else keywords.get("mode")) and not keywords.get("opener"):
            files.note_update(arguments[0] if arguments else keywords.get("file"))
        # Otherwise the real call comes first, so that the tap only looks at arguments that `open` has accepted.
        try:
            opened = original(*arguments, **keywords)
        except OSError:
            files.note_open(*arguments, **keywords)
            raise
        files.note_open(*arguments, **keywords)
        return opened

    wrap_open(record_open, recorder.guard("files"))


class _FileRecorder:
    def __init__(self, recorder: Recording) -> None:
        self._recorder = recorder
        # Files in the prologue → their modification time and size then, or None if they were missing.
        self._lasting: dict[str, tuple[int, int] | None] = {}
        self._written: set[str] = set()
        self._updated: dict[str, None] = {}  # outside the build, in the order of their first use

    def note_open(self, file: object, mode: object = "r", *_: object, **__: object) -> None:
        if self._recorder.sink.stopped or (path := absolute_path(file)) is None:
            return
        in_build = self._recorder.code.name_of(path) is not None
        if is_write_mode(mode):
            if in_build and path not in self._written:
                self._recorder.note_written(path)
            if len(self._written) < _WRITTEN_FILES_MOST:
                self._written.add(path)
        elif in_build or (not self._recorder.sink.inside_call and is_input(self._recorder, path)):
            status = _status_of(path)
            if status is not None and not stat.S_ISREG(status.st_mode):
                return  # reading a pipe or a device would take data away from the service
            if not in_build:
                self._note_input(path, status)
            elif path not in self._written:
                self._recorder.code.saw_file(path)

    def note_update(self, file: object) -> None:
        """Called before a file is opened for update. Only the first time counts."""
        recorder, path = self._recorder, absolute_path(file)
        if path is None or path in self._updated or len(self._updated) >= _LASTING_FILES_MOST or recorder.sink.stopped:
            return
        if recorder.sink.inside_call or recorder.code.name_of(path) is not None or not is_input(recorder, path):
            return
        status = _status_of(path)
        if status is None:
            self._recorder.note_call(Request(SEAM, CREATE, path, lasting=True), MISSING)
        elif stat.S_ISREG(status.st_mode):
            self._note_input(path, status)
        else:
            return
        folder = temporary_folder()
        if path.startswith(folder) and not any(other.startswith(folder) for other in self._updated):
            self._recorder.note_call(Request(SEAM, TEMPORARY, None, lasting=True), folder)
        self._updated[path] = None

    def copy_updated(self) -> tuple[object, ...]:
        """For a snapshot: the path and content of each updated file that still exists."""
        copies: list[object] = []
        room = limits.FILE_BYTES
        for path in tuple(self._updated):
            if (status := _status_of(path)) is None or not stat.S_ISREG(status.st_mode):
                continue
            if status.st_size > room:
                copies.append(Unreadable(f"the file {path}, which is past the size limit"))
            else:
                room -= status.st_size
                copies.append((path, self._mask(path, source_of(path, limits.FILE_BYTES))))
        return tuple(copies)

    def _note_input(self, path: str, status: stat_result | None) -> None:
        """The first version of a file goes into the prologue, and a later one into the step that reads it."""
        version = None if status is None else (status.st_mtime_ns, status.st_size)
        if path in self._lasting and self._lasting[path] == version:
            return
        lasting = path not in self._lasting and path not in self._written and len(self._lasting) < _LASTING_FILES_MOST
        if lasting:
            self._lasting[path] = version
        request = Request(SEAM, "open", path, lasting=lasting)
        if status is None:
            self._recorder.note_call(request, MISSING)
        elif status.st_size > limits.FILE_BYTES:
            self._recorder.note_call(request, TOO_LARGE.format(status.st_size))
        else:
            content = source_of(path, limits.FILE_BYTES)
            masked = self._mask(path, content)
            if masked != content and lasting:
                self._recorder.omit("secret", f"the file {path}", "its secrets are masked")
            self._recorder.note_call(request, READ, received=masked)

    def _mask(self, path: str, content: bytes) -> bytes:
        masker = self._recorder.masker
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = None
        if not masker.is_secret_file(path) and _PRIVATE_KEY not in content:
            return content if text is None else masker.text(text).encode()
        masker.learn((text or "").strip())
        # A settings file keeps its structure, so that it still parses. Any other secret file is masked whole.
        masked = masker.text(text).encode() if text and path.endswith(_SETTINGS_FORMATS) else content
        return MASK.encode() if masked == content or _PRIVATE_KEY in masked else masked


def _status_of(path: str) -> stat_result | None:
    try:
        return stat_file(path)
    except OSError:
        return None
