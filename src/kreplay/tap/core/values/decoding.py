"""From JSON data to Python values, in replay. The fixture is untrusted, so only listed classes are built."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from types import FunctionType, MethodType
from typing import Any

from ..build import OwnCode
from . import leaves, protobuf_types
from .defaults import add_defaults
from .encoding import IMMUTABLE_BASES, OTHER
from .shapes import LIBRARY_CLASSES, Mapping, Shape, library_class, shape_of

_FACTORIES = {f"builtins:{name}" for name in ("int", "float", "str", "bool", "bytes", "tuple", "frozenset")}


class Unrestorable(Exception):
    """A value cannot be built; the message says what it was."""


class Decoder:
    def __init__(self, code: OwnCode) -> None:
        self.code = code
        self._shapes: dict[str, Shape] = {}

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        tag = next(iter(data), "")
        if not tag.startswith("$"):
            return {key: self.decode(item) for key, item in data.items()}
        try:
            return self.tagged(tag, data[tag])
        except Unrestorable:
            raise
        except Exception as error:
            raise Unrestorable(f"a {tag[1:]} that this build cannot hold ({error})") from error

    def tagged(self, tag: str, parts: Any) -> Any:
        if tag == OTHER:
            raise Unrestorable(str(parts))
        leaves.load_types_of(tag[1:].partition(".")[0])
        if tag[1:] in leaves.DECODERS:
            return leaves.DECODERS[tag[1:]](self.decode(parts))
        if tag in ("$class", "$function"):
            return self._factory(parts)
        makers: dict[str, Any] = {
            "$object": self._object,
            "$enum": self._enum,
            "$derived": self._derived,
            "$method": self._method,
            "$error": self._error,
        }
        if tag not in makers:
            raise Unrestorable(f"a {tag[1:]}, which this replay does not know")
        return makers[tag](*parts)

    def own_module(self, name: str) -> Any:
        """A module of the build. One that the service imports late is imported now."""
        if name not in sys.modules and self._would_be_own(name.partition(".")[0]):
            importlib.import_module(name)
        if not self.code.owns_module(name):
            raise Unrestorable(f"something from {name}, which is not a module of this build")
        return sys.modules[name]

    def _would_be_own(self, package: str) -> bool:
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
        return any(place and place.startswith("/") and self.code.name_of(place) for place in places)

    def _find(self, name: str, module: Any = None) -> Any:
        module_name, _, qualname = name.partition(":")
        found = module or self.own_module(module_name)
        if "<locals>" in qualname:
            return _local_class(module_name, qualname)
        for part in qualname.split("."):
            found = vars(found).get(part)
            if found is None:
                raise Unrestorable(f"a {qualname}, which this build does not have")
        return found

    def _own(self, name: str, kinds: tuple[type, ...] = (type,)) -> Any:
        found = self._find(name)
        # A module's namespace also holds what it imported, such as `subprocess.Popen`.
        if not isinstance(found, kinds) or not self.code.owns_module(found.__module__):
            raise Unrestorable(f"a {name}, which is not defined by this build")
        return found

    def _factory(self, name: str) -> Any:
        if name in _FACTORIES:
            return getattr(builtins, name.partition(":")[2])
        if name in LIBRARY_CLASSES or name in ("decimal:Decimal", "datetime:timedelta"):
            return library_class(name)
        return self._own(name, (type, FunctionType))

    def shape(self, name: str) -> Shape:
        if name not in self._shapes and name.startswith(protobuf_types.PREFIX):
            self._shapes[name] = protobuf_types.shape_named(name)
        elif name not in self._shapes:
            self._shapes[name] = shape_of(library_class(name) if name in LIBRARY_CLASSES else self._own(name))
        return self._shapes[name]

    def _object(self, name: str, attributes: dict[str, Any], keys: Any, values: Any) -> Any:
        shape = self.shape(name)
        instance = shape.create()
        for attribute, value in attributes.items():
            shape.assign(instance, attribute, self.decode(value))
        if isinstance(shape, Mapping):
            for key, value in zip(self.decode(keys), self.decode(values), strict=True):
                shape.base.__setitem__(instance, key, value)
        elif values is not None:
            shape.fill(instance, self.decode(values))
        add_defaults(instance, shape, self.code)
        return instance

    def _loaded(self, name: str, base: type) -> Any:
        """A class with this base, from the build or from a module that the build has imported."""
        cls = self._find(name, sys.modules.get(name.partition(":")[0]))
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise Unrestorable(f"a {name}, which is no {base.__name__}")
        return cls

    def _enum(self, name: str, member: str | None, value: Any) -> Any:
        cls = self._loaded(name, importlib.import_module("enum").Enum)
        return cls.__members__[member] if member in cls.__members__ else cls(self.decode(value))

    def _derived(self, name: str, data: Any) -> Any:
        cls, value = self._own(name), self.decode(data)
        if not isinstance(value, IMMUTABLE_BASES) and type(value).__name__ != "Decimal":
            raise Unrestorable(f"a {name} of an unknown kind")
        if isinstance(value, tuple) and hasattr(cls, "_field_defaults"):
            value += tuple(cls._field_defaults[field] for field in cls._fields[len(value) :])
        return type(value).__new__(cls, value)

    def _method(self, data: Any, name: str) -> Any:
        method = getattr(self.decode(data), name)
        if type(method) is not MethodType or not self.code.name_of(method.__func__.__code__.co_filename):
            raise Unrestorable(f"the method {name}, which is not defined by this build")
        return method

    def _error(self, name: str, data: list[Any], attributes: dict[str, Any]) -> BaseException:
        cls = self._loaded(name, BaseException)
        base = next(parent for parent in cls.__mro__ if parent.__module__ == "builtins")
        arguments = [self._or_text(item) for item in data]
        error: BaseException = base.__new__(cls, *arguments)
        base.__init__(error, *arguments)
        for attribute, value in attributes.items():
            if attribute == "filename" and isinstance(error, OSError):
                error.filename = self._or_text(value)
            else:
                vars(error)[attribute] = self._or_text(value)
        return error

    def _or_text(self, data: Any) -> Any:
        """An exception often holds a connection or a request that cannot be restored. Describe that in text instead."""
        try:
            return self.decode(data)
        except Unrestorable as what:
            return f"<{what}>"


def _local_class(module: str, qualname: str) -> type:
    """A class defined inside a function cannot be imported, so search all classes for it."""
    seen: set[int] = set()
    pending: list[type] = [object]
    while pending:
        children: list[type] = type.__subclasses__(pending.pop())
        for cls in children:
            if cls.__qualname__ == qualname and cls.__module__ == module:
                return cls
            if id(cls) not in seen:
                seen.add(id(cls))
                pending.append(cls)
    raise Unrestorable(f"a {qualname}, which this build has not defined by its first poll")
