"""Makes a subclass that differs from one of confluent-kafka's real classes as little as it can."""

from __future__ import annotations

from typing import Any

from ...common import Function, named_as
from ..common import call_constructor


def make_subclass(real: Any, **methods: Function) -> type:
    def __init__(self: object, /, *arguments: object, **keywords: object) -> None:
        call_constructor(real.__init__, (self, *arguments), keywords)

    named = {name: named_as(method, getattr(real, name)) for name, method in {"__init__": __init__, **methods}.items()}
    # As with the real class, the service cannot set attributes of its own.
    return type(real.__name__, (real,), {"__slots__": ("_kreplay", "__weakref__"), **named})
