"""Puts the tap where an interpreter with no kreplay can load it, such as a volume that a pod's containers share."""

from __future__ import annotations

import compileall
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from . import settings

FOLDER = settings.TAP_FOLDER
IMAGE_PATH = "image-pythonpath"  # a file in the copy; boot/sitecustomize.py reads it
FILE_LIST = "tap-files"  # a file in the copy that lists the files copied, so that the next copy can remove them
# kreplay 0.1.0 wrote no such list. These are its modules and packages.
_FIRST_RELEASE = re.compile(
    r"(base|build|failures|install|launcher|limits|masking|patching|real|recorder|reports|ring|settings|sites|vigil"
    r"|watcher|wire|(host|seams|state|values)/.+)\.py"
)


def holds_other_files(folder: str) -> bool:
    """Whether `folder` has files in it, and is neither a copy of the tap nor the start of one."""
    if not os.path.isdir(folder) or _is_copy(folder):
        return False
    return not {*os.listdir(folder)} <= {*os.listdir(FOLDER), "lost+found"}


def copy_to(folder: str) -> None:
    """Copies the tap, readable by every user, and removes what an older copy had and this one does not.

    It can be repeated, as an init container may be. Files that are not the tap's are left alone.
    """
    older, copied = _files_of_copy(folder), set()
    for source, folders, files in os.walk(FOLDER):
        folders[:] = [name for name in folders if name != "__pycache__"]
        target = os.path.normpath(os.path.join(folder, os.path.relpath(source, FOLDER)))
        if not os.path.isdir(target):
            os.makedirs(target)
            os.chmod(target, 0o755)
        for name in files:
            os.chmod(shutil.copyfile(os.path.join(source, name), os.path.join(target, name)), 0o644)
            copied.add(os.path.relpath(os.path.join(source, name), FOLDER))
    for name in older - copied:
        _remove_module(Path(folder), Path(name))
    Path(folder, FILE_LIST).write_text("".join(f"{name}\n" for name in sorted(copied)), encoding="utf-8")
    os.chmod(os.path.join(folder, FILE_LIST), 0o644)


def _is_copy(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "boot", "sitecustomize.py"))


def _files_of_copy(folder: str) -> set[str]:
    """The tap's files in `folder`, as relative paths. os.walk follows no link, so none of them lies outside it."""
    if not _is_copy(folder):
        return set()
    paths = (os.path.join(parent, name) for parent, _, files in os.walk(folder) for name in files)
    present = {os.path.relpath(path, folder) for path in paths}
    if FILE_LIST in present:
        return present & {*Path(folder, FILE_LIST).read_text(encoding="utf-8", errors="replace").splitlines()}
    return {name for name in present if _FIRST_RELEASE.fullmatch(name)}


def _remove_module(folder: Path, name: Path) -> None:
    """Removes a file, its bytecode, and the folders that this leaves empty."""
    (folder / name).unlink()
    cache = name.parent / "__pycache__"
    # The service's user may own the bytecode. Python ignores it once the source is gone, so it may stay.
    with suppress(OSError):
        for bytecode in (folder / cache).glob(f"{name.stem}.*.pyc"):
            bytecode.unlink()
    for parent in [cache, *name.parents][:-1]:
        with suppress(OSError):  # it is not empty
            (folder / parent).rmdir()


def make_spool(folder: str) -> None:
    """Any user may write here, and what they write gets this user's group, so a sidecar needs no fsGroup."""
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, 0o2777)


def compile_in(folder: str) -> None:
    """For this interpreter. On a read-only volume, each start would otherwise compile the tap again."""
    compileall.compile_dir(folder, quiet=2)


def prepare() -> None:
    """Runs in the service's image, before a pod's PYTHONPATH has replaced the one that the image sets."""
    os.umask(0o022)
    with open(os.path.join(FOLDER, IMAGE_PATH), "wb") as file:
        file.write(os.fsencode(os.environ.get("PYTHONPATH", "")))
    compile_in(FOLDER)
