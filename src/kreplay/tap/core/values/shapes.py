"""How to read, create and fill each kind of mutable object, without running any code of its class.

A *shape* does this for one class. An object has attributes, and may have contents, such as a list's items.
"""

from __future__ import annotations

from importlib import import_module as load
from types import CellType, MemberDescriptorType
from typing import Any, cast

Contents = tuple[list[Any] | None, list[Any] | None]  # keys and values; a sequence has no keys


def class_name(cls: type) -> str:
    module = "__main__" if cls.__module__ == "__mp_main__" else cls.__module__
    return f"{module}:{cls.__qualname__}"


def instance_dict(instance: object) -> dict[str, Any] | None:
    try:
        found = object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return None
    return found if type(found) is dict else None


class Shape:
    """An object that is nothing but its attributes. Subclasses add contents."""

    hashed = False  # filling it hashes other objects, so those must be restored first

    def __init__(self, cls: type, base: Any) -> None:
        self.cls, self.base = cls, base
        self.name = class_name(cls)
        self.slots = {
            name: member
            for parent in cls.__mro__
            for name, member in vars(parent).items()
            if type(member) is MemberDescriptorType and name != "__dict__"
        }

    def create(self) -> Any:
        return self.base.__new__(self.cls)

    def size(self, instance: object) -> int:
        return 0

    def attributes(self, instance: object) -> dict[str, Any]:
        found = dict(instance_dict(instance) or ())
        for name, member in self.slots.items():
            try:
                found[name] = member.__get__(instance)
            except AttributeError:
                pass
        found.pop("_kreplay", None)
        return found

    def assign(self, instance: object, name: str, value: object) -> None:
        if name in self.slots:
            self.slots[name].__set__(instance, value)
        elif (attributes := instance_dict(instance)) is not None:
            attributes[name] = value
        else:
            raise AttributeError(f"this build's {self.cls.__name__} has no such attribute")

    def remove(self, instance: object, name: str) -> None:
        if name in self.slots:
            self.slots[name].__delete__(instance)
        else:
            (instance_dict(instance) or {}).pop(name, None)

    def contents(self, instance: object) -> Contents:
        return None, None

    def fill(self, instance: object, values: list[Any]) -> None:
        raise TypeError(f"this build's {self.cls.__name__} holds no items")


class _List(Shape):
    def size(self, instance: object) -> int:
        return int(self.base.__len__(instance))

    def contents(self, instance: object) -> Contents:
        return None, list(self.base.__iter__(instance))

    def fill(self, instance: object, values: list[Any]) -> None:
        self.base.clear(instance)
        self.base.extend(instance, values)


class Mapping(_List):
    hashed = True

    def contents(self, instance: Any) -> Contents:
        # One call, so that no other thread changes it halfway.
        copied = dict(self.base.items(instance)) if type(instance) is not dict else instance.copy()
        return list(copied), list(copied.values())


class Set(_List):
    hashed = True

    def fill(self, instance: Any, values: list[Any]) -> None:
        set.clear(instance)
        set.update(instance, values)


class _Deque(_List):
    def attributes(self, instance: Any) -> dict[str, Any]:
        return {**super().attributes(instance), "maxlen": self.base.maxlen.__get__(instance)}

    def assign(self, instance: Any, name: str, value: object) -> None:
        if name == "maxlen":
            self.base.__init__(instance, list(instance), value)
        else:
            super().assign(instance, name, value)


class _Bytes(_List):
    def size(self, instance: Any) -> int:
        return super().size(instance) // 64

    def contents(self, instance: Any) -> Contents:
        return None, [bytes(instance)]

    def fill(self, instance: Any, values: list[Any]) -> None:
        super().fill(instance, values[0])


class _Random(Shape):
    """`random.Random`, by way of its C base."""

    def contents(self, instance: object) -> Contents:
        return None, [load("struct").pack("<625I", *self.base.getstate(instance))]

    def fill(self, instance: object, values: list[Any]) -> None:
        self.base.setstate(instance, load("struct").unpack("<625I", values[0]))


class _Cell(Shape):
    def attributes(self, instance: Any) -> dict[str, Any]:
        try:
            return {"value": instance.cell_contents}
        except ValueError:
            return {}

    def create(self) -> Any:
        return CellType()

    def assign(self, instance: Any, name: str, value: object) -> None:
        instance.cell_contents = value

    def remove(self, instance: Any, name: str) -> None:
        del instance.cell_contents


class _Recreated(Shape):
    """A library class, such as a lock, whose internals are not stored. Replay makes a new instance."""

    def create(self) -> Any:
        threading = load("threading")
        return {"lock": threading.Lock, "RLock": threading.RLock}.get(self.cls.__name__, self.cls)()

    def attributes(self, instance: object) -> dict[str, Any]:
        return {}


class _Event(_Recreated):
    def contents(self, instance: Any) -> Contents:
        return None, [instance.is_set()]

    def fill(self, instance: Any, values: list[Any]) -> None:
        (instance.set if values[0] else instance.clear)()


class _Queue(_Recreated):
    def size(self, instance: Any) -> int:
        return len(instance.queue)

    def contents(self, instance: Any) -> Contents:
        return None, list(instance.queue)

    def fill(self, instance: Any, values: list[Any]) -> None:
        instance.queue.clear()
        for value in values:
            instance.put_nowait(value)


# The base classes that give an object contents.
_BASES: dict[str, type[Shape]] = {
    "builtins:dict": Mapping,
    "collections:OrderedDict": Mapping,
    "builtins:list": _List,
    "builtins:set": Set,
    "builtins:bytearray": _Bytes,
    "collections:deque": _Deque,
    "_random:Random": _Random,
    "types:SimpleNamespace": Shape,
    "builtins:object": Shape,
}
# Classes that have a shape of their own, which their subclasses do not inherit.
_EXACT_CLASSES: dict[str, type[Shape]] = {
    "builtins:cell": _Cell,
    "_thread:lock": _Recreated,
    "_thread:RLock": _Recreated,
    "threading:Event": _Event,
    "queue:Queue": _Queue,
    "queue:LifoQueue": _Queue,
    "queue:PriorityQueue": _Queue,
}
# Classes whose instances are nothing but their attributes and contents.
CONTAINERS = {
    *_BASES,
    "argparse:Namespace",
    "collections:ChainMap",
    "collections:Counter",
    "collections:UserDict",
    "collections:UserList",
    "collections:defaultdict",
    "random:Random",
}
# The classes of the standard library of which replay creates instances. Seams add some of their libraries'.
LIBRARY_CLASSES = {*CONTAINERS, *_EXACT_CLASSES} - {"builtins:object"}


def library_class(name: str) -> type:
    threading = load("threading")
    unnamed = {"builtins:cell": CellType, "_thread:lock": type(threading.Lock())}
    module, _, qualname = name.partition(":")
    found: Any = unnamed.get(name) or getattr(load(module), qualname)
    return cast(type, found)


def shape_of(cls: type) -> Shape:
    if exact := _EXACT_CLASSES.get(class_name(cls)):
        return exact(cls, cls)
    base = next(parent for parent in cls.__mro__ if class_name(parent) in _BASES)
    return _BASES[class_name(base)](cls, base)
