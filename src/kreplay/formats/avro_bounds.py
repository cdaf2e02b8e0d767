"""Refuses Avro schemas under which a few bytes would decode to a great many values.

A fixture carries the schemas that its run fetched, so a schema is as untrusted as a payload.
"""

from collections.abc import Mapping
from typing import Any

from kreplay.model import limits


class Bounds:
    def __init__(self, parsed: Any, named: Mapping[str, Any]) -> None:
        """Raises ValueError."""
        self._named = named
        self._known: dict[str, tuple[int, int] | None] = {}  # None while a record's own fields are being measured
        self.is_recursive = False
        self._measure(parsed, may_recur=())

    def _measure(self, schema: Any, may_recur: tuple[str, ...]) -> tuple[int, int]:
        """The fewest bytes that a value takes, and how many of the values in it take no bytes.

        `may_recur` names the enclosing records with a union, array or map between them and here. Each of those
        takes a byte, so such a record can hold itself and still end.
        """
        if isinstance(schema, str) and schema in self._named:
            schema = self._named[schema]
        kind = schema["type"] if isinstance(schema, dict) else schema
        if isinstance(kind, list) or kind in ("array", "map"):
            inner = kind if isinstance(kind, list) else [schema.get("items", schema.get("values"))]
            opened = tuple(name for name, size in self._known.items() if size is None)
            sizes = [self._measure(branch, opened) for branch in inner]
            if kind == "array" and not sizes[0][0]:
                raise ValueError("it has an array of items that take no bytes")
            return 1, 0
        if kind in ("record", "error"):
            return self._record(schema, may_recur)
        if kind is not schema and (isinstance(kind, dict) or kind in self._named):
            return self._measure(kind, may_recur)
        return (0, 1) if kind == "null" or (kind == "fixed" and schema["size"] <= 0) else (1, 0)

    def _record(self, schema: dict[str, Any], may_recur: tuple[str, ...]) -> tuple[int, int]:
        name = schema["name"]
        if name not in self._known:
            self._known[name] = None
            sizes = [self._measure(field["type"], may_recur) for field in schema["fields"]]
            least, free = sum(size[0] for size in sizes), 1 + sum(size[1] for size in sizes)
            if free > limits.AVRO_VALUES_PER_BYTE * (least + 1):
                raise ValueError(f"a few bytes of {name[:80]} decode to too many values")
            self._known[name] = least, free
        elif self._known[name] is None:
            if name not in may_recur:
                raise ValueError(f"{name[:80]} holds itself without end")
            self.is_recursive = True
        return self._known[name] or (1, 0)
