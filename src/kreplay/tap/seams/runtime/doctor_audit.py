"""Only under `kreplay doctor`: watches, while the service really runs, for what reaches outside past the seams.

A replay ends at the first such thing, so it could never list them all. The interpreter's audit events can. An event
is covered when a seam stands between it and the build's line that caused it. Each sighting is a line of JSON in a
file that the doctor names.
"""

from __future__ import annotations

import atexit
import os
import stat
import sys
from _thread import get_ident
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core import callers, limits, patching, settings
from ...core.build import STDLIB_FOLDER, TAP_FOLDER, installed_path
from ...core.real import getpid, sleep
from ...core.sites import is_plumbing_package, package_of
from .unsupported import OTHER_CLIENTS, VERSIONS, has_seam, listeners

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

RELEASED_SUFFIX = ".released"
SIGHTINGS_MOST = 500  # for each process

_SEAMS = os.path.join(TAP_FOLDER, "seams", "")
_FILE_SEAM = os.path.join(_SEAMS, "runtime", "files.py")
# Frames of the tap that pass a call on, whoever made it.
_PASSING = {
    os.path.join(TAP_FOLDER, "core", "patching.py"),
    *(os.path.join(_SEAMS, "runtime", f"{name}.py") for name in ("doctor_audit", "failures", "files", "processes")),
}
_EVENT_LOOP = os.path.join(STDLIB_FOLDER, "asyncio", "events.py")
_MACHINE = ("/proc/", "/sys/", "/dev/", "/usr/share/", "/usr/lib/", "/etc/ssl/", STDLIB_FOLDER, TAP_FOLDER)
_KAFKA_CLIENTS = {*VERSIONS, *OTHER_CLIENTS} - {"confluent_kafka"}  # these have a seam, or a warning of their own
_ASKING_THE_MACHINE = {"ctypes", "platform", "uuid"}
# They reach the network or the disk from native code, which raises no audit event.
_NATIVE = {"MySQLdb", "cx_Oracle", "duckdb", "grpc", "ibm_db", "lmdb", "oracledb", "plyvel", "psycopg", "psycopg2"}
_NATIVE |= {"pycurl", "pymssql", "pyodbc", "rocksdict", "uvloop", "zmq"}
_SNAPSHOT_SHARE = 0.25
_HOLD_TICKS, _TICK_SECONDS = 100, 0.05


class Origin(NamedTuple):
    """Where a call comes from."""

    file: str = ""
    line: int = 0
    packages: tuple[str, ...] = ()  # between that line and the event, innermost first
    library: str = ""  # the outermost of these that is installed
    covered: bool = False
    in_call: bool = False  # inside a recorded call, where the build's own lines are covered too


_spawned_at: ContextVar[Origin | None] = ContextVar("kreplay_spawned_at", default=None)


def record(recorder: Recording) -> None:
    Probe(recorder, os.environ[settings.DOCTOR_SIGHTINGS]).install()


