"""One SQL statement and its result, the same for every driver.

    operation  the first word
    request    {"sql": …, "parameters": …}, or "many" for the parameters of `executemany`
    answer     {"count": …}, and for a query "columns" and "rows"; "cut" where the rows stop short
    error      {"type": the DB-API class, "message": …}, and what else the driver knows

A write is an effect, and so is the COMMIT or ROLLBACK that decides it. Other control of transactions is not
recorded. What sets a connection up is lasting: a replay from a snapshot connects at other moments than the run did.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ....core import limits, wire
from ....core.base import Request
from ....core.values.encoding import PLAIN, Encoded
from ..writer import CallWriter, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

READ, WRITE, SETUP, CONTROL = "read", "write", "setup", "control"
UNREAD, LARGE = "unread", "large"
COMMIT, ROLLBACK, ROLLBACK_TO = ENDINGS = "COMMIT", "ROLLBACK", "ROLLBACK TO"
setting_up = ContextVar("kreplay_setting_up", default=False)  # a pool is making or checking a connection

_NOISE = r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"
_CHANGES = r"\b(INSERT\s|(?<!FOR\s)(?<!KEY\s)UPDATE\s|DELETE\s|MERGE\s|INTO\s|(NEXTVAL|SETVAL|PG_NOTIFY)\s*\()"
_SETS_UP = r"$|PRAGMA\b|ATTACH\b|SHOW\b|SET\s(?!LOCAL|TRANSACTION|CONSTRAINTS)|CREATE\s[\w\s]*IF\s+NOT\s+EXISTS"
_LONG_SQL = 10_000


class Statement(NamedTuple):
    sql: str
    verb: str
    kind: str


def understand(sql: str) -> Statement:
    return _understand(sql) if len(sql) < _LONG_SQL else _understand.__wrapped__(sql)


@lru_cache(limits.REMEMBERED_TEXTS)
def _understand(sql: str) -> Statement:
    bare = re.sub(_NOISE, " ", sql[: 10 * _LONG_SQL], flags=re.S).upper()
    parts = [part.strip("( \t\r\n") for part in bare.split(";") if part.strip()] or [""]
    verb = re.match(r"[A-Z]*", parts[0])[0] or "SQL"  # type: ignore[index]
    if len(parts) == 1 and verb in ("BEGIN", "START", "SAVEPOINT", "RELEASE", "COMMIT", "END", "ROLLBACK", "ABORT"):
        partly = verb == ROLLBACK and re.search(r"\bTO\b", bare)
        return Statement(sql, ROLLBACK_TO if partly else {"END": COMMIT, "ABORT": ROLLBACK}.get(verb, verb), CONTROL)
    if all(re.match(_SETS_UP, part) for part in parts):
        kind = SETUP
    elif all(re.match(r"SELECT|WITH|VALUES|TABLE|EXPLAIN|SET\s", part) for part in parts):
        kind = WRITE if re.search(_CHANGES, bare) else READ
    else:
        kind = WRITE
    if len(sql) > limits.CALL_REQUEST_BYTES:
        return Statement(f"{sql[:200]} {digest(sql.encode(errors='replace'))}", verb, kind)
    # Layout means nothing, outside quotes.
    return Statement(re.sub(r"""('(?:[^']|'')*'|"[^"]*")|\s+""", lambda it: it[1] or " ", sql).strip(), verb, kind)


def _value(tap: Tap, value: Any) -> Any:
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    elif type(value).__module__.startswith("psycopg"):  # wrappers such as Jsonb, and ranges
        value = value.obj if hasattr(value, "obj") else repr(value)
    return tap.encoder.encode(value)


def parameters_of(tap: Tap, given: Any) -> Any:
    if isinstance(given, (tuple, list)):
        return [value if type(value) in PLAIN else _value(tap, value) for value in given]
    if isinstance(given, Mapping):
        return {str(name): value if type(value) in PLAIN else _value(tap, value) for name, value in given.items()}
    return [] if given is None else _value(tap, given)


class Batch:
    """The parameters of `executemany`, noted as the driver takes them: they may come from a generator."""

    def __init__(self, tap: Tap, given: Iterable[Any]) -> None:
        self._tap, self._given = tap, given
        self._rows: list[Any] = []
        self._size = 0
        self._hash: Any = None
        self.broke: BaseException | None = None  # the service's own generator raised

    def __iter__(self) -> Iterator[Any]:
        try:
            for parameters in self._given:
                self._note(parameters)
                yield parameters
        except Exception as error:
            self.broke = error
            raise

    def _note(self, parameters: Any) -> None:
        try:
            self._rows.append(row := self._tap.masker.data(parameters_of(self._tap, parameters)))
            self._size += len(wire.encode(row))
            if self._size > limits.CALL_REQUEST_BYTES:
                from hashlib import sha256

                self._hash = self._hash or sha256()
                self._hash.update(b"".join(map(wire.encode, self._rows)))
                self._rows = []
        except Exception:
            pass

    @property
    def data(self) -> Any:
        return self._rows if self._hash is None else f"<{self._size} bytes, sha256 {self._hash.hexdigest()}>"


def describe(tap: Tap, seam: str, statement: Statement, parameters: Any = None) -> Request:
    sql, verb, kind = statement
    if kind is CONTROL:
        return Request(seam, verb, Encoded({"sql": verb}), effect=True)
    masker = tap.masker
    arguments = {"sql": masker.known(sql) if masker.secrets and "'" in sql else sql}
    if type(parameters) is Batch:
        arguments["many"] = parameters.data
    elif data := parameters_of(tap, parameters):
        encoded = wire.encode(data)
        if type(data) is dict or masker.mentions(encoded):
            encoded = wire.encode(data := masker.data(data))
        arguments["parameters"] = data if len(encoded) <= limits.CALL_REQUEST_BYTES else digest(encoded)
    lasting = kind is SETUP or setting_up.get()
    return Request(seam, verb, Encoded(arguments), effect=kind is WRITE and not lasting, lasting=lasting)


class TransactionTracker:
    """Recording only: writes down the statements of one connection, and knows whether it has writes to decide."""

    def __init__(self, book: CallWriter, seam: str) -> None:
        self.book, self.seam, self.pending = book, seam, False

    def note(self, request: Request, answer: dict[str, Any] | None, error: dict[str, Any] | None = None) -> None:
        arguments = request.arguments.data  # type: ignore[attr-defined]
        lasting = request.lasting and answer is not None
        record = wire.CALL, self.seam, request.operation, arguments, answer, error, request.effect, lasting, None, None
        if answer is not None and answer.get("cut") == LARGE:
            reason = f"they are more than {limits.CALL_ROWS:,} rows or {limits.CALL_BODY_BYTES:,} bytes"
            self.book.omit("answer", f"the rows of {arguments['sql'][:100]}", reason)
        return self.book.keep(record, answer) if lasting else self.book.recorder.sink.put(record)

    def control(self, statement: Statement, error: dict[str, Any] | None = None) -> None:
        if statement.verb in ENDINGS and self.pending:
            self.note(describe(self.book.recorder, self.seam, statement), None if error else {"count": -1}, error)
            self.pending = statement.verb == ROLLBACK_TO or error is not None
        elif error is not None:
            self.note(Request(self.seam, statement.verb, Encoded({"sql": statement.verb})), None, error)


def error_facts(tap: Tap, error: BaseException, **more: Any) -> dict[str, Any]:
    return {"type": type(error).__name__, "message": tap.masker.known(str(error)[:10_000]), **more}
