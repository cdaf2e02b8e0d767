"""Decides what this process is, and installs the seams. Nothing else in the tap does either.

A process is a replay host, a recorded service, the launcher of a recorded service, or of no interest to kreplay.
Imports are made inside the functions, so that each kind of process loads only the code that it needs.
"""

from __future__ import annotations

import os
import sys

from .core import settings

TYPE_CHECKING = False  # `typing` is slow to import, and the launcher does not need it
if TYPE_CHECKING:
    from types import ModuleType

    from .core.interfaces.tap import Tap


def start() -> None:
    if settings.HOST_CHANNEL in os.environ:
        _start_replay()
    elif settings.switched_off() or not os.environ.get("KREPLAY_SPOOL"):
        return
    elif settings.LAUNCH in os.environ:
        _start_recording()
    elif not sys.orig_argv or not sys.executable:
        settings.warn("not recording: Python is embedded in another program; start that with `kreplay run`")
    else:
        from .record import launcher

        # The hash seed cannot be set once Python runs, so this interpreter becomes the launcher of a new one.
        launcher.end_as(launcher.launch([sys.executable, *sys.orig_argv[1:]], dict(os.environ)))


def _start_recording() -> None:
    """A seam that fails to install is switched off by its guard, and the service runs without it."""
    from functools import partial

    from .core import patching
    from .record.recorder import Recorder
    from .seams import table

    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise RuntimeError("the ring needs the GIL; run with PYTHON_GIL=1")
    recorder = Recorder(settings.Settings())
    for library, seam in table.BY_LIBRARY.items():
        patching.on_import(library, partial(_install, seam, "record", recorder), recorder.guard(table.guard_name(seam)))
    doctor = table.DOCTOR_ONLY if settings.DOCTOR_SIGHTINGS in os.environ else ()
    for seam in table.ALWAYS + table.RECORD_ONLY + doctor:
        patching.install(recorder.guard(table.guard_name(seam)), _install, seam, "record", recorder)


def _start_replay() -> None:
    """A seam that fails to install stops the build, which could otherwise reach the outside."""
    from functools import partial

    from .core import patching
    from .replay import host
    from .seams import table

    def install_seams(player: Tap) -> None:
        for library, seam in table.BY_LIBRARY.items():
            patching.on_import(library, partial(_install, seam, "replay", player))
        for seam in table.ALWAYS + table.REPLAY_ONLY:
            _install(seam, "replay", player)

    host.run(install_seams)


def _install(seam: str, side: str, tap: Tap, *library: ModuleType) -> None:
    """Import the seam, and call its `record` or its `replay` function."""
    from importlib import import_module

    getattr(import_module(f"{__package__}.seams.{seam.format(side=side)}"), side)(tap, *library)
