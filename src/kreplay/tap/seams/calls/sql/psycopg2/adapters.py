"""Turns values into SQL and results into values in replay, as psycopg2 does with the help of a connection.

psycopg2's own adapters and converters do the work. Only those that need libpq's connection are replaced.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from .....core import patching
from .....core.patching import Function


class QuotedString:
    """Quotes as libpq does for a server with standard-conforming strings."""

    encoding = "utf-8"

    def __init__(self, adapted: Any) -> None:
        self.adapted = adapted

    def __conform__(self, protocol: object) -> QuotedString:
        return self

    def __str__(self) -> str:
        return self.getquoted().decode()

    def prepare(self, connection: object) -> None:
        pass

    def getquoted(self) -> bytes:
        data: bytes = self.adapted if isinstance(self.adapted, bytes) else self.adapted.encode(self.encoding)
        if b"\0" in data:
            raise ValueError("A string literal cannot contain NUL (0x00) characters.")
        return b"'%b'" % data.replace(b"'", b"''")


class Binary(QuotedString):
    def getquoted(self) -> bytes:
        if self.adapted is None:
            return b"NULL"
        return b"'\\x%b'::bytea" % memoryview(self.adapted).hex().encode()


class _Quoted:
    """Quotes a named parameter only when the statement asks for it."""

    def __init__(self, parameters: Mapping[str, object], quote: Function) -> None:
        self._parameters, self._quote = parameters, quote

    def __getitem__(self, name: bytes) -> Any:
        return self._quote(self._parameters[name.decode()])


class Adapters:
    def __init__(self, c_module: ModuleType) -> None:
        self._c_module = c_module
        vars(c_module).update(QuotedString=QuotedString, Binary=Binary)
        vars(c_module)["quote_ident"] = lambda ident, scope: '"{}"'.format(ident.replace('"', '""'))
        c_module.adapters[str, c_module.ISQLQuote] = QuotedString
        for cls in (bytes, bytearray, memoryview):
            c_module.adapters[cls, c_module.ISQLQuote] = Binary

        @patching.wrap(c_module, "register_type")
        def _(original: Function, converter: Any, scope: Any = None) -> None:
            if scope is None:
                original(converter)
            else:
                scope.string_types.update(dict.fromkeys(converter.values, converter))

        class ConvertingCursor(c_module.cursor):  # type: ignore[misc, name-defined]
            """Converters in C read a real cursor's fields. This one has no connection, which they take for UTF-8."""

            cast = connection = None

            def __init__(self, cursor: Any) -> None:
                self.cast, self.connection, self.tzinfo_factory = cursor.cast, cursor.connection, cursor.tzinfo_factory

        self._converting_cursor = ConvertingCursor
        self._blank_connection = c_module.connection.__new__(c_module.connection)  # for adapters that check its type

    def bind(self, query: bytes, parameters: Any, connection: object) -> bytes:
        """As `cursor.mogrify`."""

        def quote(value: object) -> Any:
            if value is None:
                return b"NULL"
            adapter = self._c_module.adapt(value)
            if hasattr(adapter, "prepare"):
                adapter.prepare(self._blank_connection if type(adapter) is self._c_module.List else connection)
            quoted = adapter.getquoted()
            return quoted.encode() if isinstance(quoted, str) else quoted

        if not parameters:
            return query
        return query % (_Quoted(parameters, quote) if hasattr(parameters, "keys") else tuple(map(quote, parameters)))

    def convert(self, cursor: Any, type_number: int, text: str | None) -> Any:
        for scope in (cursor, cursor.connection, self._c_module):
            if text is not None and type_number in scope.string_types:
                return scope.string_types[type_number](text, self._converting_cursor(cursor))
        return text
