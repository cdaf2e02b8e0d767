"""Tells the build's own code from libraries, and says which files and packages a run was made of."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from os import open as open_descriptor
from types import ModuleType
from typing import Any

from . import real, records, settings, wire

TAP_FOLDER = settings.TAP_FOLDER + os.sep
STDLIB_FOLDER = os.path.dirname(os.__file__) + os.sep
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


def entry_point(arguments: list[str]) -> tuple[str, int]:
    """How an interpreter's arguments name what runs ("-m", "-c", "script" or ""), and at which index."""
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        if arguments[index] in ("-m", "-c"):
            return (arguments[index], index + 1) if index + 1 < len(arguments) else ("", 0)
        index += 2 if arguments[index] in ("-W", "-X") else 1
    return ("script", index) if index < len(arguments) else ("", 0)


def find_root(arguments: list[str]) -> str:
    """The working folder, unless the script lies elsewhere."""
    folder = os.path.realpath(os.getcwd())
    kind, index = entry_point(arguments)
    if kind == "script" and arguments[index].endswith(".py"):
        script = os.path.realpath(arguments[index])
        if folder == os.sep or not script.startswith(folder + os.sep):
            return os.path.dirname(script)
    return folder


def installed_path(filename: str) -> str | None:
    """The path below site-packages, or None for a file that pip did not install."""
    for marker in _PACKAGE_FOLDERS:
        if marker in filename:
            return filename.rpartition(marker)[2]
    return None


def file_of(module: object) -> Any:
    """The module's `__file__`, which a library may have set to anything. No code of the module runs."""
    namespace = object.__getattribute__(module, "__dict__")
    if "__file__" not in namespace and namespace.get("__name__") == "__main__":
        # A script loses `__file__` when it runs to its end, though its threads go on.
        return getattr(namespace.get("__loader__"), "path", None)
    return namespace.get("__file__")


def file_digest(path: str) -> str:
    import hashlib

    digest = hashlib.sha256()
    file = open_descriptor(path, os.O_RDONLY)
    try:
        while block := real.read(file, 1 << 20):
            digest.update(block)
    finally:
        real.close(file)
    return digest.hexdigest()[:32]


def source_of(filename: str, most_bytes: int = 1 << 22) -> bytes:
    """A file's bytes, or none if it cannot be read. The read is not recorded as one of the service's."""
    try:
        file = open_descriptor(filename, os.O_RDONLY)
        try:
            return real.read(file, most_bytes)
        finally:
            real.close(file)
    except (OSError, ValueError):
        return b""


