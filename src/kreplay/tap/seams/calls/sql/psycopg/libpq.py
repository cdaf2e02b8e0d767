"""Replay only: stand-ins for libpq's connection and result, under a psycopg that is otherwise its own."""

from __future__ import annotations

import codecs
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from ..common import SqlAnswer
from ..postgresql import COMMAND_OK, HAS_ROWS, IDLE, UNKNOWN

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording
    from .....core.interfaces.replaying import Replaying

_OK, _BAD = 0, 1  # the statuses of a connection


def record(recorder: Recording, pq: ModuleType) -> None:
    """Recording uses the real libpq."""


def replay(player: Replaying, pq: ModuleType) -> None:
    # psycopg's adapters in C accept only libpq's own objects. Without that module it uses its Python ones.
    patching.on_import("psycopg._cmodule", lambda module: setattr(module, "_psycopg", None))
    unconnected = pq.Escaping()

    class Escaping:
        """Quotes as libpq does when it is connected to a server with standard-conforming strings."""

        def unescape_bytea(self, data: bytes) -> Any:
            return unconnected.unescape_bytea(data)

        def escape_identifier(self, data: bytes) -> bytes:
            return b'"%b"' % bytes(data).replace(b'"', b'""')

        def escape_string(self, data: bytes) -> bytes:
            return bytes(data).replace(b"'", b"''")

        def escape_literal(self, data: bytes) -> bytes:
            text = self.escape_string(data)
            return b" E'%b'" % text.replace(b"\\", b"\\\\") if b"\\" in text else b"'%b'" % text

        def escape_bytea(self, data: bytes) -> bytes:
            return b"\\x" + bytes(data).hex().encode()

    vars(pq)["Escaping"] = lambda connection=None: unconnected if connection is None else Escaping()


class Connection:
    """Stands in for PGconn. Any use of it that would need a server ends the replay."""

    pipeline_status, error_message, options, hostaddr = 0, b"", b"", b""
    notice_handler = notify_handler = None

    def __init__(self, player: Replaying, answer: SqlAnswer, given: dict[str, object]) -> None:
        self._player, self.settings = player, dict(answer.get("settings", {}))
        self.status, self.transaction_status, self.server_version = _OK, IDLE, answer.get("version", 0)
        self.host, self.port, self.user, self.db = (
            str(given.get(name) or "").encode() for name in ("host", "port", "user", "dbname")
        )
        try:
            self._encoding = codecs.lookup(self.settings.get("client_encoding", "").replace("WIN", "cp")).name
        except LookupError:
            self._encoding = "ascii" if self.settings.get("client_encoding") == "SQL_ASCII" else "utf-8"

    def parameter_status(self, name: bytes) -> bytes | None:
        return str(self.settings.get(name.decode(), "")).encode() or None

    def finish(self) -> None:
        self.status, self.transaction_status = _BAD, UNKNOWN

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        what = "COPY, pipeline mode, streamed rows, named cursors and LISTEN are not recorded"
        self._player.incomplete(f"psycopg's {name.replace('_', ' ')} ({what})")


class Result:
    """Stands in for PGresult."""

    def __init__(self, answer: SqlAnswer, rows: list[list[Any]]) -> None:
        self._columns, self._types, self._rows = answer.get("columns", []), answer.get("types", []), rows
        self._format = int(bool(answer.get("binary")))
        self.status = HAS_ROWS if "columns" in answer else COMMAND_OK
        self.nfields, self.ntuples = len(self._columns), len(rows)
        self.command_status = str(answer.get("status", "")).encode() or None
        self.command_tuples = None if answer.get("count", -1) < 0 else answer["count"]

    def fname(self, index: int) -> bytes:
        return str(self._columns[index]).encode()

    def ftype(self, index: int) -> int:
        return self._types[index][0]

    def fmod(self, index: int) -> int:
        return self._types[index][1]

    def fsize(self, index: int) -> int:
        return self._types[index][2]

    def fformat(self, index: int) -> int:
        return self._format

    def get_value(self, row: int, index: int) -> Any:
        cell = self._rows[row][index]
        return cell.encode() if isinstance(cell, str) else cell
