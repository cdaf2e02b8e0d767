"""Replay only: gives the build a /dev/shm of its own, as far as `multiprocessing` uses one.

The sandbox refuses writes to the machine's /dev/shm. A replay is one process, so its semaphores can live in its own
memory, and its shared memory in files that the overlay sends to the scratch folder.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from ...core import patching

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying

_SEMAPHORE_WORDS = 16  # of 8 bytes: room for any C library's sem_t


def replay(player: Replaying) -> None:
    if sys.platform == "linux":
        patching.on_import("_multiprocessing", _replace_semaphores)
        patching.on_import("_posixshmem", _replace_shared_memory)
        patching.on_import("multiprocessing.resource_tracker", _switch_off_tracking)


def _replace_semaphores(module: ModuleType) -> None:
    import ctypes

    real, libc = module.SemLock, ctypes.CDLL(None)
    kept: list[object] = []  # for ever: freeing a SemLock calls sem_close, which is only for named semaphores

    def make(cls: type, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> object:
        memory = (ctypes.c_uint64 * _SEMAPHORE_WORDS)()
        if libc.sem_init(memory, 0, value):
            raise OSError(22, "Invalid argument")
        semaphore = real._rebuild(ctypes.addressof(memory), kind, maxvalue, None)
        kept.append((memory, semaphore))
        return semaphore

    vars(module)["SemLock"] = type("SemLock", (real,), {"__new__": make, "__module__": real.__module__})


def _replace_shared_memory(module: ModuleType) -> None:
    def shm_open(path: str, flags: int, mode: int = 0o777) -> int:
        return os.open(f"/dev/shm/{path.lstrip('/')}", flags, mode)

    def shm_unlink(path: str) -> None:
        os.unlink(f"/dev/shm/{path.lstrip('/')}")

    vars(module).update(shm_open=shm_open, shm_unlink=shm_unlink)


def _switch_off_tracking(module: ModuleType) -> None:
    """The resource tracker is a child process that cleans up /dev/shm, and there is nothing to clean."""
    vars(module).update(register=lambda name, rtype: None, unregister=lambda name, rtype: None)
