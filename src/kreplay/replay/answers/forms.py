"""Turns an answer as a person writes it into the form that the call's seam would have recorded.

The functions raise `msgspec.ValidationError` or ValueError, with a message for that person.
"""

import json
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import msgspec

from kreplay.model import text
from kreplay.tap.core import selects

BLANK = "<fill in>"
SEAMS = ("http", *selects.PLACEHOLDERS, "redis", "effect", "boundary")  # those whose answers can be supplied
# PostgreSQL's type for a JSON value, and for a value that is tagged as in {"$decimal": "1.50"}
_TYPES = {bool: (16, "bool"), int: (20, "int8"), float: (701, "float8"), str: (25, "text")}
_DOCUMENT = (3802, "jsonb")
_TAGGED_TYPES = {"$decimal": (1700, "numeric"), "$uuid": (2950, "uuid"), "$date": (1082, "date")}
_TIMESTAMP, _TIMESTAMP_WITH_ZONE = (1114, "timestamp"), (1184, "timestamptz")
_MYSQL_TEXT = 253


class RecordedForm(NamedTuple):
    answer: object
    received: bytes | None = None
    adds_columns: bool = False


class _Response(msgspec.Struct, forbid_unknown_fields=True):
    status: Annotated[int, msgspec.Meta(ge=200, le=599)] = 200
    headers: dict[str, str] = {}
    body: Any = ""


class _Result(msgspec.Struct, forbid_unknown_fields=True):
    columns: list[str] = []
    rows: list[list[Any]] = []
    count: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None
    new_columns: dict[str, Any] = {}


def recorded_form(seam: str, operation: str, answer: object) -> RecordedForm:
    if seam not in SEAMS:
        raise ValueError(f"call must start with one of {', '.join(SEAMS)}")
    if json.dumps(BLANK) in json.dumps(answer):
        raise ValueError(f'it still says "{BLANK}"')
    if seam == "http":
        return _http(msgspec.convert(answer, _Response))
    if seam in selects.PLACEHOLDERS:
        return _sql(seam, operation, msgspec.convert(answer, _Result))
    return RecordedForm(answer)


def _http(response: _Response) -> RecordedForm:
    is_text = isinstance(response.body, str)
    body = text.encode_exactly(response.body if is_text else json.dumps(response.body))
    headers = {"content-type": "text/plain; charset=utf-8" if is_text else "application/json"}
    headers |= {name.lower(): value for name, value in response.headers.items()} | {"content-length": str(len(body))}
    return RecordedForm({"status": response.status, "reason": "", "headers": list(headers.items())}, body)


def _sql(seam: str, operation: str, result: _Result) -> RecordedForm:
    if bool(result.new_columns) == bool(result.columns or result.rows or result.count is not None):
        raise ValueError("give columns and rows, or count, or only new_columns")
    columns = list(result.new_columns) or result.columns
    rows = [list(result.new_columns.values())] if result.new_columns else result.rows
    for number, row in enumerate(rows, 1):
        if len(row) != len(columns):
            raise ValueError(f"row {number} does not have one value for each of the {len(columns)} columns")
    count = len(rows) if result.count is None else result.count
    answer: dict[str, Any] = {"count": count}
    if seam in ("postgresql", "asyncpg"):
        answer["status"] = f"INSERT 0 {count}" if operation == "INSERT" else f"{operation} {count}"
    if columns:
        stored = [[_as_stored(cell) for cell in row] for row in rows]
        answer |= {"columns": columns, "rows": stored} | _for_driver(seam, columns, rows)
    return RecordedForm(answer, adds_columns=bool(result.new_columns))


def _for_driver(seam: str, columns: list[str], rows: list[list[Any]]) -> dict[str, Any]:
    """What each driver records about the columns; see `SqlAnswer` in the tap."""
    if seam == "sqlite3":
        return {}
    if seam == "mysql":
        return {"description": [["", _MYSQL_TEXT, None, None, None, None, True] for _ in columns]}
    types = [_column_type(name, [row[index] for row in rows]) for index, name in enumerate(columns)]
    if seam == "asyncpg":
        return {"description": [[number, name, "scalar", "pg_catalog"] for number, name in types]}
    as_sent = [[_as_postgresql_sends(cell) for cell in row] for row in rows]
    return {"types": [[number, -1, -1] for number, _ in types], "rows": as_sent}


def _tag_of(cell: object) -> str | None:
    return next(iter(cell)) if isinstance(cell, dict) and len(cell) == 1 and next(iter(cell))[:1] == "$" else None


def _time_in(cell: Any) -> datetime | None:
    return (
        datetime.fromisoformat(str(cell["$datetime"]).replace("Z", "+00:00")) if _tag_of(cell) == "$datetime" else None
    )


def _as_stored(cell: object) -> object:
    """A person writes a time as ISO 8601 text, and a recording keeps its zone apart."""
    if (time := _time_in(cell)) is None:
        return cell
    offset = time.utcoffset()
    zone = None if offset is None else {"$timezone": [{"$timedelta": [offset.days, offset.seconds, 0]}]}
    return {"$datetime": [time.replace(tzinfo=None).isoformat(), zone, 0]}


def _type_of(cell: Any) -> tuple[int, str]:
    if (time := _time_in(cell)) is not None:
        return _TIMESTAMP if time.tzinfo is None else _TIMESTAMP_WITH_ZONE
    if (tag := _tag_of(cell)) is None:
        return _TYPES.get(type(cell), _DOCUMENT)
    if tag not in _TAGGED_TYPES or not isinstance(cell[tag], str):
        raise ValueError(f"for PostgreSQL, a tagged value is one of $datetime, {', '.join(_TAGGED_TYPES)}, with text")
    return _TAGGED_TYPES[tag]


def _column_type(name: str, cells: list[Any]) -> tuple[int, str]:
    types = {_type_of(cell) for cell in cells if cell is not None} or {_TYPES[str]}
    if types == {_TYPES[int], _TYPES[float]}:
        return _TYPES[float]
    if len(types) > 1:
        raise ValueError(f"the column {name} has values of different types")
    return types.pop()


def _as_postgresql_sends(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if (time := _time_in(cell)) is not None:
        return time.isoformat(" ")
    if isinstance(cell, bool):
        return "t" if cell else "f"
    return str(cell[tag]) if (tag := _tag_of(cell)) else json.dumps(cell)
