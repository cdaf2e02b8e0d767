"""Turns the state into numbered nodes. The walk is breadth first, so cycles and long chains need no recursion."""

from __future__ import annotations

from collections import deque
from types import CodeType, FunctionType
from typing import Any
from zlib import crc32

from .. import limits
from ..build import OwnCode
from ..real import thread_time
from ..records import Data
from ..sites import is_plumbing_package
from ..values import leaves
from ..values.encoding import OTHER, PLAIN, Handler
from ..values.protobuf_types import MessageEncoder
from ..values.shapes import Shape, class_name, instance_dict, shape_of
from . import bulk
from .library_objects import DataCheck
from .scopes import Scope, Unreadable

Place = tuple[int, str, int]  # parent, label, and which of the objects under that label
Node = tuple[str, dict[str, Any], list[Any] | None, list[Any] | None]  # class, attributes, keys, values
Baseline = tuple[dict[int, Node], dict[Place, int]]

ROOT = -1
SCOPE, FUNCTION, FOREIGN = "scope", "function", "foreign:"
ALWAYS_CHANGING = "changing"
# Library objects that hold no state of the service's, whatever changes inside them.
_STATELESS = {"logging", "threading", "asyncio", "concurrent", "ctypes", "_ctypes", "typing", "os", "socket", "ssl"}
_STATELESS |= {"_io", "_abc", "_asyncio", "multiprocessing", "cimpl", "confluent_kafka", "pydantic_core", "http"}
_STATELESS |= {"faststream"}
# These change only by remembering what they have worked out from the build's definitions, or by lending connections.
_STATELESS_CLASSES = {"django.conf:LazySettings", "django.db.models.options:Options"}
_STATELESS_CLASSES |= {"psycopg2.pool:SimpleConnectionPool", "psycopg2.pool:ThreadedConnectionPool"}


class TooLarge(BaseException):
    """The walk would pause the service for too long. Not an Exception, which the encoder would catch."""


def code_checksum(code: CodeType) -> int:
    constants = [constant for constant in code.co_consts if type(constant) in PLAIN]
    return crc32(code.co_code + ascii((constants, code.co_names)).encode())


