"""The agent: starts hosts of one build, in that build's own container, for a controller in another.

The controller connects to a Unix socket. The agent alone decides the command, the folder and the environment; a
request can choose the hash seed, the time zone, and which of the build's own folders come first on the path.

A connection carries requests and their answers, as JSON lines. `start` is answered with the host's channel as a
passed descriptor, so a replay's traffic never goes through the agent. The host ends when its connection does.
"""

from __future__ import annotations

import argparse
import glob
import hashlib
import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from ..core import install, limits, settings
from ..core.build import file_digest, find_root, source_of
from ..core.sources import sources_in
from .process import HostProcess

PROTOCOL = 1
_SCHEMAS = (".avsc", ".proto")  # all that the controller reads of a build
# A pod's containers are told to stop together. The worker finishes its trigger first, and needs hosts for that.
_QUIET_SECONDS, _LINGER_SECONDS = 2.0, 25.0


class Agent:
    def __init__(self, command: list[str], environment: dict[str, str], image: str, tap: str) -> None:
        self._command, self._environment, self._image, self._tap = command, environment, image, tap
        self._root = find_root(command[1:] if "python" in os.path.basename(command[0]) else [])
        self._hosts = threading.BoundedSemaphore(limits.AGENT_HOSTS)

    def serve(self, listener: socket.socket, stop: list[float]) -> None:
        """Accept connections until shortly after a signal handler has appended the monotonic time to `stop`."""
        listener.settimeout(0.25)
        handlers: list[threading.Thread] = []
        busy_at = 0.0
        while not stop or time.monotonic() < min(max(busy_at, stop[0]) + _QUIET_SECONDS, stop[0] + _LINGER_SECONDS):
            try:
                handlers.append(threading.Thread(target=self._handle, args=(listener.accept()[0],), daemon=True))
                handlers[-1].start()
            except TimeoutError:
                pass
            busy_at = time.monotonic() if handlers else busy_at
            handlers = [handler for handler in handlers if handler.is_alive()]

    def _handle(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines, ExitStack() as opened:
            host = None
            try:
                while line := lines.readline(limits.AGENT_REQUEST_BYTES):
                    request = json.loads(line)
                    if request["protocol"] != PROTOCOL:
                        raise ValueError("the agent is of another version of kreplay")
                    if request["ask"] == "describe":
                        _send(connection, self._describe())
                    elif request["ask"] == "start" and host is None:
                        host = self._start(request, opened)
                        _send(connection, {"root": self._root, "scratch": host.scratch}, host.link.fileno())
                        host.link.close()
                    elif request["ask"] == "log" and host is not None:
                        _send(connection, {"log": host.log()})
                    else:
                        raise ValueError("the agent knows no such request")
            except (ValueError, LookupError, TypeError, RecursionError, OSError) as error:
                try:
                    _send(connection, {"error": str(error)[:300]})
                except OSError:
                    pass

    def _start(self, request: dict[str, Any], opened: ExitStack) -> HostProcess:
        seed, zone = request["hash_seed"], request["time_zone"]
        if not re.fullmatch(r"[0-9]{1,10}", seed) or not re.fullmatch(r"[A-Za-z][\w,.:/+-]*", zone) or ".." in zone:
            raise ValueError("the hash seed or the time zone is malformed")
        folders = (os.path.normpath(os.path.join(self._root, name)) for name in request["folders"])
        path = [it for it in folders if os.path.commonpath([self._root, it]) == self._root and ":" not in it]
        environment = {**os.environ, "PYTHONHASHSEED": seed, "TZ": zone, **self._environment}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*path, environment.get("PYTHONPATH")]))
        if not self._hosts.acquire(blocking=False):
            raise ValueError(f"the agent already runs {limits.AGENT_HOSTS} hosts")
        opened.callback(self._hosts.release)
        return opened.enter_context(closing(HostProcess(self._command, os.getcwd(), environment, self._tap)))

    def _describe(self) -> dict[str, object]:
        sources, schemas, room = list(sources_in(self._root)), {}, limits.AGENT_SCHEMA_BYTES
        for path in sources:
            if path.endswith(_SCHEMAS) and len(data := source_of(path, room + 1)) <= room:
                schemas[os.path.relpath(path, self._root)] = data.decode("latin-1")
                room -= len(data)
        facts = {"command": self._command, "environment": self._environment}
        return {**facts, "digest": self._digest(sources), "schemas": schemas}

    def _digest(self, sources: list[str]) -> str:
        """Identifies the build. An image's tag can be reused, so the files and the installed packages count too."""
        prefix = os.path.dirname(os.path.dirname(shutil.which(self._command[0]) or ""))
        records = sorted(glob.glob(glob.escape(prefix) + "/lib/python*/*-packages/*.dist-info/RECORD"))
        folders = self._environment.get("PYTHONPATH", os.environ.get("PYTHONPATH", "")).split(os.pathsep)
        paths = [*sources, *records, *(path for folder in folders for path in sources_in(folder))]
        files = [(path, file_digest(path)) for path in paths if os.access(path, os.R_OK)]
        return hashlib.sha256(json.dumps([self._image, self._command, self._environment, files]).encode()).hexdigest()


def _send(connection: socket.socket, answer: Mapping[str, object], *descriptors: int) -> None:
    data = json.dumps(answer).encode() + b"\n"
    if descriptors:
        data = data[socket.send_fds(connection, [data], descriptors) :]
    connection.sendall(data)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 -I -S TAP agent",
        description="Start hosts of the build in the working folder, for `--build agent:SOCKET` elsewhere.",
        epilog="Example: python3 -I -S /kreplay/tap agent --socket /kreplay/host/socket -- python service.py",
    )
    parser.add_argument("--socket", required=True, metavar="PATH", help="where to listen")
    parser.add_argument("--image", default="", metavar="NAME", help="the image's name, for the build's digest")
    parser.add_argument("--env", action="append", default=[], metavar="NAME=VALUE", help="wins over a recorded value")
    parser.add_argument("command", nargs="+", metavar="-- COMMAND")
    given = parser.parse_args(arguments)
    if not all(pair.find("=") > 0 for pair in given.env):
        parser.error("--env takes NAME=VALUE")
    if shutil.which(given.command[0]) is None:
        parser.error(f"there is no {given.command[0]} here; check the build's command")
    return given


def main(arguments: list[str]) -> None:
    given = _parse(arguments)
    stop: list[float] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.append(time.monotonic()))
    try:
        with tempfile.TemporaryDirectory(prefix="kreplay-tap-") as tap, socket.socket(socket.AF_UNIX) as listener:
            # The agent makes its own copy of the tap: the shared one is read-only, and lacks bytecode.
            install.copy_to(tap)
            install.compile_in(tap)
            _listen(listener, given.socket)
            settings.warn(f"starting hosts of `{' '.join(given.command)}` for {given.socket}")
            Agent(given.command, dict(pair.split("=", 1) for pair in given.env), given.image, tap).serve(listener, stop)
    except OSError as error:
        sys.exit(f"kreplay: the agent cannot serve: {error}. It must be able to write /tmp and the socket's folder.")


def _listen(listener: socket.socket, path: str) -> None:
    if os.path.exists(path) and not os.path.isfile(path):  # the socket of an earlier agent
        os.unlink(path)
    umask = os.umask(0o117)  # the controller may be another user of the group
    listener.bind(path)
    os.umask(umask)
    listener.listen()
