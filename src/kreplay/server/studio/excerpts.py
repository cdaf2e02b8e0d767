"""Splits texts for the templates, so that the part that matters stands out."""

import re
from typing import NamedTuple

# A frame's own line, and the source lines below it, which are indented further.
_FRAME = re.compile(r'^(?P<indent>[ |]*)File "(?P<file>.*)", line (?P<line>\d+).*\n(?:(?P=indent) .*\n)*', re.MULTILINE)
_UNFOLDED_LINES = 6


class Traceback(NamedTuple):
    callers: str
    frame: str  # the failing one
    callees: str  # inside libraries
    error: str


class Change(NamedTuple):
    before: str
    changed: str
    after: str


def split_traceback(text: str, where: str | None = None) -> Traceback:
    """`where` is "FILE:LINE in FUNCTION" of the service's own failing frame. Without it, that is the last frame."""
    text = text.strip("\n") + "\n"
    frames = list(_FRAME.finditer(text))
    if not frames:
        return Traceback("", "", "", text)
    own = [frame for frame in frames if where and _is_at(frame, where)]
    start, end = (own or frames)[-1].span()
    return Traceback(text[:start], text[start:end], text[end : frames[-1].end()], text[frames[-1].end() :])


def _is_at(frame: re.Match[str], where: str) -> bool:
    return f"/{frame['file']}:{frame['line']}".endswith("/" + where.rpartition(" in ")[0].lstrip("/"))


def is_long(lines: str) -> bool:
    return lines.count("\n") > _UNFOLDED_LINES


def _equal_at_the_start(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((index for index, (left, right) in enumerate(pairs) if left != right), len(pairs))


def split_change(text: str, other: str) -> Change:
    """The text, around the whole words in which it differs from the other."""
    words, others = (re.findall(r"\w+|\W", side) for side in (text, other))
    start = _equal_at_the_start(words, others)
    end = len(words) - _equal_at_the_start(words[start:][::-1], others[start:][::-1])
    return Change("".join(words[:start]), "".join(words[start:end]), "".join(words[end:]))
