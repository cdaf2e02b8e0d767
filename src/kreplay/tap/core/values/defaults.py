"""Gives a restored object the attributes that a changed build has added to its class."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ..build import OwnCode, source_of
from .shapes import Shape

_EMPTY = {"list": list, "dict": dict, "set": set, "deque": collections.deque, "Counter": collections.Counter}


def add_defaults(instance: object, shape: Shape, code: OwnCode) -> None:
    defaults = _defaults_of(shape.cls, code)
    present = shape.attributes(instance) if defaults else {}
    for name, make in defaults.items():
        if name not in present:
            shape.assign(instance, name, make())


@functools.cache
def _defaults_of(cls: type, code: OwnCode) -> dict[str, Callable[[], Any]]:
    defaults: dict[str, Callable[[], Any]] = {}
    for parent in reversed(cls.__mro__):
        initializer = getattr(vars(parent).get("__init__"), "__code__", None)
        if initializer is not None and code.name_of(initializer.co_filename):
            defaults |= _literal_assignments(initializer.co_filename, initializer.co_firstlineno)
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = functools.partial(getattr, field, "default")
    for name, info in getattr(cls, "__pydantic_fields__", {}).items():
        if not info.is_required():
            defaults[name] = functools.partial(info.get_default, call_default_factory=True)
    return defaults


def _literal_assignments(filename: str, line: int) -> dict[str, Callable[[], Any]]:
    """Each `self.name = <literal>` at the top level of the `__init__` on this line."""
    functions = (node for node in ast.walk(ast.parse(source_of(filename))) if isinstance(node, ast.FunctionDef))
    found: dict[str, Callable[[], Any]] = {}
    for statement in next((node.body for node in functions if node.lineno == line), []):
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) | ast.AnnAssign(
                ast.Attribute(ast.Name("self"), name), _, ast.expr() as value
            ):
                if make := _maker(value):
                    found[name] = make
    return found


def _maker(expression: ast.expr) -> Callable[[], Any] | None:
    match expression:
        case ast.Call(ast.Name(name), [], []):
            return _EMPTY.get(name)
        case ast.Call(ast.Name("defaultdict"), [ast.Name(name)], []) if name in (*_EMPTY, "int"):
            return functools.partial(collections.defaultdict, _EMPTY.get(name, int))
    try:
        ast.literal_eval(expression)
    except ValueError:
        return None
    return functools.partial(ast.literal_eval, expression)
