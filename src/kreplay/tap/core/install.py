"""Puts the tap where an interpreter with no kreplay can load it, such as a volume that a pod's containers share."""

from __future__ import annotations

import compileall
import os
import shutil

from . import settings

FOLDER = settings.TAP_FOLDER
IMAGE_PATH = "image-pythonpath"  # a file in the copy; boot/sitecustomize.py reads it


def copy_to(folder: str) -> None:
    """Readable by any user, whatever the umask. It may be repeated, as an init container may be."""
    for source, folders, files in os.walk(FOLDER):
        folders[:] = [name for name in folders if name != "__pycache__"]
        target = os.path.normpath(os.path.join(folder, os.path.relpath(source, FOLDER)))
        if not os.path.isdir(target):
            os.makedirs(target)
            os.chmod(target, 0o755)
        for name in files:
            os.chmod(shutil.copyfile(os.path.join(source, name), os.path.join(target, name)), 0o644)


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
