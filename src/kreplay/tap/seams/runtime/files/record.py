"""Records the content of each input file that the service opens, with secrets masked.

A file inside the build is not recorded. It only counts towards the build's digest, unless the service writes to it.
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
from .common import MISSING, READ, SEAM, TOO_LARGE, absolute_path, is_input, is_write_mode, wrap_open

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

_SETTINGS_FORMATS = (".json", ".yaml", ".yml", ".toml", ".ini", ".env", ".properties")
_PRIVATE_KEY = b"PRIVATE KEY-----"
_LASTING_FILES_MOST = 200
_WRITTEN_FILES_MOST = 10_000


def record(recorder: Recording) -> None:
    files = _FileRecorder(recorder)

    def record_open(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if not recorder.sink.stopped:
            files.note_open(*arguments, **keywords)
        return original(*arguments, **keywords)

    wrap_open(record_open, recorder.guard("files"))


class _FileRecorder:
    def __init__(self, recorder: Recording) -> None:
        self._recorder = recorder
        # Files in the prologue → their modification time and size then, or None if they were missing.
        self._lasting: dict[str, tuple[int, int] | None] = {}
        self._written: set[str] = set()

    def note_open(self, file: object, mode: object = "r", *_: object, **__: object) -> None:
        if (path := absolute_path(file)) is None:
            return
        in_build = self._recorder.code.name_of(path) is not None
        if is_write_mode(mode):
            if in_build and path not in self._written:
                self._recorder.note_written(path)
            if len(self._written) < _WRITTEN_FILES_MOST:
                self._written.add(path)
        elif in_build or is_input(self._recorder, path):
            status = _status_of(path)
            if status is not None and not stat.S_ISREG(status.st_mode):
                return  # reading a pipe or a device would take data away from the service
            if not in_build:
                self._note_input(path, status)
            elif path not in self._written:
                self._recorder.code.saw_file(path)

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
