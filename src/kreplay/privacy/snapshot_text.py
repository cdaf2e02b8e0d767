"""A snapshot's JSON, parsed one node at a time. Parsed whole, it takes many times the memory of its text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kreplay.tap.core.recorded import as_text as as_json

_OPENING = re.compile(r"\s*\{\s*")
_NAME = re.compile(r'"([^"\\]*)"\s*:\s*')
_SEPARATOR = re.compile(r'\s*(?:,\s*(?=")|(?=\}))')
_parse_at = json.JSONDecoder().raw_decode


class SnapshotText:
    """Raises ValueError or KeyError unless the text is as `kreplay.tap.core.state.changes` describes it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._changes: list[tuple[int, int, str]] = []
        self.nodes: dict[str, int] = {}  # by its number, where each node begins
        parts: dict[str, int] = {}
        if text[self._scan(0, parts) :].strip() or "nodes" not in parts:
            raise ValueError("it is no snapshot")
        self.places = parts["places"]  # where they begin

    def _scan(self, at: int, starts: dict[str, int]) -> int:
        """Notes where each member of the object at `at` begins. Returns where the object ends."""
        at = self._expect(_OPENING, at).end()
        while not self._text.startswith("}", at):
            name, at = (match := self._expect(_NAME, at))[1], match.end()
            if starts.setdefault(name, at) != at:  # one of the two would never be visited
                raise ValueError("a name occurs twice")
            holds_the_nodes = name == "nodes" and starts is not self.nodes
            end = self._scan(at, self.nodes) if holds_the_nodes else _parse_at(self._text, at)[1]
            at = self._expect(_SEPARATOR, end).end()
        return at + 1

    def _expect(self, pattern: re.Pattern[str], at: int) -> re.Match[str]:
        if (match := pattern.match(self._text, at)) is None:
            raise ValueError("it is not JSON")
        return match

    @contextmanager
    def editing(self, start: int) -> Iterator[Any]:
        """The object that begins here, to be changed in place. Each may be edited once."""
        data, end = _parse_at(self._text, start)
        yield data
        written = as_json(data)
        if len(written) != end - start or not self._text.startswith(written, start):
            self._changes.append((start, end, written))

    def edited(self) -> str:
        pieces: list[str] = []
        at = 0
        for start, end, written in sorted(self._changes):
            pieces += self._text[at:start], written
            at = end
        return "".join([*pieces, self._text[at:]])
