"""The patch for a reader: its hunks, with what the replays did on each line. Studio and the HTML report show it."""

import ast
import difflib
from collections.abc import Iterator
from typing import Any

from kreplay.diff.branches import Arcs, untaken_branches
from kreplay.diff.sources import SourceFile, Sources
from kreplay.model import limits
from kreplay.model.payloads import shorten
from kreplay.tap.replay.coverage import lines_of

_CONTEXT_LINES = 4
_LINE_CHARS = 300
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DECLARATIONS = (*_FUNCTIONS, ast.ClassDef, ast.Global, ast.Nonlocal)
Row = dict[str, Any]


def as_json(sources: Sources, arcs: Arcs | None) -> dict[str, Any]:
    """`arcs` are those of all the replays on the new build; None if they could not be measured.

    A line has its `number` in the new file, a `sign` as in a unified diff, its `text`, whether it `ran` after start-up
    (None where that is unknown or means nothing), and for a `branch` of the patch which ways it went.
    """
    old_lines = {file.name: file.lines for file in sources.old}
    untaken = {(it.file, it.line): it.what for it in untaken_branches(sources, arcs or set())}
    changed = [file for file in sources.new if file.name in sources.changed_lines]
    files, room, left_out = [], limits.SHOWN_PATCH_LINES, 0
    # Files that ran come first, so that tests and scripts are what a large patch loses.
    for file in sorted(changed, key=lambda file: not lines_of(file.name, arcs or set())):
        jumps = lines_of(file.name, arcs or set())
        ran = _statements_that_ran(file, {line for jump in jumps for line in jump}) if jumps else {}
        branches = dict.fromkeys(sources.changed_lines[file.name] & _went_both_ways(file, jumps), "true and false")
        hunks = []
        for hunk in _hunks(old_lines.get(file.name, []), file.lines):
            shown = hunk[:room]
            room, left_out = room - len(shown), left_out + len(hunk) - len(shown)
            for row in shown:
                missed = untaken.get((file.name, row["number"]))
                row |= {"ran": ran.get(row["number"]), "branch": missed or branches.get(row["number"])}
                row["is_untaken"] = missed is not None
            hunks += [shown] if shown else []
        files += [{"name": file.name, "ran": bool(jumps), "hunks": hunks}] if hunks else []
    return {"files": files, "lines_left_out": left_out, "is_measured": arcs is not None}


def _hunks(old: list[str], new: list[str]) -> Iterator[list[Row]]:
    def row(number: int | None, sign: str, text: str) -> Row:
        return {"number": number, "sign": sign, "text": shorten(text, _LINE_CHARS)}

    old, new = (lines[:-1] if lines[-1:] == [""] else lines for lines in (old, new))
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        rows = []
        for action, old_start, old_end, start, end in group:
            if action != "equal":
                rows += [row(None, "-", text) for text in old[old_start:old_end]]
            rows += [row(index + 1, " " if action == "equal" else "+", new[index]) for index in range(start, end)]
        yield rows


def _span(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr | None = None) -> range:
    return range(first.lineno, ((last or first).end_lineno or first.lineno) + 1)


def _statements_that_ran(file: SourceFile, run: set[int]) -> dict[int, bool]:
    """By first line. Start-up is not measured, so a statement that may belong to it is left out unless it ran."""
    found: dict[int, bool] = {}
    waiting: list[tuple[ast.AST, bool]] = [(file.tree, False)]
    while waiting:
        node, is_measured = waiting.pop()
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ran = isinstance(node, ast.stmt) and not run.isdisjoint(_span(node))
        if (
            isinstance(node, ast.stmt)
            and (ran or is_measured)
            and not (is_docstring or isinstance(node, _DECLARATIONS))
        ):
            found.setdefault(node.lineno, ran)
        opens_measured = isinstance(node, _FUNCTIONS) or (ran and isinstance(node, ast.For | ast.While))
        waiting += [(child, is_measured or opens_measured) for child in ast.iter_child_nodes(node)]
    return found


def _went_both_ways(file: SourceFile, jumps: set[tuple[int, int]]) -> set[int]:
    """The lines of the `if` statements that were seen to be both true and false."""
    found = set()
    for node in ast.walk(file.tree):
        if isinstance(node, ast.If):
            test, body = {node.lineno, *_span(node.test)}, set(_span(node.body[0], node.body[-1]))
            targets = {to for source, to in jumps if source in test} - test
            if targets & body and targets - body:
                found.add(node.lineno)
    return found
