"""What both sides of the psycopg2 seam share."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .....core import patching
from .....core.guard import Guard
from .....core.patching import Function

# The attributes of an error's `diag`. A record has them in upper case.
DIAGNOSTICS = """
    severity severity_nonlocalized sqlstate message_primary message_detail message_hint statement_position
    internal_position internal_query context schema_name table_name column_name datatype_name constraint_name
    source_file source_line source_function
""".split()  # noqa: SIM905


def text_of(query: Any, cursor: object) -> str:
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    return str(query.as_string(cursor) if hasattr(query, "as_string") else query)


def install(c_module: ModuleType, connection_class: type, cursor_class: type, guard: Guard | None) -> None:
    for name, cls in (("connection", connection_class), ("cursor", cursor_class)):
        real = getattr(c_module, name)
        cls.__module__, cls.__name__, cls.__qualname__, cls.__doc__ = real.__module__, name, name, real.__doc__
        setattr(c_module, name, cls)

    @patching.wrap(c_module, "_connect", guard)
    def _(original: Function, dsn: str, connection_factory: object = None, **options: object) -> Any:
        return original(dsn, connection_factory=connection_factory or connection_class, **options)
