"""Decides which objects of a library's classes a snapshot may look into, and which replay may create.

An object of a class written in Python is stored like one of the build's if it holds nothing but data: no lock, socket
or native object. Objects of the packages in `_KNOWN` are stored without that check, leaving out what is not data.

Replay changes the objects that the build itself has made. It creates one only if its class is from `_KNOWN`, or the
person who replays has named it in KREPLAY_STATE_CLASS. Even then no code of the class runs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import BuiltinFunctionType

from .. import settings
from ..build import OwnCode
from ..sites import is_plumbing_package
from ..values import leaves, protobuf_types
from ..values.encoding import PLAIN
from ..values.shapes import CONTAINERS, class_name, shape_of

ALLOWED_VARIABLE = "KREPLAY_STATE_CLASS"
_KNOWN = ("sklearn", "scipy.sparse", "cachetools")
# Read on import, before a fixture's variables are applied: a fixture must not be able to extend the list.
_ALLOWED = (*_KNOWN, *settings.names(ALLOWED_VARIABLE))
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: the class was made at run time, as by a `class` statement


def _is_within(name: str, prefixes: tuple[str, ...]) -> bool:
    dotted = name.replace(":", ".") + "."
    return any(dotted.startswith(prefix.replace(":", ".") + ".") for prefix in prefixes)


def may_create(name: str) -> bool:
    return _is_within(name, _ALLOWED)


def is_written_in_python(cls: type) -> bool:
    """Whether all of an instance is in its attributes and in the contents of a standard container."""
    return all(
        class_name(parent) in CONTAINERS
        or (
            parent.__flags__ & _HEAP_TYPE
            and type(vars(parent).get("__new__")) is not BuiltinFunctionType
            and "__del__" not in vars(parent)
        )
        for parent in cls.__mro__
    )


class DataCheck:
    """Remembers its answers, so it serves one walk only."""

    def __init__(self, code: OwnCode, charge: Callable[[int], None]) -> None:
        self._code, self._charge = code, charge
        self._refused: set[type] = set()
        self._accepted: set[int] = set()

    def is_data(self, instance: object) -> bool:
        cls = type(instance)
        if id(instance) in self._accepted:
            return True
        may_be_data = cls not in self._refused and self._is_candidate(cls)
        if may_be_data and (_is_within(class_name(cls), _KNOWN) or self._holds_only_data(instance)):
            return True
        self._refused.add(cls)
        return False

    def _is_candidate(self, cls: type) -> bool:
        package = cls.__module__.partition(".")[0]
        if package in sys.stdlib_module_names or package == __name__.partition(".")[0] or is_plumbing_package(package):
            return False
        return is_written_in_python(cls)

    def _holds_only_data(self, instance: object) -> bool:
        seen, pending = {id(instance)}, [instance]
        while pending:
            for part in self._parts_of(pending.pop()):
                cls = type(part)
                if cls in PLAIN or id(part) in seen:
                    continue
                if cls in (tuple, frozenset) or class_name(cls) in CONTAINERS or self._is_candidate(cls):
                    seen.add(id(part))
                    pending.append(part)
                elif not (cls is bytes or self._is_stored(cls)):
                    return False
        self._accepted |= seen
        return True

    def _is_stored(self, cls: type) -> bool:
        return leaves.is_registered(cls) or self._code.owns_module(cls.__module__) or protobuf_types.is_message(cls)

    def _parts_of(self, value: object) -> list[object]:
        if isinstance(value, tuple | frozenset):
            self._charge(len(value))
            return list(value)
        shape = shape_of(type(value))
        self._charge(1 + shape.size(value))
        keys, values = shape.contents(value)
        return [*shape.attributes(value).values(), *(keys or ()), *(values or ())]
