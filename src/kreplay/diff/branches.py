"""The branches in a patch, and which of them no replay took."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from kreplay.diff.sources import SourceFile, Sources
from kreplay.tap.replay.coverage import lines_of

Arcs = frozenset[int] | set[int]  # jumps from line to line that a replay took; `lines_of` decodes them
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True, order=True)
class UntakenBranch:
    file: str
    line: int
    what: str
    code: str


def reaches_the_patch(sources: Sources, arcs: Arcs) -> bool:
    return any(to in lines for name, lines in sources.changed_lines.items() for _, to in lines_of(name, arcs))


def untaken_branches(sources: Sources, arcs: Arcs) -> list[UntakenBranch]:
    """Only branches between lines count. The two sides of `a if b else c`, or of `a or b`, cannot be told apart."""
    files = (file for file in sources.new if file.name in sources.changed_lines)
    return sorted(it for file in files for it in _Branches(file, sources.changed_lines[file.name], arcs).untaken())


def _lines(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> set[int]:
    return set(range(first.lineno, ((last or first).end_lineno or first.lineno) + 1))


class _Branches:
    def __init__(self, file: SourceFile, changed: set[int], arcs: Arcs) -> None:
        self._file, self._changed = file, changed
        self._arcs = lines_of(file.name, arcs)
        self._run = {line for arc in self._arcs for line in arc}

    def untaken(self) -> Iterator[UntakenBranch]:
        # A file of which nothing ran is a test, a script or start-up code, and its branches would only be noise.
        for node in ast.walk(self._file.tree) if self._arcs else ():
            for line, what in self._of(node):
                yield UntakenBranch(self._file.name, line, what, self._file.lines[line - 1].strip())

    def _ran(self, body: list[ast.stmt]) -> bool:
        return bool(_lines(body[0], body[-1]) & self._run)

    def _is_patched(self, line: int, body: list[ast.stmt]) -> bool:
        return line in self._changed or bool(_lines(body[0], body[-1]) & self._changed)

    def _of(self, node: ast.AST) -> Iterator[tuple[int, str]]:
        if isinstance(node, ast.If):
            yield from self._of_an_if(node)
        elif isinstance(node, ast.Try) and self._ran(node.body):
            for handler in node.handlers:
                if self._is_patched(handler.lineno, handler.body) and not self._ran(handler.body):
                    yield handler.lineno, "never caught anything"
        elif isinstance(node, ast.Match) and node.lineno in self._run:
            for case in node.cases:
                if self._is_patched(case.pattern.lineno, case.body) and not self._ran(case.body):
                    yield case.pattern.lineno, "never matched"
        elif isinstance(node, _FUNCTIONS) and self._is_patched(node.lineno, node.body) and not self._ran(node.body):
            yield node.lineno, "never called after start-up"

    def _of_an_if(self, node: ast.If) -> Iterator[tuple[int, str]]:
        test, body = _lines(node.test) | {node.lineno}, _lines(node.body[0], node.body[-1])
        if not test & self._run or test & body:
            return
        targets = {to for source, to in self._arcs if source in test} - test
        is_edited = bool(test & self._changed)
        if not targets & body and (is_edited or body & self._changed):
            yield node.lineno, "never true"
        if not targets - body and (is_edited or (node.orelse and self._is_patched(node.lineno, node.orelse))):
            yield node.lineno, "never false"