class Probe:
    def __init__(self, recorder: Recording, path: str) -> None:
        from json import dumps

        self._recorder, self._path, self._dumps = recorder, path, dumps
        self._interpreter = getpid()  # the same in forked workers, and another in a program that the service starts
        self._said: set[tuple[object, ...]] = set()
        self._written: set[str] = set()
        self._next_snapshot = 1
        self._handlers: dict[str, Callable[..., None]] = {
            **dict.fromkeys(("socket.connect", "socket.sendto"), self._connection),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._listing),
            **dict.fromkeys(("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen"), self._program),
            "os.fork": lambda: self._note("fork", "", self._origin()),
            "sqlite3.connect": self._database,
            "open": self._file,
        }

    def install(self) -> None:
        limits.SNAPSHOT_SHARE = _SNAPSHOT_SHARE  # a brief recording cannot wait for the usual budget
        patching.wrap(self._recorder, "between_steps")(self._between_steps)
        patching.on_import("threading", lambda module: patching.wrap(module.Thread, "start")(self._start_thread))
        patching.on_import("asyncio.base_events", self._follow_tasks)
        for name in _NATIVE:
            if not has_seam(name):
                patching.on_import(name, partial(self._native, name))
        listeners.append(lambda warning: self._say("client", warning, self._origin()))
        atexit.register(self._hold)
        sys.addaudithook(self._audit)
        self._say("started")

    def _say(self, kind: str, subject: str = "", origin: Origin | None = None) -> None:
        file, line, _, library, *_ = origin or Origin()
        key = getpid(), kind, subject, file, line
        if key in self._said or (origin is not None and len(self._said) >= SIGHTINGS_MOST):
            return
        self._said.add(key)
        facts = {"kind": kind, "subject": self._recorder.masker.text(subject)[:300], "file": file, "line": line}
        facts |= {"library": library, "pid": getpid(), "interpreter": self._interpreter}
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, self._dumps(facts).encode(errors="replace") + b"\n")
            finally:
                os.close(descriptor)
        except OSError:
            pass

    # The course of the run

    def _between_steps(self, original: Callable[[int, bool], None], client: int, may_snapshot: bool = True) -> None:
        """Ask for a snapshot each time the messages have doubled, so that any recording has one near its middle."""
        recorder, messages = self._recorder, self._recorder.schedule.messages
        if messages >= self._next_snapshot:
            self._next_snapshot = 2 * messages if recorder.snapshot_is_next() and may_snapshot else messages + 1
        original(client, may_snapshot)
        if recorder.sink.polled and not recorder.sink.stopped:
            self._say("polled")
            recorder.schedule.snapshot_at(self._next_snapshot)

    def _hold(self) -> None:
        """A run's journal goes when the run does. Give the doctor a moment to read that of one that ends by itself."""
        if self._recorder.has_ring:
            self._say("ending")
            for _ in range(_HOLD_TICKS):
                if os.path.exists(self._path + RELEASED_SUFFIX):
                    return
                sleep(_TICK_SECONDS)

    # Who is calling. A library's own thread or task works for the line that started it.

    def _origin(self) -> Origin:
        thread = sys.modules["threading"]._active.get(get_ident()) if "threading" in sys.modules else None
        parent = _spawned_at.get() or getattr(thread, "_kreplay_origin", None) or Origin()
        in_call = covered = self._recorder.sink.inside_call or parent.in_call
        frame: Any = sys._getframe(1)
        code, library = self._recorder.code, ""
        packages: dict[str, None] = {}
        while frame is not None:
            filename = frame.f_code.co_filename
            if code.name_of(filename) is not None:
                return Origin(code.label(filename), frame.f_lineno or 0, tuple(packages), library, covered, in_call)
            if filename == _EVENT_LOOP and parent.file:  # further out is only the line that runs the loop
                break
            if filename.startswith(TAP_FOLDER):
                covered = covered or filename not in _PASSING
            elif package := package_of(filename):
                packages[package] = None
                library = package if installed_path(filename) else library
            frame = frame.f_back
        inherited = tuple(packages | dict.fromkeys(parent.packages))
        return Origin(
            parent.file, parent.line, inherited, parent.library or library, covered or parent.covered, in_call
        )

    def _start_thread(self, original: Callable[[Any], None], thread: Any) -> None:
        vars(thread)["_kreplay_origin"] = self._origin()
        original(thread)

    def _follow_tasks(self, base_events: Any) -> None:
        @patching.wrap(base_events.BaseEventLoop, "create_task")
        def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            token = _spawned_at.set(self._origin())
            try:
                return original(*arguments, **keywords)
            finally:
                _spawned_at.reset(token)

    # Events

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        handler = self._handlers.get(event)
        if handler is not None and not self._recorder.sink.stopped:
            try:
                handler(*arguments)
            except Exception:
                pass

    def _note(self, kind: str, subject: str, origin: Origin) -> None:
        if not origin.covered and callers.caller(self._recorder.code) != callers.TELEMETRY:
            self._say(kind, subject, origin)

    def _connection(self, sock: Any, address: Any) -> None:
        origin = self._origin()
        if _KAFKA_CLIENTS.isdisjoint(origin.packages):
            shown = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
            datagrams = sock.type == sys.modules["_socket"].SOCK_DGRAM
            self._note("datagrams" if datagrams else "connection", shown, origin)

    def _database(self, path: Any) -> None:
        if not has_seam("sqlite3"):
            self._note("connection", f"the SQLite database {os.fsdecode(path)}", self._origin())

    def _native(self, name: str, module: object) -> None:
        origin = self._origin()
        # A library that has a seam, such as Quix Streams with its RocksDB, answers for what it imports.
        if not self._recorder.code.module_file(module) and not has_seam(origin.library):
            self._say("native", name, origin)

    def _program(self, program: Any, arguments: Any = None, *_: object) -> None:
        origin = self._origin()
        words = [os.fsdecode(word) for word in (arguments if isinstance(arguments, list | tuple) else [program])]
        # Only the program's name: its arguments may hold anything.
        words = words[2].split() if words[:2] == ["/bin/sh", "-c"] else words if arguments else words[0].split()
        if _ASKING_THE_MACHINE.isdisjoint(origin.packages):
            self._note("program", os.path.basename(next((it for it in words if "=" not in it), "sh")), origin)

    def _data_path(self, file: Any) -> str | None:
        """The absolute path of what may be the service's data."""
        if isinstance(file, int):
            return None
        path = os.path.abspath(os.fsdecode("." if file is None else file))
        machine = (path + os.sep).startswith((*_MACHINE, self._path)) and not self._recorder.code.name_of(path)
        return None if machine or installed_path(path + os.sep) or path.endswith((".py", ".pyc")) else path

    def _note_file(self, kind: str, path: str) -> None:
        origin = self._origin()
        if "importlib" not in origin.packages and not any(map(is_plumbing_package, origin.packages)):
            self._note(kind, path, origin)

    def _listing(self, folder: Any) -> None:
        path = self._data_path(folder)
        if path and not self._recorder.code.name_of(os.path.join(path, "any")):
            self._note_file("listing", path)

    def _file(self, file: Any, mode: object, flags: int) -> None:
        if (path := self._data_path(file)) is None:
            return
        inside, writes = self._recorder.code.name_of(path), flags & (os.O_WRONLY | os.O_RDWR)
        if writes and len(self._written) < 10_000:
            self._written.add(path)
        if inside and self._recorder.sink.polled and path in self._written and not flags & (os.O_WRONLY | os.O_TRUNC):
            self._note_file("file_state", inside)
        elif not inside and not writes:
            facts = os.stat(path)
            if stat.S_ISDIR(facts.st_mode):
                return
            if not stat.S_ISREG(facts.st_mode) or not _is_through_file_seam():
                self._note_file("file", path)
            elif facts.st_size > limits.FILE_BYTES:
                self._note_file("large_file", path)


def _is_through_file_seam() -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename == _FILE_SEAM
