"""SQL statements: no rows, a null column, other values in a row, or a database that fails."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, failed, mapping
from kreplay.formats.calls.tags import retagged, tag_of, untagged
from kreplay.model.payloads import parse_json, shorten
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_COLUMNS = 20
# PostgreSQL's types, by their numbers.
_TEXTS, _DOCUMENTS, _FRACTIONS, _BOOLEAN = (25, 1042, 1043), (114, 3802), (700, 701, 1700), 16
_INTEGER_BITS = {21: 16, 23: 32, 20: 64}
_AS_STORED = ("sqlite3", "postgresql")  # their cells keep their tags, so that variants keep their released numbers
_LOCKED = {"sqlite_errorcode": 5, "sqlite_errorname": "SQLITE_BUSY"}
# By seam: how a database fails, as the words for it, the error's class, its message and its other fields
OUTAGES: dict[str, dict[str, tuple[str, str, dict[str, Any]]]] = {
    "sqlite3": {"finds the database locked": ("OperationalError", "database is locked", _LOCKED)},
    "postgresql": {
        "times out": (
            "QueryCanceled",
            "canceling statement due to statement timeout",
            {"fields": {"SQLSTATE": "57014"}},
        ),
        "loses its connection": ("OperationalError", "server closed the connection unexpectedly", {"broken": True}),
    },
    "asyncpg": {
        "times out": (
            "QueryCanceledError",
            "canceling statement due to statement timeout",
            {"fields": {"SQLSTATE": "57014"}},
        ),
        "loses its connection": (
            "ConnectionDoesNotExistError",
            "connection was closed in the middle of operation",
            {"broken": True},
        ),
    },
    "mysql": {
        "times out": ("OperationalError", "Lock wait timeout exceeded; try restarting transaction", {"number": 1205}),
        "loses its connection": (
            "OperationalError",
            "Lost connection to MySQL server during query",
            {"number": 2013, "broken": True},
        ),
    },
}


def _with_rows(call: Call, rows: list[list[Any]]) -> Call:
    answer = mapping(call.answer_json)
    if len(rows) != len(answer["rows"]):  # the result is now complete, and its row count must match
        answer.pop("cut", None)
        if "status" in answer:
            answer |= {"count": len(rows), "status": re.sub(r"\d+$", str(len(rows)), answer["status"])}
    return answered(call, answer | {"rows": rows})


def _types(answer: dict[str, Any]) -> list[int | None]:
    """PostgreSQL's type of each column. None for a driver whose cells are stored as Python values."""
    return [it[0] for it in answer["types"]] if "types" in answer else [None] * len(answer["columns"])


def _shown(cell: Any, oid: int | None) -> Any:
    if cell is None or oid is None or not isinstance(cell, str):
        return cell
    if oid == _BOOLEAN:
        return cell == "t"
    try:
        return json.loads(cell) if oid in (*_DOCUMENTS, *_FRACTIONS, *_INTEGER_BITS) else cell
    except (ValueError, RecursionError):
        return cell


def _by_column(answer: dict[str, Any], row: list[Any], seam: str) -> dict[str, Any]:
    cells = zip(answer["columns"], row if seam in _AS_STORED else untagged(row), _types(answer), strict=False)
    return {name: _shown(cell, oid) for name, cell, oid in cells}


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _like(value: Any, usual: Any) -> Any:
    """A column is assumed to hold one type. Raises ValueError for another type, or if only nulls were seen."""
    numbers = type(value) in (int, float) and type(usual) in (int, float) and abs(value) < 2**63
    if numbers or (_is_text(value) and isinstance(usual, str)):
        return value
    is_document = type(value) is type(usual) in (bool, dict, list) and not tag_of(usual)
    if is_document or tag_of(usual) == "$decimal":
        return retagged(value, usual)
    raise ValueError


