"""Reads the Python files of the two builds, and finds the lines that the patch changes. It runs none of them."""

import ast
import difflib
import io
import itertools
import tokenize
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kreplay.model import limits
from kreplay.model.fixture import Fixture
from kreplay.replay.builds import Build


@dataclass(frozen=True)
class SourceFile:
    name: str  # its path within the build
    lines: list[str]
    tree: ast.Module


@dataclass(frozen=True)
class Sources:
    """The files that the recorded run used, and those that the patch adds or changes. An agent's build has none."""

    old: list[SourceFile]
    new: list[SourceFile]
    changed_lines: dict[str, set[int]]  # by file of the new build


def read_sources(fixture: Fixture, old_build: Build, new_build: Build) -> Sources:
    old_bytes, new_bytes = _python_files(old_build), _python_files(new_build)
    used = {name for name, _ in fixture.code.files}
    changed = [name for name, content in new_bytes.items() if content != old_bytes.get(name)]
    names = list(dict.fromkeys([*changed, *sorted(used)]))[: limits.SOURCE_FILES_PARSED]
    old, new = _parsed(names, old_bytes), _parsed(names, new_bytes)
    old_lines = {file.name: file.lines for file in old}
    lines = {it.name: _changed_lines(old_lines.get(it.name, []), it.lines) for it in new if it.name in changed}
    return Sources(old, new, lines)


def _python_files(build: Build) -> dict[str, bytes]:
    paths = itertools.islice((path for path in build.sources() if path.suffix == ".py"), limits.SOURCE_FILES)
    return {str(path.relative_to(build.folder)): _content(path) for path in paths}


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.stat().st_size <= limits.FILE_BYTES else b""
    except OSError:  # then the build cannot import it either
        return b""


def _parsed(names: Iterable[str], contents: dict[str, bytes]) -> list[SourceFile]:
    files = []
    for name in (name for name in names if name in contents):
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(contents[name]).readline)
            text = io.TextIOWrapper(io.BytesIO(contents[name]), encoding).read()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as an invalid escape sequence in the service
                files.append(SourceFile(name, text.split("\n"), ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):  # the service may run on a newer Python than kreplay
            continue
    return files


def _changed_lines(old: list[str], new: list[str]) -> set[int]:
    """Lines that are new or edited, counted from 1. Indenting a line does not change it."""
    matcher = difflib.SequenceMatcher(None, [it.strip() for it in old], [it.strip() for it in new])
    blocks = (range(start + 1, end + 1) for action, _, _, start, end in matcher.get_opcodes() if action != "equal")
    return {line for block in blocks for line in block}
