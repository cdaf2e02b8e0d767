"""The stand-in for psycopg2's cursor in replay."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from datetime import timezone
from typing import Any

from ..common import Batch, SqlAnswer
from .common import text_of

_NUMERIC = 1700
_LENGTH_BYTES = 4  # a type's modifier counts the length that precedes a value


class Cursor:
    arraysize, itersize, lastrowid, withhold, scrollable = 1, 2000, 0, False, None
    row_factory: Any = None
    tzinfo_factory: Any = timezone

    def __init__(self, conn: Any, name: str | None = None) -> None:
        self.connection, self.name, self._closed = conn, name, False
        self.string_types: dict[int, object] = {}
        self.query: bytes | None = None
        self._set_result("", {})

    @property
    def closed(self) -> bool:
        return self._closed or bool(self.connection.closed)

    def close(self) -> None:
        self._closed = True

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def setinputsizes(self, sizes: object) -> None:
        pass

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        pass

    # Statements

    def mogrify(self, query: Any, vars: object = None) -> bytes:
        text = query if isinstance(query, bytes) else text_of(query, self).encode()
        bound: bytes = self.connection._adapters.bind(text, vars, self.connection)
        return bound

    def execute(self, query: Any, vars: object = None) -> None:
        self._run(query, vars, lambda: self._bind(query, [vars]))

    def executemany(self, query: Any, vars_list: Iterable[object]) -> None:
        batch = Batch(self.connection._kreplay.player, vars_list)
        self._run(query, batch, lambda: self._bind(query, batch))

    def callproc(self, procname: str, parameters: object = None) -> object:
        self._run(f"CALL {procname}", parameters, None)
        return parameters

    def copy_expert(self, sql: Any, file: Any, size: int = 8192) -> None:
        if "STDIN" not in text_of(sql, self).upper():
            self.copy_to()
        batch = Batch(self.connection._kreplay.player, ())
        while data := file.read(size):
            batch.add([data])
        self._run(sql, batch, None)

    def copy_from(
        self, file: Any, table: str, sep: str = "\t", null: str = "\\N", size: int = 8192, columns: object = None
    ) -> None:
        Cursor.copy_expert(self, f"COPY {table} FROM STDIN", file, size)

    def copy_to(self, *_: object, **__: object) -> None:
        self.connection._unrecorded("COPY TO")

    def _bind(self, query: Any, parameter_rows: Iterable[object]) -> None:
        for parameters in parameter_rows:
            self.query = Cursor.mogrify(self, query, parameters)

    def _run(self, query: Any, parameters: object, check: Callable[[], object] | None) -> None:
        self._check_open()
        sql = text_of(query, self)
        self._set_result(sql, {})
        self._set_result(sql, self.connection._execute(sql, parameters, check))

    def _check_open(self) -> None:
        if self.closed:
            raise self.connection.InterfaceError("cursor already closed")

    def _set_result(self, sql: str, answer: SqlAnswer) -> None:
        self._sql, self._answer, self.rownumber = sql, answer, 0
        self.rowcount, self.statusmessage = answer.get("count", -1), answer.get("status")
        self._rows = self.connection._kreplay.rows_of(answer, sql) if "rows" in answer else []
        columns = zip(answer.get("columns", ()), answer.get("types", ()), strict=False)
        self.description = tuple(_column(name, *type) for name, type in columns) if "columns" in answer else None

    # Rows

    def cast(self, oid: int, s: str | None) -> Any:
        return self.connection._adapters.convert(self, oid, s)

    def fetchone(self) -> Any:
        rows = self._take(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return self._take(self.arraysize if size is None else size)

    def fetchall(self) -> list[Any]:
        return self._take(None)

    def __iter__(self) -> Cursor:
        return self

    def __next__(self) -> Any:
        for row in self._take(1):
            return row
        raise StopIteration

    def scroll(self, value: int, mode: str = "relative") -> None:
        if self.name is not None:
            self.connection._unrecorded("scrolling of a named cursor")
        position = value + (self.rownumber if mode == "relative" else 0)
        if not 0 <= position < len(self._rows):
            raise self.connection.ProgrammingError("scroll destination out of bounds")
        self.rownumber = position

    def _take(self, size: int | None) -> list[Any]:
        self._check_open()
        if self.description is None and self.name is None:
            raise self.connection.ProgrammingError("no results to fetch")
        end = None if size is None or size < 0 else self.rownumber + size
        if end is None or end > len(self._rows):
            server = self.connection._kreplay
            server.raise_if(server.read_past_the_end(self._answer, self._sql))
        rows = self._rows[self.rownumber : end]
        self.rownumber += len(rows)
        return [self._make_row(cells) for cells in rows]

    def _make_row(self, cells: list[Any]) -> Any:
        values = [
            self.cast(type[0], self.connection._decode(cell))
            for type, cell in zip(self._answer["types"], cells, strict=False)
        ]
        if self.row_factory is None:
            return tuple(values)
        row = self.row_factory(self)
        for index, value in enumerate(values):
            row[index] = value
        return row


def _column(name: str, type_number: int, modifier: int, size: int) -> object:
    if modifier > 0:
        modifier -= _LENGTH_BYTES
    precision, scale = ((modifier >> 16) & 0xFFFF, modifier & 0xFFFF) if type_number == _NUMERIC else (None, None)
    if size == -1:
        size = modifier >> 16 if type_number == _NUMERIC else modifier
    return sys.modules["psycopg2._psycopg"].Column(name, type_number, None, size, precision, scale)
