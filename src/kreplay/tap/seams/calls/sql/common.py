"""The CALL record of one SQL statement, which is the same for every driver.

    operation  the statement's first word
    request    an `SqlRequest`
    answer     an `SqlAnswer`
    error      an `SqlError`

A write is an effect, and so is the COMMIT or ROLLBACK that decides it. Other transaction control is recorded only if
it fails. Statements that set a connection up are lasting, because a replay from a snapshot connects at other moments
than the recorded run did.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from ....core import limits, wire
from ....core.guard import Guard
from ....core.values.encoding import PLAIN
from ..common import EncodedRequest, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

GUARD = "sql"
READ, WRITE, SETUP, CONTROL = "read", "write", "setup", "control"  # the kinds of statement
COMMIT, ROLLBACK, ROLLBACK_TO = ENDINGS = "COMMIT", "ROLLBACK", "ROLLBACK TO"
BEGIN, CONNECT = "BEGIN", "CONNECT"
setting_up = ContextVar("kreplay_setting_up", default=False)  # true while a pool makes or checks a connection

_STRINGS_AND_COMMENTS = r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"
_CONTROL_VERBS = (BEGIN, "START", "SAVEPOINT", "RELEASE", COMMIT, "END", ROLLBACK, "ABORT")
_QUERY = r"SELECT|WITH|VALUES|TABLE|EXPLAIN|DESC|SET\s"
# A query with one of these changes something after all.
_CHANGES = r"\b(INSERT\s|(?<!FOR\s)(?<!KEY\s)UPDATE\s|DELETE\s|MERGE\s|INTO\s|(NEXTVAL|SETVAL|PG_NOTIFY)\s*\()"
_SETS_UP = (
    r"$|PRAGMA\b|ATTACH\b|SHOW\b|USE\s|SET\s(?!LOCAL|TRANSACTION|CONSTRAINTS)|CREATE\s[\w\s]*IF\s+NOT\s+EXISTS"
    r"|SELECT\s+VERSION\(\)"
)
_CACHED_SQL_CHARS = 10_000
_EXAMINED_SQL_CHARS = 100_000


class SqlRequest(TypedDict, total=False):
    sql: str
    parameters: object  # a list or a dict; a digest if they are too large
    many: object  # the parameters of `executemany`: a list of those, or a digest
    skip: int  # for a later batch of a cursor's rows: how many came before


class SqlError(TypedDict, total=False):
    type: str  # the name of the driver's exception
    message: str
    operational: bool  # the database failed, whatever the statement was
    broken: bool  # the connection is lost
    fields: dict[str, str]  # PostgreSQL's diagnostics, such as SQLSTATE
    number: int  # MySQL's code, or the system's
    sqlite_errorcode: int
    sqlite_errorname: str


class SqlAnswer(TypedDict, total=False):
    count: int  # the cursor's `rowcount`
    last_id: int | None  # its `lastrowid`
    columns: list[str]
    rows: Sequence[object]  # a list of cells for each row
    cut: object  # why the rows stop short: UNREAD, LARGE or an `SqlError`
    more: list[SqlAnswer]  # the results of further statements in the same call
    description: list[list[object]]  # what else PyMySQL or asyncpg says about each column
    has_next: bool  # MySQL has further results, which are not recorded
    # PostgreSQL. With `types`, a cell is the text or the bytes that the server sent, and not yet a Python value.
    status: str  # such as "INSERT 0 1"
    types: list[list[int]]  # for each column: the type's number, its modifier and its size
    binary: bool  # the cells are in the binary format
    zone: str  # the session's time zone
    # The answer to CONNECT
    settings: dict[str, str]
    version: int


StatementRequest = EncodedRequest[SqlRequest]


class Statement(NamedTuple):
    sql: str  # with its layout normalized
    verb: str
    kind: str


def understand(sql: str) -> Statement:
    return _understand(sql) if len(sql) < _CACHED_SQL_CHARS else _understand.__wrapped__(sql)


@lru_cache(limits.REMEMBERED_TEXTS)
def _understand(sql: str) -> Statement:
    code = re.sub(_STRINGS_AND_COMMENTS, " ", sql[:_EXAMINED_SQL_CHARS], flags=re.S).upper()
    parts = [part.strip("( \t\r\n") for part in code.split(";") if part.strip()] or [""]
    first_word = re.match(r"[A-Z]+", parts[0])
    verb = first_word[0] if first_word else "SQL"
    if len(parts) == 1 and verb in _CONTROL_VERBS:
        if verb == ROLLBACK and re.search(r"\bTO\b", code):
            return Statement(sql, ROLLBACK_TO, CONTROL)
        return Statement(sql, {"END": COMMIT, "ABORT": ROLLBACK}.get(verb, verb), CONTROL)
    if all(re.match(_SETS_UP, part) for part in parts):
        kind = SETUP
    elif all(re.match(_QUERY, part) for part in parts) and not re.search(_CHANGES, code):
        kind = READ
    else:
        kind = WRITE
    if len(sql) > limits.CALL_REQUEST_BYTES:
        return Statement(f"{sql[:200]} {digest(sql.encode(errors='replace'))}", verb, kind)
    # Outside quotes, any run of white space becomes one space.
    tidy = re.sub(r"""('(?:[^']|'')*'|"[^"]*")|\s+""", lambda match: match[1] or " ", sql)
    return Statement(tidy.strip(), verb, kind)


