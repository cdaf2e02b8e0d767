"""Has `faulthandler` write every thread's stack beside the ring: at a fatal signal, and when the launcher asks.

`faulthandler` needs no GIL, so this works when native code has crashed or hangs.
"""

from __future__ import annotations

import faulthandler
import os

from ..core import real, ring

TYPE_CHECKING = False  # the launcher imports this file, and `typing` is slow to import
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

DUMP_SIGNAL = signal.SIGURG  # ignored by default, so it does no harm if the handler is gone


class StackDumps:
    def __init__(self, ring_path: str) -> None:
        self._file = ring.create(ring_path + ring.STACKS_SUFFIX)
        self._identity = os.fstat(self._file)
        if not faulthandler.is_enabled():  # otherwise the service has chosen where its dumps go
            faulthandler.enable(self._file)
        faulthandler.register(DUMP_SIGNAL, self._file, chain=True)

    def after_fork(self) -> None:
        """Called in a child, whose stacks are not this run's. `faulthandler` stays on, as the service may use it."""
        try:
            if os.path.samestat(os.fstat(self._file), self._identity):
                null = os.open(os.devnull, os.O_WRONLY)
                os.dup2(null, self._file, inheritable=False)
                real.close(null)
        except OSError:
            pass  # the file is closed already
