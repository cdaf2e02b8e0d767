"""Reads the values that a service's code tests its inputs against, and works out which field each is meant for.

A constant belongs to a field if it is compared with an expression that names the field, or if it is listed together
with a value that the field has in the window, as in a set, the keys of a dict or an enum. This is a guess from the
syntax alone. A wrong guess costs a few plays.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kreplay.diff.sources import SourceFile

Constant = str | int | float
_LONGEST_TEXT = 200
_GROUP_VALUES = 200
_ALIAS_DEPTH = 3
_TIME_FORMAT = re.compile(r"%[YyH].*%[mdM]|%[mdbB].*%[Yy]")
_TEXT_TESTS = ("startswith", "endswith", "split", "rsplit", "partition", "rpartition", "find", "index", "count")


@dataclass(frozen=True)
class _Group:
    names: frozenset[str]  # the variables and keys in the expression that the values are compared with
    values: tuple[Constant, ...]
    role: str = "value"  # or "part" of a text, or the "length" of a text or list


class Constants:
    def __init__(self, files: Iterable[SourceFile]) -> None:
        nodes = [node for file in files for node in ast.walk(file.tree)]
        self._assigned: dict[str, list[ast.expr]] = {}
        for node in nodes:
            for name, value in _assignments(node):
                self._assigned.setdefault(name, []).append(value)
        self._groups = list(dict.fromkeys(group for node in nodes for group in self._groups_in(node) if group.values))
        # The keys that the code is ready to find absent, as in `event.get("coupon")` and `"coupon" in event`.
        self.optional_keys = list(dict.fromkeys(key for node in nodes for key in _optional_keys(node)))
        texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        self.time_formats = list(dict.fromkeys(text for text in texts if _TIME_FORMAT.search(text[:_LONGEST_TEXT])))
        subscripts = (node.slice for node in nodes if isinstance(node, ast.Subscript))
        self.keys = {*self.optional_keys, *(it.value for it in subscripts if isinstance(it, ast.Constant))}

    def values_for(self, field: str, seen: Iterable[Any]) -> list[Constant]:
        """`seen` are the field's values in the window."""
        texts = {value for value in seen if isinstance(value, str)}
        groups = (it for it in self._groups if it.role == "value")
        return _merged(it for it in groups if field.lower() in it.names or texts.intersection(it.values))

    def listed_with(self, word: str) -> list[str]:
        """The other texts in each table or list that has this one, in any case."""
        groups = (it for it in self._groups if word.lower() in (str(value).lower() for value in it.values))
        return [value for value in _merged(groups) if isinstance(value, str) and value.lower() != word.lower()]

    def parts_for(self, field: str) -> list[Constant]:
        """Prefixes, suffixes and separators that the code looks for in the field."""
        return _merged(it for it in self._groups if it.role == "part" and field.lower() in it.names)

    def lengths_for(self, field: str) -> list[Constant]:
        return _merged(it for it in self._groups if it.role == "length" and field.lower() in it.names)

    def compared(self) -> list[Constant]:
        """Every constant that something is compared with, whichever field that came from."""
        return _merged(it for it in self._groups if it.names and it.role == "value")

    def _groups_in(self, node: ast.AST) -> Iterator[_Group]:
        match node:
            case ast.Compare(left=ast.Name(id="__name__")):
                return
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn()], comparators=[right]) if self._values(left):
                yield _Group(self._names(right), self._values(left), "part")
            case ast.Compare(left=left, comparators=others):
                operands = [left, *others]
                values = tuple(value for operand in operands for value in self._values(operand))
                for operand in (it for it in operands if not self._values(it)):
                    is_length = isinstance(operand, ast.Call) and _name_of(operand.func) == "len"
                    yield _Group(self._names(operand), values, "length" if is_length else "value")
            case ast.Match(subject=subject, cases=cases):
                patterns = (it for case in cases for it in ast.walk(case.pattern) if isinstance(it, ast.MatchValue))
                yield _Group(self._names(subject), tuple(value for it in patterns for value in self._values(it.value)))
            case ast.Call(func=ast.Attribute(value=text, attr=method), args=[part, *_]) if method in _TEXT_TESTS:
                yield _Group(self._names(text), self._values(part), "part")
            case (
                ast.Subscript(value=table, slice=key)
                | ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_])
            ) if not self._values(key):
                yield _Group(self._names(key), self._values(table, keys_only=True))
            case ast.ClassDef(bases=bases, body=body) if any(_name_of(base).endswith("Enum") for base in bases):
                members = [member for statement in body for member in _assignments(statement)]
                yield _Group(frozenset(), tuple(value for _, member in members for value in self._values(member)))
                yield _Group(frozenset(), tuple(name for name, _ in members))
            case ast.Dict() | ast.Set() | ast.Tuple() | ast.List():
                yield _Group(frozenset(), self._values(node))

    def _values(self, node: ast.expr, depth: int = _ALIAS_DEPTH, keys_only: bool = False) -> tuple[Constant, ...]:
        """The constants that an expression stands for: itself, its elements, its keys, or those of its name."""
        inner: Iterable[ast.expr | None] = ()
        match node:
            case ast.Constant(value=bytes(raw)) if not keys_only:
                return (raw[:_LONGEST_TEXT].decode(errors="surrogateescape"),)
            case ast.Constant(value=str() | int() | float() as value) if not keys_only:
                return () if isinstance(value, bool) or len(str(value)) > _LONGEST_TEXT else (value,)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return (-number,)
            case ast.Dict(keys=keys):
                return tuple(value for key in keys if key for value in self._values(key, 0))[:_GROUP_VALUES]
            case ast.Set(elts=elements) | ast.Tuple(elts=elements) | ast.List(elts=elements) if not keys_only:
                inner = elements
            case ast.Call(func=ast.Name(id="frozenset" | "set" | "tuple" | "Decimal"), args=[argument]):
                inner = [argument]
            case ast.Name() | ast.Attribute() if depth and len(self._assigned.get(_name_of(node), ())) == 1:
                inner, depth = self._assigned[_name_of(node)], depth - 1
        return tuple(value for it in inner if it for value in self._values(it, depth, keys_only))[:_GROUP_VALUES]

    def _names(self, node: ast.expr, depth: int = _ALIAS_DEPTH) -> frozenset[str]:
        """The names and keys in an expression, and in what its variables were assigned from."""
        names: set[str] = set()
        for inner in ast.walk(node):
            is_key = isinstance(inner, ast.Constant) and isinstance(inner.value, str)
            names.add(str(vars(inner)["value"] if is_key else _name_of(inner)).lower())
            if isinstance(inner, ast.Name) and depth:
                names.update(*(self._names(value, depth - 1) for value in self._assigned.get(inner.id, ())[:3]))
        return frozenset(names - {""})


def _merged(groups: Iterable[_Group]) -> list[Constant]:
    return list(dict.fromkeys(value for group in groups for value in group.values))


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from ((_name_of(target), value) for target, value in zip(targets, values, strict=False))
        case (
            ast.Assign(targets=[target], value=value)
            | ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.NamedExpr(target=target, value=value)
        ) if _name_of(target):
            yield _name_of(target), value


def _optional_keys(node: ast.AST) -> Iterator[str]:
    match node:
        case (
            ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(key)), *_])
            | ast.Compare(left=ast.Constant(value=str(key)), ops=[ast.In() | ast.NotIn()])
        ) if key.replace("-", "_").isidentifier():
            yield key
