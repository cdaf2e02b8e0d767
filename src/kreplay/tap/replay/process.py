"""Starts a host's process in its sandbox, and ends it. Both the controller and the agent use this."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from ..core import install, limits, settings


class HostProcess:
    def __init__(
        self,
        command: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        tap: str = install.FOLDER,
        descriptors: Sequence[int] = (),
    ) -> None:
        """The host inherits the `descriptors`."""
        self.root = folder
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="kreplay-host-"))
        temporary = os.path.join(self.scratch, "files", "tmp")
        os.makedirs(temporary)
        self.link, hosts_end = socket.socketpair()
        path = os.pathsep.join(filter(None, [os.path.join(tap, "boot"), environment.get("PYTHONPATH")]))
        added = {"PYTHONPATH": path, "TMPDIR": temporary, settings.HOST_CHANNEL: str(hosts_end.fileno())}
        with hosts_end, open(os.path.join(self.scratch, "log"), "ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", os.path.join(tap, "replay", "sandbox.py"), self.scratch, *command],
                cwd=folder,
                env={"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **environment, **added},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[hosts_end.fileno(), *descriptors],
                start_new_session=True,
            )

    def log(self) -> str:
        """What the command has printed, to explain why it did not start."""
        with open(os.path.join(self.scratch, "log"), "rb") as file:
            return file.read(limits.BUILD_LOG_BYTES).decode(errors="replace")

    def close(self) -> None:
        self.link.close()
        try:
            os.killpg(self._process.pid, signal.SIGKILL)
        except OSError:
            pass
        self._process.wait()
        try:
            while True:  # as process 1 of a container, this process inherits the host's children
                os.waitpid(-self._process.pid, 0)
        except ChildProcessError:
            pass
        shutil.rmtree(self.scratch, ignore_errors=True)
