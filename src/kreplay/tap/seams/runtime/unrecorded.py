"""Warns, before any incident, when the service makes a connection or holds state that a replay will not have.

Each kind gets one line on standard error and a note for the sidecar's metric, and fixtures name it as an omission.
Only opening a connection is watched, so no message and no recorded call pays for this. `kreplay doctor` sees more,
through audit events, which are too slow to leave on.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import boundaries, callers, limits, patching, settings
from ..table import BY_LIBRARY
from . import unsupported
from .call_origins import OriginFinder

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

_GUARD = "unrecorded"
# Database drivers that connect from native code, through a function `connect`
_NATIVE_DRIVERS = ("MySQLdb", "cx_Oracle", "ibm_db", "mariadb", "oracledb", "pymssql", "pyodbc")
_RECORDED_CLIENTS = {module.partition(".")[0] for module, seam in BY_LIBRARY.items() if seam.startswith("calls.")}
# Threads, and a client's cursors and sessions, are no data that `kreplay.state` could save, so they get no warning.
_WORK_IN_PROGRESS = rf"\b(Thread|Timer|Task|Future)\b|\b({'|'.join(sorted(_RECORDED_CLIENTS))})\."


def record(recorder: Recording) -> None:
    if settings.DOCTOR_SIGHTINGS in os.environ:  # the doctor reports all of this itself, omissions too
        recorder.on_unrecorded = partial(recorder.guard(_GUARD).run, _Warner(recorder).omit)
    else:
        _Warner(recorder).install()


class _Warner:
    def __init__(self, recorder: Recording) -> None:
        self._recorder, self._guard = recorder, recorder.guard(_GUARD)
        self._origins = OriginFinder(recorder, self._guard)
        self._seen: set[str] = set()
        self._counted: set[str] = set()
        self._waiting: list[tuple[str, str]] = []  # a process that never consumes has nothing to replay

    def install(self) -> None:
        patching.on_import("socket", self._watch_sockets)
        for name in _NATIVE_DRIVERS:
            if not unsupported.has_seam(name):
                patching.on_import(name, partial(self._watch_driver, name))
        self._recorder.on_unsaved_state = partial(self._guard.run, self._on_unsaved_state)
        self._recorder.on_unrecorded = partial(self._guard.run, self._on_unrecorded)

        @patching.wrap(self._recorder, "add_consumer")
        def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
            consumer = original(*arguments, **keywords)
            self._guard.run(self._send_warnings)
            return consumer

    def _watch_sockets(self, socket: ModuleType) -> None:
        datagram = socket.SOCK_DGRAM  # a wrapper that held the module would have Python clear its globals at exit

        def connect(original: Callable[..., Any], connection: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if connection.type != datagram:
                self._on_connection()
            return original(connection, *arguments, **keywords)

        for name in ("connect", "connect_ex"):
            patching.wrap(socket.socket, name, self._guard)(connect)

    def _watch_driver(self, name: str, module: ModuleType) -> None:
        def connect(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            self._on_connection(name)
            return original(*arguments, **keywords)

        # PyMySQL can stand in for MySQLdb, and has a seam.
        is_library = module.__name__ == name and not self._recorder.code.module_file(module)
        function = vars(module).get("connect")
        if is_library and callable(function) and not isinstance(function, type):
            patching.wrap(module, "connect", self._guard)(connect)

    def _on_connection(self, native_driver: str = "") -> None:
        recorder = self._recorder
        if recorder.sink.stopped or recorder.sink.inside_call:
            return
        origin = self._origins.find()
        # A library's own threads and tasks have no line of the build, and a replay may never start them.
        if origin.recorded or not origin.file or callers.caller(recorder.code) == callers.TELEMETRY:
            return
        # A recorded library may connect outside any call, as Redis does for a single connection. Its replay does not.
        if not (_RECORDED_CLIENTS | unsupported.KAFKA_CLIENTS).isdisjoint(origin.packages):
            return
        names = () if native_driver else origin.boundaries
        client = native_driver or (names[0].partition(":")[0].partition(".")[0] if names else "socket")
        if self._is_new(client):
            subject = f"the connection that {origin.file}:{origin.line} opens through {client}"
            advice = boundaries.advice(names)
            recorder.omit(boundaries.OMISSION_KIND, subject, f"kreplay does not record it. {advice}")
            self._warn(client, f"{subject} is not recorded, so an incident will not replay. {advice}")

    def omit(self, client: str, subject: str, advice: str) -> bool:
        """Names a use of a recorded library in fixtures. Returns False if that has been done before."""
        if is_new := self._is_new(subject):
            self._recorder.omit(boundaries.OMISSION_KIND, subject, f"kreplay does not record it. {advice}")
        return is_new

    def _on_unrecorded(self, client: str, subject: str, advice: str) -> None:
        if self.omit(client, subject, advice):
            self._warn(client, f"{subject} is not recorded, so an incident may not replay. {advice}")

    def _on_unsaved_state(self, subject: str, reason: str) -> None:
        """The snapshot itself holds the omission."""
        if not re.search(_WORK_IN_PROGRESS, reason) and self._is_new(subject):
            advice = "Save it with kreplay.state(name, snapshot, restore)."
            self._warn("state", f"snapshots leave out {subject}: {reason}. An incident may not replay. {advice}")

    def _is_new(self, subject: str) -> bool:
        if subject in self._seen or len(self._seen) >= limits.REPLAY_WARNINGS:
            return False
        self._seen.add(subject)
        return True

    def _warn(self, client: str, warning: str) -> None:
        self._waiting.append((client, warning))
        if self._recorder.has_ring:
            self._send_warnings()

    def _send_warnings(self) -> None:
        waiting, self._waiting = self._waiting, []
        for client, warning in waiting:
            settings.warn(warning)
            if client not in self._counted:
                self._counted.add(client)
                unsupported.tell_sidecar(self._recorder.settings, client)
