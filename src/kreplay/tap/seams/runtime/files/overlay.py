"""In replay, sends the build's file writes to the scratch folder. The build still sees them at the paths it used.

As in overlayfs, the upper layer holds each written file under its full path, and the lower layer is this machine.
Recorded input files lie between the two.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from hashlib import sha256
from os import listdir, mkdir, stat
from os import open as open_descriptor
from stat import S_ISDIR, S_ISREG
from typing import Any

from ....core import limits, patching
from ....core.build import source_of
from .common import temporary_folder

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_DEVICES = re.compile(r"/dev/(null|zero|tty|std(in|out|err)|fd/\d+)|/proc/[\w-]+/fd/\d+")
# The kernel's links in /proc and /dev, such as /proc/self/root. A path through one can lead to any folder.
_PROC_LINKS = re.compile(r"/+(proc/[\w-]+/(task/\d+/)?(root|cwd|fd/\d+)|dev/fd/\d+)(?=/)")


def follow_proc_links(path: str) -> str:
    """Where an absolute path really leads, if it goes through such a link."""
    path = "/" + path.lstrip("/")
    while link := _PROC_LINKS.match(path):
        path = os.path.normpath(os.readlink(link[0]).rstrip("/") + path[link.end() :])
    return path


def may_hold_proc_link(path: str | bytes | os.PathLike[Any]) -> bool:
    """If so, the kernel must be given the resolved path, since it might follow the link to another place."""
    return not {"proc", "dev"}.isdisjoint(os.fsdecode(path).split("/"))


def _normalized(path: str) -> str:
    """An absolute path with no "..", so that it stays inside any folder that it is appended to."""
    return os.path.normpath("/" + path.lstrip("/"))


def _mode(path: str) -> int:
    try:
        return stat(path).st_mode
    except (OSError, ValueError):
        return 0


def _make_folders(path: str) -> None:
    if not _mode(path):
        _make_folders(os.path.dirname(path))
        mkdir(path)


def _write(path: str, content: bytes) -> None:
    _make_folders(os.path.dirname(path))
    file = open_descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    view = memoryview(content)
    while view:
        view = view[os.write(file, view) :]
    os.close(file)


class Overlay:
    def __init__(self, files: str) -> None:
        self._upper, self._scratch = os.path.join(files, "overlay"), os.path.dirname(files) + os.sep
        self._recorded: dict[str, str] = {}  # a recorded file's path → its copy
        self._removed: set[str] = set()

    def add_recorded(self, path: str, content: bytes) -> str:
        """Make a recorded file seem to be at its path. The copy's name never comes from the fixture."""
        copy = self._recorded[str(path)] = f"{self._scratch}recorded/{sha256(content).hexdigest()}"
        if not _mode(copy):
            _write(copy, content)
        return copy

    def hide(self, path: str) -> None:
        """Make a file of this machine seem not to exist, until the build creates it."""
        self._removed.add(path)

    def put(self, path: str, content: bytes) -> None:
        """Write a file as the build would. The path may come from the fixture."""
        _write(self._upper + _normalized(path), content)

    def put_temporary(self, path: str, content: bytes) -> None:
        """As `put`, for a path relative to the replay's own temporary folder."""
        _write(temporary_folder() + _normalized(path)[1:], content)

    def _is_direct(self, path: str) -> bool:
        """Whether the path is read as it is, and never from the overlay."""
        return (path + os.sep).startswith((self._scratch, "/dev/", "/proc/")) and not path.startswith("/dev/shm/")

    def has(self, path: str) -> bool:
        """Whether a read needs no recording, as when the build has written or removed the file."""
        return self._is_direct(path) or path in self._removed or bool(_mode(self._upper + path))

    def for_reading(self, path: str) -> str:
        if self._is_direct(path):
            return path
        upper = _mode(self._upper + path)
        if path in self._removed or (upper and not (S_ISDIR(upper) and _mode(path))):
            return self._upper + path
        return self._recorded.get(path, path)

    def for_writing(self, path: str) -> str:
        """The path to write to instead. An existing file is first copied there."""
        if (path + os.sep).startswith(self._scratch) or _DEVICES.fullmatch(path):
            return path
        lower, upper = self.for_reading(path), self._upper + path
        _make_folders(os.path.dirname(upper))
        if lower != upper and S_ISREG(_mode(lower)) and not lower.startswith("/proc/"):
            _write(upper, source_of(lower, limits.REPLAY_FILE_BYTES))
        elif S_ISDIR(_mode(lower)):
            _make_folders(upper)
        return upper

    def install(self) -> None:
        """Wrap the functions of `os` that take a path."""
        for name in ("stat", "lstat", "access"):
            self._redirect(name, self.for_reading)
        for name in ("mkdir", "chmod", "chown", "utime", "truncate", "mkfifo"):
            self._redirect(name, self.for_writing)
        for name in ("remove", "unlink", "rmdir"):
            self._redirect(name, self._for_removal)
        for name in ("rename", "replace"):
            self._redirect(name, self._for_removal, self.for_writing)

        @patching.wrap(os, "open")
        def _(original: Callable[..., int], path: Any, flags: int, *arguments: Any, **keywords: Any) -> int:
            place = self.for_writing if flags & _WRITING else self.for_reading
            return original(self._translate(path, place, keywords), flags, *arguments, **keywords)

        @patching.wrap(os, "listdir")
        def _(original: Callable[..., list[Any]], path: Any = ".") -> list[Any]:
            if not isinstance(path, str | os.PathLike) or self._is_direct(folder := os.path.abspath(path)):
                return original(path)
            recorded = [os.path.basename(file) for file in self._recorded if os.path.dirname(file) == folder]
            added = recorded + (listdir(self._upper + folder) if _mode(self._upper + folder) else [])
            names = dict.fromkeys(added + ([] if added and not _mode(folder) else original(path)))
            return [name for name in names if _mode(self.for_reading(os.path.join(folder, name)))]

    def _for_removal(self, path: str) -> str:
        place = self.for_writing(path)
        self._removed.add(path)
        return place

    def _translate(self, path: Any, place: Callable[[str], str], keywords: dict[str, Any]) -> Any:
        """Translate one path argument of an `os` function with `place`."""
        if not isinstance(path, str | bytes | os.PathLike):
            return path
        if any(name.endswith("dir_fd") and value is not None for name, value in keywords.items()):
            if place == self.for_reading or not os.path.isdir("/proc/self/fd"):
                return path
            folder = next(value for name, value in keywords.items() if name.endswith("dir_fd") and value is not None)
            path = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(path))
        absolute = follow_proc_links(os.path.abspath(os.fsdecode(path)))
        translated = place(absolute)
        return path if translated == absolute and not may_hold_proc_link(path) else translated

    def _redirect(self, name: str, *places: Callable[[str], str]) -> None:
        @patching.wrap(os, name)
        def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            paths = [self._translate(path, place, keywords) for path, place in zip(arguments, places, strict=False)]
            return original(*paths, *arguments[len(paths) :], **keywords)
