"""Completes a stand-in class, so that it has every method of the installed version's real class and no other."""

from __future__ import annotations

from typing import Any

from ...common import Function, named_as
from ...replaying.client import answering


def complete(stand_in: type, real: type) -> type:
    for name, method in vars(real).items():
        if name in vars(stand_in) and callable(method) and name != "__new__":
            named_as(vars(stand_in)[name], method)
        elif name in _METHODS:
            setattr(stand_in, name, _METHODS[name])
        elif not name.startswith("__"):
            setattr(stand_in, name, answering(method, name))
    for name in [name for name in vars(stand_in) if not name.startswith("_") and not hasattr(real, name)]:
        delattr(stand_in, name)
    stand_in.__reduce_ex__ = _refuse_pickling  # type: ignore[method-assign,assignment]
    return stand_in


def _refuse_pickling(self: object, _protocol: int) -> None:
    raise TypeError(f"cannot pickle 'cimpl.{type(self).__name__}' object")


def _enter(self: object) -> object:
    return self


def _exit(self: Any, *_details: object) -> None:
    self.close()


def _set_sasl_credentials(self: Any, /, *arguments: object, **keywords: object) -> None:
    """It is not recorded, since its arguments are a secret."""
    self._kreplay.check("set_sasl_credentials", arguments, keywords)


_METHODS: dict[str, Function] = {
    "__enter__": _enter,
    "__exit__": _exit,
    "set_sasl_credentials": _set_sasl_credentials,
}
