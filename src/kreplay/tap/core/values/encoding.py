"""From Python values to JSON data. Runs inside the service, so it calls no code of the values' classes."""

from __future__ import annotations

from _thread import get_ident
from binascii import b2a_base64
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from .. import limits
from ..build import OwnCode
from ..builtin_wrappers import BuiltinWrapper
from ..records import Data
from . import leaves
from .shapes import LIBRARY_CLASSES, Shape, class_name, instance_dict, shape_of

PLAIN = frozenset({type(None), bool, int, float, str})
OTHER = "$other"  # the tag of what could not be stored
IMMUTABLE_BASES = (str, int, float, bytes, tuple, frozenset)

Handler = Callable[[Any, int], Data]


def _is_frozen(cls: type) -> bool:
    parameters, config = vars(cls).get("__dataclass_params__"), vars(cls).get("model_config")
    return bool(getattr(parameters, "frozen", False) or (type(config) is dict and config.get("frozen")))


class Encoded:
    """A value that is already encoded. `Encoder.encode` passes its data through."""

    def __init__(self, data: Data) -> None:
        self.data = data


class Encoder:
    """Encodes a value as a tree. `state.walk` derives from this to keep shared references instead."""

    def __init__(self, code: OwnCode) -> None:
        self.code = code
        self._handlers: dict[type, Handler] = {}
        self._open: set[tuple[int, int]] = set()

    def encode(self, value: object, depth: int = 0) -> Any:
        cls = type(value)
        if cls in PLAIN:
            return value
        if depth > limits.NESTING:
            return {OTHER: "a value nested too deeply"}
        try:
            handler = self._handlers.get(cls)
            if handler is None:
                handler = self._handler_for(cls)
                if len(self._handlers) < 10_000:
                    self._handlers[cls] = handler
            return handler(value, depth + 1)
        except Exception:
            return {OTHER: f"a {cls.__name__} that could not be read"}

    def freeze(self, value: object) -> Encoded:
        """Encode a value now, because the service may change it before it is recorded."""
        return Encoded(self.encode(value))

    def encode_all(self, values: Any, depth: int) -> list[Data]:
        return [value if type(value) in PLAIN else self.encode(value, depth) for value in values]

    def _handler_for(self, cls: type) -> Handler:
        name = class_name(cls)
        parents = {class_name(parent) for parent in cls.__mro__}
        own = self.code.owns_module(cls.__module__)
        if cls is Encoded:
            return lambda value, _: value.data
        if cls is bytes:
            return lambda value, _: leaves.encode_bytes(value)
        if cls is leaves.Layout:
            return lambda value, _: {"$layout": value.data}
        if cls is leaves.Raw:
            return self.raw
        if leaves.is_registered(cls):
            return self.leaf(name)
        if cls is FunctionType:
            return self.function
        if cls in (MethodType, BuiltinFunctionType, BuiltinWrapper):
            return self._method
        if issubclass(cls, type):
            return lambda value, _: {"$class": class_name(value)}
        if "enum:Enum" in parents:
            return lambda value, depth: {"$enum": [name, value._name_, self.encode(value._value_, depth)]}
        if issubclass(cls, BaseException):
            return self._error
        if own and (issubclass(cls, IMMUTABLE_BASES) or "decimal:Decimal" in parents):
            return self._derived
        if not own and name not in LIBRARY_CLASSES:
            return self.foreign
        shape = shape_of(cls)
        encode = self.tree if _is_frozen(cls) else self.mutable
        return lambda value, depth: encode(value, shape, depth)

    def raw(self, value: leaves.Raw, depth: int) -> Data:
        return {"$raw": b2a_base64(value.data, newline=False).decode()}

    def leaf(self, name: str) -> Handler:
        tag, to_parts = leaves.ENCODERS[name]

        def encode(value: object, depth: int) -> Data:
            parts = to_parts(value)
            return {"$" + tag: self.encode_all(parts, depth) if type(parts) is list else self.encode(parts, depth)}

        return encode

    def _attributes(self, attributes: dict[str, object], depth: int) -> dict[str, Data]:
        return {str(name): self.encode(value, depth) for name, value in attributes.items()}

    def _method(self, method: Any, depth: int) -> Data:
        if type(method) is MethodType and self.code.name_of(method.__func__.__code__.co_filename):
            return {"$method": [self.encode(method.__self__, depth), method.__func__.__name__]}
        return {OTHER: f"the library function {method.__name__}"}

    def _error(self, error: BaseException, depth: int) -> Data:
        attributes = self._attributes(dict(instance_dict(error) or ()), depth)
        if isinstance(error, OSError) and error.filename is not None:
            attributes["filename"] = self.encode(error.filename, depth)
        return {"$error": [class_name(type(error)), self.encode_all(error.args, depth), attributes]}

    def _derived(self, value: Any, depth: int) -> Data:
        """A named tuple, or the build's own subclass of another immutable type."""
        if isinstance(value, tuple):
            plain: Any = tuple.__getitem__(value, slice(None))
        elif isinstance(value, IMMUTABLE_BASES):
            base: Any = next(base for base in IMMUTABLE_BASES if isinstance(value, base))
            plain = frozenset(value) if isinstance(value, frozenset) else base.__getnewargs__(value)[0]
        else:
            plain = next(base for base in type(value).__mro__ if base.__module__ == "decimal")(value)
        return {"$derived": [class_name(type(value)), self.encode(plain, depth)]}

    def function(self, function: FunctionType, depth: int) -> Data:
        if self.code.name_of(function.__code__.co_filename) and "<" not in function.__qualname__:
            return {"$function": class_name(function)}  # type: ignore[arg-type]
        return {OTHER: f"the function {function.__name__}"}

    def foreign(self, value: object, depth: int) -> Data:
        """An instance of a library's class that cannot be stored."""
        return {OTHER: f"a {class_name(type(value)).replace(':', '.')}"}

    def mutable(self, value: object, shape: Shape, depth: int) -> Data:
        key = get_ident(), id(value)
        if key in self._open:
            return {OTHER: "a value that contains itself"}
        self._open.add(key)
        try:
            return self.tree(value, shape, depth)
        finally:
            self._open.discard(key)

    def tree(self, value: object, shape: Shape, depth: int) -> Data:
        keys, values = shape.contents(value)
        if shape.cls is list:
            return self.encode_all(values, depth)
        if shape.cls is dict and all(type(key) is str and key[:1] != "$" for key in keys or ()):
            return dict(zip(keys or (), self.encode_all(values, depth), strict=True))
        attributes = self._attributes(shape.attributes(value), depth)
        contents = [None if part is None else self.encode_all(part, depth) for part in (keys, values)]
        return {"$object": [shape.name, attributes, *contents]}
