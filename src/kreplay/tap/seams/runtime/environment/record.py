"""Records each environment variable the first time that the service reads it, with secrets masked."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.base import Request
from .common import SEAM, affects_loading

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

_VARIABLES_MOST = 5_000


def record(recorder: Recording) -> None:
    guard, environ, original = recorder.guard(SEAM), os.environ, type(os.environ).__getitem__
    started_with = dict(environ)
    seen: set[str] = set()

    def note_first_read(name: str) -> None:
        has_room = len(seen) < _VARIABLES_MOST
        if has_room:
            seen.add(name)
        try:
            value = original(environ, name)
        except (KeyError, UnicodeError):
            value = None
        masked = value and recorder.masker.setting(name, value)  # this also masks the value in tracebacks
        # A value that the service has set itself, as from a .env file in the build, it will set again in replay.
        if has_room and value == started_with.get(name) and not affects_loading(name):
            recorder.note_call(Request(SEAM, "get", name, lasting=True), masked)
            if masked != value:
                recorder.omit("secret", f"the variable {name}", "its value is masked")

    def __getitem__(self: Any, key: Any) -> Any:
        if type(key) is str and key not in seen:
            guard.run(note_first_read, key)
        return original(self, key)

    patching.replace(type(environ), "__getitem__", __getitem__)
