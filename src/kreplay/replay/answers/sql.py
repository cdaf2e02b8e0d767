"""Supplied answers to SQL statements, as each driver's seam would have recorded them."""

import json
from typing import Annotated, Any

import msgspec

from kreplay.replay.answers.values import RecordedForm, as_stored, tag_of, time_in

# PostgreSQL's type for a JSON value, and for a value that is tagged as in {"$decimal": "1.50"}
_TYPES = {bool: (16, "bool"), int: (20, "int8"), float: (701, "float8"), str: (25, "text")}
_DOCUMENT = (3802, "jsonb")
_TAGGED_TYPES = {"$decimal": (1700, "numeric"), "$uuid": (2950, "uuid"), "$date": (1082, "date")}
_TIMESTAMP, _TIMESTAMP_WITH_ZONE = (1114, "timestamp"), (1184, "timestamptz")
_MYSQL_TEXT = 253


class _Result(msgspec.Struct, forbid_unknown_fields=True):
    columns: list[str] = []
    rows: list[list[Any]] = []
    count: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None
    new_columns: dict[str, Any] = {}


def recorded_form(seam: str, operation: str, given: object) -> RecordedForm:
    result = msgspec.convert(given, _Result)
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
        stored = [[as_stored(cell) for cell in row] for row in rows]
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


def _type_of(cell: Any) -> tuple[int, str]:
    if (time := time_in(cell)) is not None:
        return _TIMESTAMP if time.tzinfo is None else _TIMESTAMP_WITH_ZONE
    if (tag := tag_of(cell)) is None:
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
    if (time := time_in(cell)) is not None:
        return time.isoformat(" ")
    if isinstance(cell, bool):
        return "t" if cell else "f"
    return str(cell[tag]) if (tag := tag_of(cell)) else json.dumps(cell)
