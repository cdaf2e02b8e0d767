"""Where both sides patch psycopg."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


def text_of(query: Any, connection: object) -> str:
    if isinstance(query, str):
        return query
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    if hasattr(query, "as_string"):
        return str(query.as_string(connection))
    return str(sys.modules["psycopg.sql"].as_string(query, connection))  # a template string


def base_connection(psycopg: ModuleType) -> type:
    """The base class of the sync and the async connection. Its module differs between versions."""
    base: type = next(cls for cls in psycopg.Connection.__mro__ if cls.__name__ == "BaseConnection")
    return base


@contextmanager
def patching_connect(psycopg: ModuleType) -> Iterator[None]:
    """Inside this, the class methods `connect` are plain functions that take the class, and so can be wrapped."""
    classes = psycopg.Connection, psycopg.AsyncConnection
    for cls in classes:
        cls.connect = vars(cls)["connect"].__func__
    try:
        yield
    finally:
        for cls in classes:
            cls.connect = classmethod(vars(cls)["connect"])
        vars(psycopg)["connect"] = psycopg.Connection.connect