class OwnCode:
    """The build: files under its root, and the installed packages that were named as the service's own."""

    def __init__(self, root: str, packages: Iterable[str] = ()) -> None:
        self.root = root
        self._prefix = root.rstrip(os.sep) + os.sep
        self._packages = tuple(name.partition(".")[0] for name in packages)
        self._names: dict[str, str | None] = {}
        self._unreported: set[str] = set()
        self._reported: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        self._modules_seen = 0

    def name_of(self, filename: str) -> str | None:
        """A file's path within the build, or None for a file that is not the build's."""
        try:
            return self._names[filename]
        except KeyError:
            name = self._name_within_build(filename)
            if len(self._names) < 50_000 and os.path.isabs(filename):
                self._names[filename] = name
            return name

    def _name_within_build(self, filename: str) -> str | None:
        if filename.startswith("<"):
            return None
        path = os.path.abspath(filename)
        if (installed := installed_path(path)) is not None:
            return installed if installed.partition("/")[0].removesuffix(".py") in self._packages else None
        if path.startswith((TAP_FOLDER, STDLIB_FOLDER)):
            return None
        if not path.startswith(self._prefix):
            path = os.path.realpath(path)
        return path.removeprefix(self._prefix) if path.startswith(self._prefix) else None

    def label(self, filename: str) -> str:
        """A name for any source file that is the same on every machine."""
        return self.name_of(filename) or installed_path(filename) or filename.removeprefix(STDLIB_FOLDER)

    def module_file(self, module: object) -> str | None:
        # Not getattr: that would make a lazy module load itself.
        if not issubclass(type(module), ModuleType):
            return None
        filename = file_of(module)
        return self.name_of(filename) if type(filename) is str else None

    def owns_module(self, name: str) -> bool:
        return self.module_file(sys.modules.get(name)) is not None

    def modules(self) -> dict[str, ModuleType]:
        """The build's modules that are imported, by name."""
        if self._modules_seen != len(sys.modules):
            loaded = sys.modules.copy()
            self._modules = {name: module for name, module in loaded.items() if self.module_file(module)}
            self._modules_seen = len(loaded)
        return self._modules

    def release_modules(self) -> None:
        """At exit, so that the build's objects are finalized while the libraries that they use still work.

        Python first collects the modules that nothing holds. Then it sets the globals of the rest to None, starting
        from the end of `sys.modules`.
        """
        held, self._modules, self._modules_seen = self._modules, {}, 0
        for name, module in held.items():
            # The tap may still reach the globals, as through an invariant. Without their module they would never be
            # cleared, and a file among them never flushed.
            object.__getattribute__(module, "__dict__")["__kreplay_module__"] = module
            if sys.modules.get(name) is module:
                sys.modules[name] = sys.modules.pop(name)

    def saw_file(self, path: str) -> None:
        """The service has read this data file of the build, so it counts for the build's digest."""
        if len(self._reported) + len(self._unreported) < 5_000 and path not in self._reported:
            self._unreported.add(os.path.abspath(path))

    def disregard(self, path: str) -> bool:
        """Leave a file out of the build's digest. True when it has been reported already."""
        self._unreported.discard(path)
        return path in self._reported

    def describe_new(self) -> wire.Record | None:
        """A CODE record for the files of the build that were used since the last call, if any."""
        first = not self._reported
        files_of_modules = {file_of(module) for module in self.modules().values()}
        paths = {path for path in files_of_modules if path} | self._unreported
        files = []
        for path in sorted(paths - self._reported):
            self._reported.add(path)
            try:
                if (name := self.name_of(path)) and os.stat(path).st_size < 1 << 24:
                    files.append((name, file_digest(path)))
            except OSError:
                pass
        if not files:
            return None
        folders = [name for entry in sys.path if entry and (name := self.name_of(entry))]
        return records.code(files, _imported_packages() if first else [], folders)


def _installed_packages() -> list[tuple[str, str]]:
    """Names and versions, from folder names alone: importlib.metadata would cost more than the whole tap."""
    entries = (entry for folder in sys.path if os.path.isdir(folder) for entry in os.listdir(folder))
    parts = (entry.removesuffix(".dist-info").partition("-") for entry in entries if entry.endswith(".dist-info"))
    return sorted({(name, version) for name, _, version in parts})


def _imported_packages() -> list[tuple[str, str]]:
    imported = {name.lower() for name in tuple(sys.modules)}
    return [
        (name, version)
        for name, version in _installed_packages()
        if {name.lower(), re.sub(r"^(python_|py)|_(python|binary|api|sdk)$", "", name.lower())} & imported
    ]


def describe_environment(root: str, files: list[str]) -> dict[str, object]:
    """In replay: what this interpreter has in place of the recorded run's files and packages."""
    digests = {}
    for name in files:
        paths = (os.path.join(folder, name) for folder in (root, *sys.path))
        path = next((path for path in paths if os.path.isfile(path)), None)
        digests[name] = file_digest(path) if path else ""
    return {"python": sys.version.split()[0], "files": digests, "packages": dict(_installed_packages())}


def git_commit(folder: str) -> str:
    """The checked-out commit, from the usual variables or git's own files. Empty when unknown."""
    for variable in ("KREPLAY_GIT_COMMIT", "GIT_COMMIT", "GIT_SHA", "SOURCE_COMMIT"):
        if commit := settings.unrecorded(variable):
            return commit[:64]
    while not os.path.exists(git := os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return ""

    def read(*parts: str) -> str:
        return source_of(os.path.join(*parts)).decode(errors="replace").strip()

    if read(git).startswith("gitdir:"):
        git = os.path.join(folder, read(git).removeprefix("gitdir:").strip())
    head, common = read(git, "HEAD"), os.path.join(git, read(git, "commondir"))
    if not head.startswith("ref: "):
        return head[:64]
    reference = head.removeprefix("ref: ")
    packed = (line.split()[0] for line in read(common, "packed-refs").splitlines() if line.endswith(" " + reference))
    return (read(common, reference) or next(packed, ""))[:64]
