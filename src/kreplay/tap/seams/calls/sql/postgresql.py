"""What the seams of PostgreSQL's drivers share: libpq's constants, and a result as the server sent it."""

from __future__ import annotations

from typing import Protocol

from ....core import limits
from ....core.values.leaves import encode_bytes
from ..common import LARGE
from .common import SqlAnswer, SqlError

SEAM = "postgresql"  # of psycopg 2 and 3
IDLE, IN_TRANSACTION, IN_ERROR, UNKNOWN = 0, 2, 3, 4  # the states of a connection's transaction
COMMAND_OK, HAS_ROWS = 1, 2  # the statuses of a result
SETTINGS = "server_version", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone", "standard_conforming_strings"
ABORTED = "current transaction is aborted, commands ignored until end of transaction block"
ABORTED_ERROR: SqlError = {"type": "InFailedSqlTransaction", "message": ABORTED, "fields": {"SQLSTATE": "25P02"}}
_ZONED_TYPES = {1184, 1185, 3910, 4534}  # timestamptz, and its array and ranges


class Result(Protocol):
    """libpq's PGresult, as psycopg 3 presents it."""

    status: int
    nfields: int
    ntuples: int
    command_status: bytes | None
    command_tuples: int | None

    def fname(self, index: int, /) -> bytes: ...
    def ftype(self, index: int, /) -> int: ...
    def fmod(self, index: int, /) -> int: ...
    def fsize(self, index: int, /) -> int: ...
    def fformat(self, index: int, /) -> int: ...
    def get_value(self, row: int, index: int, /) -> bytes | None: ...


def describe_result(result: Result) -> SqlAnswer:
    """Cells stay as the server sent them, so that in replay the build's own converters read them again."""
    count = result.command_tuples
    answer: SqlAnswer = {"count": -1 if count is None else count, "status": (result.command_status or b"").decode()}
    if result.status != HAS_ROWS:
        return answer
    columns, get_value = range(result.nfields), result.get_value
    answer["columns"] = [result.fname(index).decode(errors="replace") for index in columns]
    answer["types"] = [[result.ftype(index), result.fmod(index), result.fsize(index)] for index in columns]
    if columns and result.fformat(0):
        answer["binary"] = True
    rows: list[object] = []
    size = 0
    for number in range(result.ntuples):
        row = [get_value(number, index) for index in columns]
        size += sum(map(len, filter(None, row)))
        if size > limits.CALL_BODY_BYTES or result.ntuples > limits.CALL_ROWS:
            rows, answer["cut"] = [], LARGE
            break
        try:
            rows.append([None if cell is None else cell.decode() for cell in row])
        except UnicodeDecodeError:
            rows.append([None if cell is None else encode_bytes(cell) for cell in row])
    answer["rows"] = rows
    return answer


def depends_on_time_zone(answer: SqlAnswer) -> bool:
    return any(column[0] in _ZONED_TYPES for column in answer.get("types", ()))
