"""Only under `kreplay doctor`: lists what a running service does to the outside that no seam records.

A replay ends at the first such thing, so it could never list them all. The interpreter's audit events can. Each
observation is a line of JSON in a file that the doctor names.
"""

from __future__ import annotations

import atexit
import json
import os
import stat
import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from ...core import callers, limits, patching, real, settings
from ...core.build import TAP_FOLDER, installed_path
from ...core.real import getpid, sleep
from ...core.sites import is_plumbing_package
from . import unsupported
from .call_origins import Origin, OriginFinder
from .files import record as file_seam
from .files.common import SYSTEM_FOLDERS
from .processes.common import MACHINE_QUERY_PACKAGES
from .unsupported import KAFKA_CLIENTS, has_seam

if TYPE_CHECKING:
    from socket import socket

    from ...core.interfaces.recording import Recording

RELEASED_SUFFIX = ".released"
OBSERVATIONS_MOST = 500  # for each process

_GUARD = "doctor_audit"
# These reach the network or the disk from native code, which raises no audit event.
_NATIVE_LIBRARIES = (
    *("MySQLdb", "cx_Oracle", "duckdb", "grpc", "ibm_db", "lmdb", "oracledb", "plyvel", "psycopg", "psycopg2"),
    *("pycurl", "pymssql", "pyodbc", "rocksdict", "uvloop", "zmq"),
)
_SNAPSHOT_SHARE = 0.25  # a brief recording cannot wait for the usual budget
_EXIT_WAIT_TICKS, _TICK_SECONDS = 100, 0.05
_WRITTEN_FILES_MOST = 10_000


def record(recorder: Recording) -> None:
    AuditHook(recorder, os.environ[settings.DOCTOR_SIGHTINGS]).install()


