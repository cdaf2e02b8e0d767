"""Decides what this process is, and installs the seams. Nothing else in the tap does either.

A process is a replay host, a recorded service, the launcher of a recorded service, or of no interest to kreplay.
"""

from __future__ import annotations

import os
import sys

from .core import settings

TYPE_CHECKING = False  # the launcher and processes that are not recorded need not import `typing`
if TYPE_CHECKING:
    from collections.abc import Callable

    from .core.guard import Guard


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

        # The hash seed cannot be set once Python runs, so this interpreter stays behind and starts another.
        launcher.end_as(launcher.launch([sys.executable, *sys.orig_argv[1:]], dict(os.environ)))


def _start_recording() -> None:
    from .record.recorder import Recorder
    from .seams import table

    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise RuntimeError("the ring needs the GIL; run with PYTHON_GIL=1")
    doctor = table.DOCTOR_ONLY if settings.DOCTOR_SIGHTINGS in os.environ else ()
    recorder = Recorder(settings.Settings())
    _install(recorder, "record", table.ALWAYS + table.RECORD_ONLY + doctor, recorder.guard)


def _start_replay() -> None:
    from .replay import host
    from .seams import table

    host.run(lambda player: _install(player, "replay", table.ALWAYS + table.REPLAY_ONLY))


def _install(tap: object, side: str, seams: tuple[str, ...], guards: Callable[[str], Guard] | None = None) -> None:
    """A library's seam is imported only once the service imports that library. Replay has no guards."""
    from functools import partial
    from importlib import import_module

    from .core import patching
    from .seams import table

    def install(seam: str, *library: object) -> None:
        getattr(import_module(f"{__package__}.seams.{seam.format(side=side)}"), side)(tap, *library)

    for library, seam in table.BY_LIBRARY.items():
        patching.on_import(library, partial(install, seam), guards(table.guard_name(seam)) if guards else None)
    for seam in seams:
        if guards is None:
            install(seam)
        else:
            patching.install(guards(table.guard_name(seam)), install, seam)