class Walk(MessageEncoder):
    def __init__(self, code: OwnCode, scopes: list[Scope], baseline: Baseline | None = None, pause: float = 0) -> None:
        """With a `pause` in seconds, raises TooLarge rather than take longer."""
        super().__init__(code)
        self.nodes: dict[int, Node] = {}
        self.objects: dict[int, Any] = {}
        self.places: dict[int, Place] = {}  # where each node was first met
        self.numbers: dict[Place, int] = {}  # every place, also the later ones of a shared object
        self._earlier_nodes, self._earlier_numbers = baseline or ({}, {})
        self._next = len(self._earlier_nodes)
        self._by_id: dict[int, int] = {}
        self._queue: deque[tuple[int, str, Any, Shape | None]] = deque()
        self._deadline = thread_time() + pause if pause else 0.0
        self._room = limits.SNAPSHOT_INLINE_ENTRIES if pause else limits.SNAPSHOT_ENTRIES
        self._parent, self._label, self._nth = ROOT, "", 0
        self._data_check = DataCheck(code, self._charge)
        try:
            self._visit(scopes)
        finally:
            # These refer back to the walk, and a cycle would keep the service's objects alive.
            self._handlers.clear()
            del self._data_check

    def _visit(self, scopes: list[Scope]) -> None:
        for scope in scopes:
            self._parent, self._label, self._nth = ROOT, scope.label, 0
            self._refer(scope, SCOPE, None)
        while self._queue:
            number, name, instance, shape = self._queue.popleft()
            try:
                self.nodes[number] = self._read(number, name, instance, shape)
            except Exception as error:
                reason = "is past the size limit" if isinstance(error, OverflowError) else "changed while it was read"
                self.nodes[number] = FOREIGN + f"{name} that {reason}", {"state": ALWAYS_CHANGING}, None, None

    @property
    def baseline(self) -> Baseline:
        return self.nodes, self.numbers

    def _charge(self, entries: int) -> None:
        # CPU time, because forking is no quicker on a busy machine. It is slow to read, so look every 64 entries.
        is_time_to_look = self._room >> 6 != (self._room - entries) >> 6
        if self._deadline and (entries > self._room or (is_time_to_look and thread_time() > self._deadline)):
            raise TooLarge
        if entries > self._room:
            raise OverflowError
        self._room -= entries

    def _refer(self, instance: object, name: str, shape: Shape | None) -> dict[str, int]:
        place = self._parent, self._label, self._nth
        self._nth += 1
        number = self._by_id.get(id(instance))
        if number is None:
            self._charge(1)
            number = self._earlier_numbers.get(place)
            if number is None or number in self.objects or self._earlier_nodes[number][0] != name:
                number, self._next = self._next, self._next + 1
            self._by_id[id(instance)] = number
            self.objects[number], self.places[number] = instance, place
            self._queue.append((number, name, instance, shape))
        self.numbers[place] = number
        return {"$ref": number}

    def encode_all(self, values: Any, depth: int) -> list[Data]:
        self._charge(len(values))
        return super().encode_all(values, depth)

    def encode(self, value: object, depth: int = 0) -> Data:
        if type(value) is bytes:
            self._charge(len(value) >> 10)
        return super().encode(value, depth)

    def mutable(self, value: object, shape: Shape, depth: int) -> Data:
        return self._refer(value, shape.name, shape)

    def leaf(self, name: str) -> Handler:
        return self._bulk if name in leaves.MUTABLE else super().leaf(name)

    def _bulk(self, value: object, depth: int) -> Data:
        if id(value) in self._by_id:
            return self._refer(value, "", None)
        self._charge(bulk.entries_of(value))
        return self._refer(value, bulk.name_of(value, self.code), None)

    def foreign(self, value: object, depth: int) -> Data:
        if type(value) is Unreadable:
            return {OTHER: value.reason}
        if type(value).__module__.partition(".")[0] not in _STATELESS and self._data_check.is_data(value):
            return self.mutable(value, shape_of(type(value)), depth)
        return self._refer(value, FOREIGN + class_name(type(value)).replace(":", "."), None)

    def function(self, function: FunctionType, depth: int) -> Data:
        own = self.code.name_of(function.__code__.co_filename) is not None
        holds_state = function.__closure__ or function.__defaults__ or function.__kwdefaults__ or vars(function)
        if own and (holds_state or "<" in function.__qualname__):
            return self._refer(function, FUNCTION, None)
        if not own and "__wrapped__" in vars(function) and "cache" in vars(function):  # as `cachetools.cached` makes
            # The function cannot be created, but the cache of one that the build has made can be filled.
            return {OTHER: f"the function {function.__name__}", "cache": self.encode(vars(function)["cache"], depth)}
        return super().function(function, depth)

    def _encode_at(self, parent: int, label: str, value: object) -> Data:
        self._parent, self._label, self._nth = parent, label, 0
        return self.encode(value)

    def _read(self, number: int, name: str, instance: Any, shape: Shape | None) -> Node:
        keys = values = None
        if name.startswith(FOREIGN):
            return name, {"state": _fingerprint(instance)}, None, None
        if name.startswith(bulk.PREFIX):
            base = {"base": self._encode_at(number, ".base", instance.base)} if name.startswith(bulk.VIEW) else {}
            return name, base, None, bulk.checksums_of(name, instance, self.code)
        if shape is None:
            attributes = instance.variables if name == SCOPE else _function_attributes(instance)
        else:
            self._charge(shape.size(instance))
            attributes, (keys, values) = shape.attributes(instance), shape.contents(instance)
        self._charge(len(attributes))
        attributes = {
            str(key): value if type(value) in PLAIN else self._encode_at(number, f".{key}", value)
            for key, value in attributes.items()
        }
        if keys is not None and not PLAIN.issuperset(map(type, keys)):
            keys = [self._encode_at(number, f".keys()[{index}]", key) for index, key in enumerate(keys)]
        if values is not None and not PLAIN.issuperset(map(type, values)):
            values = [
                value if type(value) in PLAIN else self._encode_at(number, f"[{label!r}]", value)
                for label, value in zip(range(len(values)) if keys is None else keys, values, strict=True)
            ]
        return name, attributes, keys, values

    def describe(self, number: int, label: str = "") -> str:
        """A node's name for reports, as in the build's source: `service.py: main().cache['eu']`."""
        labels = [label]
        while (place := self.places[number])[0] != ROOT:
            number = place[0]
            labels.append(place[1])
        scope = self.objects[number]
        path = (scope.title + "".join(reversed(labels))).replace(".value", "", scope.label.startswith("kept"))
        return f"{scope.file}: {path.lstrip('.')}"[:300]


def _function_attributes(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    name = getattr(code, "co_qualname", function.__qualname__)
    return {
        **vars(function),
        **{f"<{name}>": cell for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)},
        "__code__": f"{function.__globals__.get('__name__')}:{name}:{code_checksum(code)}",
        "__defaults__": function.__defaults__,
        "__kwdefaults__": function.__kwdefaults__,
    }


def _fingerprint(instance: Any) -> object:
    """A summary of a library object that cannot be stored. If it changes, the snapshot reports an omission."""
    cls = type(instance)
    package = cls.__module__.partition(".")[0]
    if package in _STATELESS or is_plumbing_package(package) or class_name(cls) in _STATELESS_CLASSES:
        return 0
    if cls.__name__ == "_lru_cache_wrapper":
        return instance.cache_info().currsize
    if package in ("psycopg", "psycopg2") and getattr(instance, "closed", False) is True:  # as `with` leaves a cursor
        return 0
    if hasattr(cls, "__next__") or hasattr(cls, "__anext__"):
        return 0 if getattr(instance, "gi_running", False) else ALWAYS_CHANGING
    attributes = instance_dict(instance)
    if attributes is not None:
        sized = (dict, list, set, deque)
        marks = [
            value if type(value) in PLAIN else len(value)
            for value in list(attributes.values())
            if type(value) in PLAIN or type(value) in sized
        ]
        return crc32(ascii(marks).encode())
    try:
        with memoryview(instance) as view:
            return crc32(view) if view.nbytes < 1 << 20 else ALWAYS_CHANGING
    except (TypeError, ValueError, BufferError):
        return 0