class AuditHook:
    def __init__(self, recorder: Recording, path: str) -> None:
        self._recorder, self._path, self._guard = recorder, path, recorder.guard(_GUARD)
        self._origins = OriginFinder(recorder, self._guard)
        self._interpreter = getpid()  # the same in forked workers, and different in a program that the service starts
        self._observed: set[tuple[object, ...]] = set()
        self._written_files: set[str] = set()
        self._script = os.path.abspath(sys.argv[0]) if sys.argv else ""  # a console script has no suffix
        self._next_snapshot = 1
        self._handlers: dict[str, Callable[..., None]] = {
            **dict.fromkeys(("socket.connect", "socket.sendto"), self._on_connection),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._on_listing),
            **dict.fromkeys(("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen"), self._on_program),
            "os.fork": lambda: self._write_if_unrecorded("fork", "", self._origins.find()),
            "open": self._on_open,
        }

    def install(self) -> None:
        given = self._recorder.settings
        given.snapshot_share = max(given.snapshot_share, _SNAPSHOT_SHARE)
        patching.wrap(self._recorder, "between_steps", self._guard)(self._between_steps)
        self._origins.install()
        for name in _NATIVE_LIBRARIES:
            if not has_seam(name):
                patching.on_import(name, partial(self._on_native_import, name))
        unsupported.detect(self._recorder, self._on_unsupported_client, _GUARD)
        atexit.register(self._guard.run, self._wait_for_doctor)
        sys.addaudithook(self._on_audit_event)
        self._write("started")

    def _write(self, kind: str, subject: str = "", origin: Origin | None = None) -> None:
        """Write an observation, unless this process has written the same one before."""
        file, line, _, library, _, _, boundaries = origin or Origin()
        key = getpid(), kind, subject, file, line
        if key in self._observed or (origin is not None and len(self._observed) >= OBSERVATIONS_MOST):
            return
        self._observed.add(key)
        fields = {"kind": kind, "subject": self._recorder.masker.text(subject)[:300], "file": file, "line": line}
        fields |= {"library": library, "boundaries": boundaries, "pid": getpid(), "interpreter": self._interpreter}
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except OSError:
            return  # the doctor has ended, or this process has become another user's
        try:
            real.write(descriptor, json.dumps(fields).encode() + b"\n")
        finally:
            real.close(descriptor)

    def _write_if_unrecorded(self, kind: str, subject: str, origin: Origin) -> None:
        if not origin.recorded and callers.caller(self._recorder.code) != callers.TELEMETRY:
            self._write(kind, subject, origin)

    # The start and the end of the run

    def _between_steps(self, original: Callable[[int, bool], None], client: int, may_snapshot: bool = True) -> None:
        """Ask for a snapshot each time the messages have doubled, so that any recording has one near its middle."""
        recorder, messages = self._recorder, self._recorder.schedule.messages
        if messages >= self._next_snapshot:
            self._next_snapshot = 2 * messages if recorder.snapshot_is_next() and may_snapshot else messages + 1
        original(client, may_snapshot)
        if recorder.sink.polled and not recorder.sink.stopped:
            self._write("polled")
            recorder.schedule.snapshot_at(self._next_snapshot)

    def _wait_for_doctor(self) -> None:
        """The sidecar drops a run's journal when the run ends. Give the doctor a few seconds to read it first."""
        if self._recorder.has_ring:
            self._write("ending")
            for _ in range(_EXIT_WAIT_TICKS):
                if os.path.exists(self._path + RELEASED_SUFFIX):
                    return
                sleep(_TICK_SECONDS)

    # Events

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        handler = self._handlers.get(event)
        if handler is not None and not self._recorder.sink.stopped:
            self._guard.run(handler, *arguments)

    def _on_unsupported_client(self, client: str, warning: str) -> None:
        self._write("client", warning, self._origins.find())

    def _on_native_import(self, name: str, module: object) -> None:
        origin = self._origins.find()
        # Not if a library with a seam imports it, as Quix Streams does RocksDB: that seam records its use.
        if not self._recorder.code.module_file(module) and not has_seam(origin.library):
            self._write("native", name, origin)

    def _on_connection(self, connection: socket, address: Any) -> None:
        origin = self._origins.find()
        # Kafka clients have a seam, or a warning of their own.
        if KAFKA_CLIENTS.isdisjoint(origin.packages) and not _is_opening_a_redis_client():
            shown = ":".join(map(str, address[:2])) if isinstance(address, tuple) else _text(address)
            is_datagram = connection.type == sys.modules["_socket"].SOCK_DGRAM
            self._write_if_unrecorded("datagrams" if is_datagram else "connection", shown, origin)

    def _on_program(self, program: object, arguments: object = None, *_: object) -> None:
        """Writes only the program's name, since its arguments may hold secrets."""
        origin = self._origins.find()
        words = list(map(_text, arguments)) if isinstance(arguments, list | tuple) else _text(program).split()
        if words[:2] == ["/bin/sh", "-c"]:
            words = " ".join(words[2:3]).split()
        if set(origin.packages).isdisjoint(MACHINE_QUERY_PACKAGES):
            name = next((word for word in words if "=" not in word), "sh")  # skips `NAME=value` before a command
            self._write_if_unrecorded("program", os.path.basename(name), origin)

    def _on_listing(self, folder: object) -> None:
        path = self._data_path(folder)
        if path and not self._recorder.code.name_of(os.path.join(path, "any")):
            self._write_file_event("listing", path)

    def _on_open(self, file: object, mode: object, flags: int) -> None:
        if (path := self._data_path(file)) is None:
            return
        name_in_build, writes = self._recorder.code.name_of(path), flags & (os.O_WRONLY | os.O_RDWR)
        if writes and len(self._written_files) < _WRITTEN_FILES_MOST:
            self._written_files.add(path)
        if name_in_build is not None:
            reads_old_content = not flags & (os.O_WRONLY | os.O_TRUNC)
            if self._recorder.sink.polled and path in self._written_files and reads_old_content:
                self._write_file_event("file_state", name_in_build)
        elif not writes and os.path.exists(path) and not os.path.isdir(path):
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or not _is_inside_file_seam():
                self._write_file_event("file", path)
            elif status.st_size > limits.FILE_BYTES:
                self._write_file_event("large_file", path)

    def _data_path(self, file: object) -> str | None:
        """The absolute path, if the file or folder may hold the service's data."""
        if isinstance(file, int):
            return None
        path = os.path.abspath("." if file is None else _text(file))
        is_system = (path + os.sep).startswith((*SYSTEM_FOLDERS, self._path)) and not self._recorder.code.name_of(path)
        is_code = path == self._script or installed_path(path + os.sep) or path.endswith((".py", ".pyc"))
        return None if is_system or is_code else path

    def _write_file_event(self, kind: str, path: str) -> None:
        origin = self._origins.find()
        if "importlib" not in origin.packages and not any(map(is_plumbing_package, origin.packages)):
            self._write_if_unrecorded(kind, path, origin)


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else str(value)


def _is_opening_a_redis_client() -> bool:
    """With `single_connection_client` it connects at once, outside any command. In replay it does not."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_client_module = frame.f_globals.get("__name__") in ("redis.client", "redis.asyncio.client")
        if is_client_module and frame.f_code.co_name in ("__init__", "initialize"):
            return True
        frame = frame.f_back
    return False


def _is_inside_file_seam() -> bool:
    """Whether the file seam is among the tap's frames that lead directly to this call."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(TAP_FOLDER):
        if frame.f_code.co_filename == file_seam.__file__:
            return True
        frame = frame.f_back
    return False
