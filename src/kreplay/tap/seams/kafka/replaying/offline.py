"""Lets aiokafka and kafka-python check a call with their own code, without a network.

Their methods check the arguments and the client's state first, and then turn to a part that does I/O. So the real
method is run on an object that lacks those parts. If it gets as far as asking for one, the call is valid.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import CoroutineType, FunctionType, MethodType
from typing import Any, NoReturn

from ..common import Arguments, Function, Keywords

Methods = Mapping[str, Function]


class NeedsNetwork(BaseException):
    """Not an `Exception`, so that the client's own handlers let it pass."""


def needs_network(*_arguments: object, **_keywords: object) -> NoReturn:
    raise NeedsNetwork


def does_nothing(*_arguments: object, **_keywords: object) -> None:
    pass


def methods_of(cls: type) -> Methods:
    """Call this before the class is patched. The class itself comes along, as `__class__`."""
    return {name: value for name, value in vars(cls).items() if isinstance(value, FunctionType)} | {"__class__": cls}


class Offline:
    """An object with these methods and attributes. Asking it for anything else raises `NeedsNetwork`."""

    def __init__(self, methods: Methods, /, **attributes: object) -> None:
        self.__dict__.update(attributes, _methods=methods)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # so that the methods can use `super()`
        return self._methods.get("__class__", Offline)

    def __getattr__(self, name: str) -> Any:
        if name not in self._methods:
            raise NeedsNetwork
        return MethodType(self._methods[name], self)


def check_call(client: Offline, name: str, arguments: Arguments, keywords: Keywords) -> None:
    """Raises what the method raises before it needs the network or has to wait."""
    try:
        result = getattr(client, name)(*arguments, **keywords)
        if isinstance(result, CoroutineType):
            result.send(None)
            result.close()
    except (NeedsNetwork, StopIteration):
        pass
