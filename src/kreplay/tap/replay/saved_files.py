"""Puts the build's files back as they were at a checkpoint, after each play that went on from there.

A fork copies memory, but it shares files and the positions of open descriptors. The build may have a file open or
mapped, so each is restored in place, under the same inode; a hard link keeps that inode alive meanwhile.

The functions of `os` are imported by name, before the file seam has wrapped them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from os import chmod, link, listdir, lseek, lstat, mkdir, rmdir, stat, unlink
from os import open as open_descriptor
from stat import S_IMODE, S_ISDIR, S_ISREG

from ..core import limits
from ..core.build import source_of

_DESCRIPTORS = "/proc/self/fd"


class SavedFiles:
    def __init__(self, folder: str, links: str) -> None:
        """Save all under `folder`, with hard links in the new folder `links`. Raises OSError if that is too much."""
        self._folder = folder
        self._entries = dict(_walk(folder))  # by path; a folder comes before what it holds
        files = [path for path, status in self._entries.items() if not S_ISDIR(status.st_mode)]
        if len(files) > limits.CHECKPOINT_FILES:
            raise OSError("too many files to save")
        self._links = {path: os.path.join(links, str(number)) for number, path in enumerate(files)}
        if files:
            _remove(links)
            mkdir(links)
        for path, kept in self._links.items():
            link(path, kept, follow_symlinks=False)
        regular = {kept: self._entries[path] for path, kept in self._links.items()}
        regular = {kept: status for kept, status in regular.items() if S_ISREG(status.st_mode)}
        self._positions: dict[int, int] = {}
        for descriptor, status in _open_files():
            self._positions[descriptor] = lseek(descriptor, 0, os.SEEK_CUR)
            path = f"{_DESCRIPTORS}/{descriptor}"
            if not status.st_nlink and os.readlink(path).startswith(folder):  # such as a TemporaryFile
                regular[path] = status
        if sum(status.st_size for status in regular.values()) > limits.CHECKPOINT_FILE_BYTES:
            raise OSError("the files are too large to save")
        self._contents = {path: (status, source_of(path, status.st_size)) for path, status in regular.items()}

    def restore(self) -> None:
        for path, status in _walk(self._folder):
            saved = self._entries.get(path)
            is_same_folder = saved is not None and S_ISDIR(saved.st_mode) and S_ISDIR(status.st_mode)
            if saved is None or not (is_same_folder or saved.st_ino == status.st_ino):
                _remove(path)
        for path in self._entries:
            with suppress(FileExistsError):
                if path in self._links:
                    link(self._links[path], path, follow_symlinks=False)
                else:
                    mkdir(path)
        for path, (status, content) in self._contents.items():
            # Times of modification are too coarse to show a change within a few milliseconds.
            if source_of(path, len(content) + 1) != content or stat(path).st_mode != status.st_mode:
                _rewrite(path, content, S_IMODE(status.st_mode))
        for descriptor, position in self._positions.items():
            lseek(descriptor, position, os.SEEK_SET)


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """The path and all under it. The caller may remove what it is given."""
    try:
        status = lstat(path)
        yield path, status
        if S_ISDIR(status.st_mode):
            _make_accessible(path, status)
            for name in listdir(path):
                yield from _walk(os.path.join(path, name))
    except FileNotFoundError:
        return


def _make_accessible(folder: str, status: os.stat_result) -> None:
    if status.st_mode & 0o700 != 0o700:
        chmod(folder, S_IMODE(status.st_mode) | 0o700)


def _remove(path: str) -> None:
    for inner, status in reversed(list(_walk(path))):
        if S_ISDIR(status.st_mode):
            rmdir(inner)
        else:
            unlink(inner)


def _open_files() -> Iterator[tuple[int, os.stat_result]]:
    """This process's descriptors of regular files, where /proc lists them."""
    for descriptor in map(int, listdir(_DESCRIPTORS) if os.path.isdir(_DESCRIPTORS) else ()):
        try:
            status = os.fstat(descriptor)
        except OSError:  # the one that `listdir` used
            continue
        if S_ISREG(status.st_mode):
            yield descriptor, status


def _rewrite(path: str, content: bytes, mode: int) -> None:
    chmod(path, 0o600)
    file = open_descriptor(path, os.O_WRONLY)
    try:
        view = memoryview(content)
        while view:
            view = view[os.write(file, view) :]
        os.ftruncate(file, len(content))
    finally:
        os.close(file)
    chmod(path, mode)
