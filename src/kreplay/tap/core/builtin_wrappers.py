"""Wrappers for functions that are written in C, such as `time.time` and `datetime.now`.

A Python function cannot take a builtin's place unnoticed. It would bind as a method where a class keeps it, as
`logging` does with `time.localtime`, and pickle, cloudpickle, `inspect` and `repr` would all treat it differently.
So these objects run the tap's function when they are called, and ask the builtin for everything else.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

_OWN_ATTRIBUTES = frozenset({"__call__", "__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__"})
_own = object.__getattribute__


class _Wrapper:
    # With `__call__` in a slot, Python calls the function directly, with no frame of this class in between.
    __slots__ = ("__call__", "__weakref__", "original")
    __call__: Callable[..., Any]

    def __init__(self, original: object, function: Callable[..., Any]) -> None:
        object.__setattr__(self, "original", original_of(original))
        object.__setattr__(self, "__call__", function)

    def __getattribute__(self, name: str) -> Any:
        """Also answers for `__class__`, which makes `isinstance` and `inspect` take the wrapper for a builtin."""
        return _own(self, name) if name in _OWN_ATTRIBUTES else getattr(_own(self, "original"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(original_of(self), name, value)

    def __repr__(self) -> str:
        return repr(original_of(self))

    def __eq__(self, other: object) -> bool:
        return bool(original_of(self) == original_of(other)) if is_wrapper(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(original_of(self))

    def __copy__(self) -> _Wrapper:
        return self

    def __deepcopy__(self, memo: object) -> _Wrapper:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return self.__reduce__()

    def __reduce__(self) -> str | tuple[Any, ...]:
        reduced: str | tuple[Any, ...] = original_of(self).__reduce__()
        return reduced


class BuiltinWrapper(_Wrapper):
    __slots__ = ("module",)

    def __init__(self, original: object, function: Callable[..., Any], module: str = "") -> None:
        """`module` names the module that the wrapper is put in, if any."""
        super().__init__(original, function)
        object.__setattr__(self, "module", module)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles as the builtin does, so a process without kreplay can load it."""
        reduced = _Wrapper.__reduce__(self)
        if not isinstance(reduced, str) or getattr(sys.modules.get(self.__module__), reduced, None) is self:
            return reduced
        # `os.urandom` is defined in `posix`, where pickle would find the original and complain of the difference.
        from pkgutil import resolve_name

        return resolve_name, (f"{_own(self, 'module')}:{reduced}",)


# Python's own errors quote this, as in "unsupported operand type(s) for -" after a forgotten `()`.
BuiltinWrapper.__name__ = type(len).__name__


def wrap_class_method(cls: type, name: str, bind: Callable[[type], Callable[..., Any]]) -> object:
    """A descriptor to put in place of a C type's class method. `bind` makes the function for `cls` or a subclass."""
    original = vars(cls)[name]
    bound = BuiltinWrapper(getattr(cls, name), bind(cls))

    class ClassMethodWrapper(_Wrapper):
        __slots__ = ()

        def __get__(self, instance: object, owner: type | None = None) -> BuiltinWrapper:
            if owner is cls:
                return bound
            method = original.__get__(instance, owner)
            return BuiltinWrapper(method, bind(method.__self__))

    return ClassMethodWrapper(original, original)


def is_wrapper(value: object) -> bool:
    return issubclass(type(value), _Wrapper)


def original_of(value: object) -> Any:
    """The builtin behind a wrapper. Any other value is returned as it is."""
    return _own(value, "original") if is_wrapper(value) else value
