"""Other answers to a SQL statement: no rows, a null column, other values in a row, or a database that fails."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kreplay.diff.answers.base import ChangedAnswer, answered, failed, mapping
from kreplay.model.payloads import parse_json, shorten
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_COLUMNS = 20
# PostgreSQL's types, by their numbers.
_TEXTS, _DOCUMENTS, _FRACTIONS, _BOOLEAN = (25, 1042, 1043), (114, 3802), (700, 701, 1700), 16
_INTEGER_BITS = {21: 16, 23: 32, 20: 64}
_LOCKED = {"sqlite_errorcode": 5, "sqlite_errorname": "SQLITE_BUSY"}
_OUTAGES: dict[str, dict[str, tuple[str, str, dict[str, Any]]]] = {
    "sqlite3": {"finds the database locked": ("OperationalError", "database is locked", _LOCKED)},
    "postgresql": {
        "times out": (
            "QueryCanceled",
            "canceling statement due to statement timeout",
            {"fields": {"SQLSTATE": "57014"}},
        ),
        "loses its connection": ("OperationalError", "server closed the connection unexpectedly", {"broken": True}),
    },
}


def _with_rows(call: Call, rows: list[list[Any]]) -> Call:
    answer = mapping(call.answer_json)
    if len(rows) != len(answer["rows"]):  # the result is now complete, and its row count must match
        answer.pop("cut", None)
        if "status" in answer:
            answer |= {"count": len(rows), "status": re.sub(r"\d+$", str(len(rows)), answer["status"])}
    return answered(call, answer | {"rows": rows})


def changes(call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
    sql, answer = str(mapping(call.request_json).get("sql")), mapping(call.answer_json)
    rows, columns = answer.get("rows") or [], answer.get("columns") or []
    subject = shorten(sql, 60)
    if rows and not call.effect:
        # An aggregate over nothing still has its row, and a count is never null.
        totals = re.search(r"(?i)\b(count|sum|min|max|avg|exists)\s*\(", sql) and not re.search(r"(?i)group by", sql)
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
    for words, (name, message, more) in _OUTAGES[call.seam].items():
        error = {"type": name, "message": message, "operational": True, **more}
        yield ChangedAnswer(failed(call, error), f"{subject} {words}", True)


def _types(answer: dict[str, Any]) -> list[int | None]:
    """None where the database is SQLite, whose columns have no fixed type."""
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


def content_of(call: Call) -> bytes | None:
    """The first row, by column."""
    answer = mapping(call.answer_json)
    if call.effect or not answer.get("rows") or answer.get("binary"):
        return None
    cells = zip(answer["columns"], answer["rows"][0], _types(answer), strict=False)
    return as_text({name: _shown(cell, oid) for name, cell, oid in cells}).encode()


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _for_sqlite(value: Any, usual: Any) -> Any:
    """A column is assumed to hold one type. Raises ValueError for another type, or if only nulls were seen."""
    numbers = type(value) in (int, float) and type(usual) in (int, float) and abs(value) < 2**63
    if numbers or (_is_text(value) and isinstance(usual, str)):
        return value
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


def with_content(call: Call, content: bytes, others: Sequence[Call]) -> Call:
    answer, row = mapping(call.answer_json), parse_json(content)
    alike = [it for other in (call, *others) if (it := mapping(other.answer_json)).get("columns") == answer["columns"]]
    first = list(answer["rows"][0])
    try:
        for index, (name, oid) in enumerate(zip(answer["columns"], _types(answer), strict=False)):
            if row[name] is None:
                first[index] = None
            elif as_text(row[name]) != as_text(_shown(first[index], oid)):
                seen = (cells[index] for it in alike for cells in it["rows"][:1] if cells[index] is not None)
                first[index] = _for_postgresql(row[name], oid) if oid else _for_sqlite(row[name], next(seen, None))
    except (ValueError, LookupError, TypeError):
        return call
    return _with_rows(call, [first, *answer["rows"][1:]])