def _for_postgresql(value: Any, oid: int) -> str:
    if oid in _TEXTS and _is_text(value):
        return str(value)
    if oid in _DOCUMENTS:
        return json.dumps(value, allow_nan=False)
    if oid in _FRACTIONS and type(value) in (int, float):
        return json.dumps(value)
    if oid in _INTEGER_BITS and type(value) is int and abs(value) < 2 ** (_INTEGER_BITS[oid] - 1):
        return str(value)
    if oid == _BOOLEAN and type(value) is bool:
        return "t" if value else "f"
    raise ValueError


class Sql(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        sql, answer = str(mapping(call.request_json).get("sql")), mapping(call.answer_json)
        rows, columns = answer.get("rows") or [], answer.get("columns") or []
        subject = shorten(sql, 60)
        if rows and not call.effect:
            # An aggregate over nothing still has its row, and a count is never null.
            totals = re.search(r"(?i)\b(count|sum|min|max|avg|exists)\s*\(", sql) and not re.search(
                r"(?i)group by", sql
            )
            if not totals and re.search(r"(?i)\bfrom\b", sql):
                yield ChangedAnswer(_with_rows(call, []), f"{subject} finds no rows", False)
            for index, name in enumerate(columns[:_COLUMNS]):
                if not re.search(r"(?i)(^|_)id$|^(count|coalesce|exists)", str(name)) or (
                    totals and "count" not in sql.lower()
                ):
                    first = [None if at == index else cell for at, cell in enumerate(rows[0])]
                    yield ChangedAnswer(_with_rows(call, [first, *rows[1:]]), f"{subject} has a null {name}", False)
        elif call.operation in ("UPDATE", "DELETE") and answer.get("count", 0) > 0:
            untouched = _with_rows(call, []) if rows else call
            status = {"status": f"{call.operation} 0"} if "status" in answer else {}
            changed = answered(call, mapping(untouched.answer_json) | {"count": 0} | status)
            yield ChangedAnswer(changed, f"{subject} matches no row", False)
        for words, (name, message, more) in OUTAGES[call.seam].items():
            error = {"type": name, "message": message, "operational": True, **more}
            yield ChangedAnswer(failed(call, error), f"{subject} {words}", True)

    def content_of(self, call: Call) -> bytes | None:
        """The first row, by column."""
        answer = mapping(call.answer_json)
        if call.effect or not answer.get("rows") or answer.get("binary"):
            return None
        return as_text(_by_column(answer, answer["rows"][0], call.seam)).encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        answer, row = mapping(call.answer_json), parse_json(content)
        alike = [
            it for other in (call, *others) if (it := mapping(other.answer_json)).get("columns") == answer["columns"]
        ]
        first = list(answer["rows"][0])
        before = _by_column(answer, first, call.seam)
        for index, (name, oid) in enumerate(zip(answer["columns"], _types(answer), strict=False)):
            if row[name] is None:
                first[index] = None
            elif as_text(row[name]) != as_text(before[name]):
                seen = (cells[index] for it in alike for cells in it["rows"][:1] if cells[index] is not None)
                first[index] = _for_postgresql(row[name], oid) if oid else _like(row[name], next(seen, None))
        return _with_rows(call, [first, *answer["rows"][1:]])

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        if "sql" not in request:  # CONNECT, whose answer holds the server's settings
            return request, answer
        asked.statement(request)
        for result in [answer, *answer.get("more", ())] if answer else ():
            told.rows(result)
            if isinstance(result.get("cut"), dict):  # an error, which may quote a value
                result["cut"] = {name: it if name == "type" else asked.value(it) for name, it in result["cut"].items()}
        return request, answer

    def readable(self, call: Call) -> Call:
        """Each row by its columns' names, without what only the driver needs."""
        answer = mapping(call.answer_json)
        if "columns" not in answer or answer.get("binary"):
            return call
        shown = {"rows": [_by_column(answer, row, call.seam) for row in answer.get("rows", ())]}
        return answered(call, shown | {name: answer[name] for name in ("cut", "more") if name in answer})