def _encode_parameter(tap: Tap, value: Any) -> object:
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    elif hasattr(type(value), "getquoted") and hasattr(value, "adapted"):  # psycopg2's wrappers, such as Json
        return _encode_parameter(tap, value.adapted)
    elif type(value).__module__.startswith("psycopg"):  # wrappers such as Jsonb, and ranges
        value = value.obj if hasattr(value, "obj") else repr(value)
    return tap.masker.data(tap.encoder.encode(value))


def _encode_parameters(tap: Tap, given: object) -> object:
    if isinstance(given, (tuple, list)):
        return [value if type(value) in PLAIN else _encode_parameter(tap, value) for value in given]
    if isinstance(given, Mapping):
        return {str(name): _encode_parameter(tap, value) for name, value in given.items()}
    return [] if given is None else _encode_parameter(tap, given)


class Batch:
    """The parameters of `executemany`. They may come from a generator, so they are copied as the driver takes them."""

    def __init__(self, tap: Tap, given: Iterable[object], guard: Guard | None = None) -> None:
        self._tap, self._real_rows, self._guard = tap, given, guard
        self._rows: list[object] = []
        self._size = 0
        self._hash: Any = None  # of the rows, once they are too large to store
        self.raised: BaseException | None = None  # by the service's own generator

    def __iter__(self) -> Iterator[Any]:
        try:
            for parameters in self._real_rows:
                self.add(parameters)
                yield parameters
        except Exception as error:
            self.raised = error
            raise

    def for_driver(self) -> Iterable[Any]:
        """What to give to a driver that treats a list differently from other iterables."""
        if isinstance(self._real_rows, list | tuple):
            return self.used_up()._real_rows
        return self if self._real_rows is not None else self._real_rows

    def used_up(self) -> Batch:
        for _ in self:
            pass
        return self

    def add(self, parameters: object) -> None:
        if self._guard is None:
            self._add(parameters)
        else:
            self._guard.run(self._add, parameters)

    def _add(self, parameters: object) -> None:
        self._rows.append(row := self._tap.masker.data(_encode_parameters(self._tap, parameters)))
        self._size += len(wire.encode(row))
        if self._size > limits.CALL_REQUEST_BYTES:
            from hashlib import sha256

            self._hash = self._hash or sha256()
            self._hash.update(b"".join(map(wire.encode, self._rows)))
            self._rows = []

    @property
    def data(self) -> object:
        return self._rows if self._hash is None else f"<{self._size} bytes, sha256 {self._hash.hexdigest()}>"


def describe(tap: Tap, seam: str, statement: Statement, parameters: object = None) -> StatementRequest:
    """The request as it is stored and matched. `parameters` may be a `Batch` that the driver has used up."""
    sql, verb, kind = statement
    if kind is CONTROL:
        return EncodedRequest(seam, verb, {"sql": verb}, effect=True)
    masker = tap.masker
    data: SqlRequest = {"sql": masker.known(sql) if masker.secrets and "'" in sql else sql}
    if type(parameters) is Batch:
        data["many"] = parameters.data
    elif values := _encode_parameters(tap, parameters):
        encoded = wire.encode(values)
        if type(values) is dict or masker.mentions(encoded):
            encoded = wire.encode(values := masker.data(values))
        data["parameters"] = values if len(encoded) <= limits.CALL_REQUEST_BYTES else digest(encoded)
    lasting = kind is SETUP or setting_up.get()
    return EncodedRequest(seam, verb, data, kind is WRITE and not lasting, lasting)


def describe_connect(seam: str) -> StatementRequest:
    """The address is left out: it holds credentials, and a replay may be given another."""
    return EncodedRequest(seam, CONNECT, {}, lasting=True)
