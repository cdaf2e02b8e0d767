"""Environment variables: the first read of each that the service was started with."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...core.base import Request

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying

SEAM = "environment"
# A fixture never sets these: they choose which code is loaded or run, or where the host keeps its files.
_LOADER_PREFIXES = ("PYTHON", "LD_", "DYLD_", "KREPLAY_", "OPENSSL_", "GIT_", "PYDANTIC_", "COVERAGE_", "SETUPTOOLS_")
_LOADER_NAMES = {"PATH", "SHELL", "BASH_ENV", "IFS", "GCONV_PATH", "VIRTUAL_ENV", "TMPDIR", "TEMP", "TMP"}
_LOADER_NAMES |= {"BROWSER", "EDITOR", "PAGER", "VISUAL", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH"}
_LOADER_NAMES |= {
    "CC",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LIBRARY_PATH",
}  # ctypes runs the compiler to find a library


def steers_the_loader(name: str) -> bool:
    if "=" in name or "\0" in name:  # the C library would read another name out of it
        return True
    return name in _LOADER_NAMES or (name.startswith(_LOADER_PREFIXES) and name not in ("GIT_SHA", "GIT_COMMIT"))


def record(recorder: Recording) -> None:
    started_with, seen = dict(os.environ), set()
    cls: Any = type(os.environ)
    real = cls.__getitem__

    def note(name: str, value: str | None) -> None:
        seen.add(name)
        # What the service has set itself, as from a .env file in the build, it will set again in replay.
        if value == started_with.get(name) and not steers_the_loader(name) and len(seen) < 5_000:
            masked = value and recorder.masker.setting(name, value)
            recorder.note_call(Request(SEAM, "get", name, lasting=True), masked)
            if masked != value:
                recorder.omit("secret", f"the variable {name}", "its value is masked")
        elif value:
            recorder.masker.setting(name, value)

    def __getitem__(self: Any, name: Any) -> Any:
        if type(name) is str and name not in seen:
            try:
                value = real(self, name)
            except KeyError:
                value = None
            note(name, value)
        return real(self, name)

    cls.__getitem__ = __getitem__


def replay(player: Replaying) -> None:
    import json

    # Python's view alone: native code and child processes never see a value from a fixture.
    view = vars(os.environ)["_data"]
    for call in player.calls.lasting:
        if call.seam == SEAM:
            name, value = json.loads(call.request), json.loads(call.answer)
            if not isinstance(name, str) or steers_the_loader(name) or name in player.given_environment:
                continue
            if isinstance(value, str):
                view[os.fsencode(name)] = os.fsencode(value)
            else:
                view.pop(os.fsencode(name), None)
