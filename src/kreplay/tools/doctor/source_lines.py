"""Finds the source line that assigns a piece of the service's state.

A snapshot names state only by a path, such as `service.py: main().cache.hits`.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def locate(subject: str, root: Path, files: Iterable[str]) -> tuple[str | None, int | None, str]:
    """Returns (file, line, path). For an attribute that is the line that sets it, unless several files might."""
    file, separator, path = subject.partition(": ")
    if not separator or not file.endswith(".py"):
        return None, None, subject
    function, variable, rest = "", "", ""
    if parts := re.match(r"(?:([^.(]+)\(\)\.)?(\w+)(.*)", path, re.DOTALL):
        function, variable, rest = parts.groups("")
    tree = _parse(root / file)
    if attribute := re.search(r"\.(\w+)$", rest):
        trees = {name: _parse(root / name) for name in files if name.endswith(".py")} | {file: tree}
        found = {name: line for name, other in trees.items() if (line := _first(_attribute_lines(other, attribute[1])))}
        if file in found or len(found) == 1:
            name = file if file in found else next(iter(found))
            return name, found[name], path
    functions: list[ast.AST] = [
        node for node in ast.walk(tree) if isinstance(node, _DEFINITIONS) and node.name == function
    ]
    lines = (line for scope in functions or [tree] for line in _binding_lines(scope, variable))
    declared = (node.lineno for node in ast.walk(tree) if isinstance(node, ast.Global) and variable in node.names)
    return file, _first(lines) or _first(declared), path


def _first(lines: Iterable[int]) -> int | None:
    return min(lines, default=None)


def _parse(path: Path) -> ast.AST:
    try:
        return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _attribute_lines(tree: ast.AST, name: str) -> Iterator[int]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Store):
            yield node.lineno
        elif isinstance(node, ast.ClassDef):
            yield from _binding_lines(node, name)


def _binding_lines(scope: ast.AST, name: str) -> Iterator[int]:
    """The lines that bind `name` in this scope, ignoring nested scopes."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                if node.name == name:
                    yield node.lineno
                continue
            case ast.Name(id=bound, ctx=ast.Store()) | ast.arg(arg=bound) if bound == name:
                yield node.lineno
            case ast.alias() if (node.asname or node.name) == name:
                yield node.lineno
        pending += ast.iter_child_nodes(node)
