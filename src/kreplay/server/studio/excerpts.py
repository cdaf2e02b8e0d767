"""Splits texts for the templates, so that the part that matters stands out."""

import re
from typing import NamedTuple

_FRAME = re.compile(r'^[ |]*File "(.*)", line (\d+)', re.MULTILINE)
_UNINDENTED = re.compile(r"^(?!(?: *\|)? {4})", re.MULTILINE)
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
    """`where` is "FILE:LINE …" of the service's own failing frame. Without it, that is the last frame."""
    text = text.strip("\n") + "\n"
    frames = list(_FRAME.finditer(text))
    if not frames:
        return Traceback("", "", "", text)
    own = [frame for frame in frames if (place := re.match(r"(.+?):(\d+)", where or "")) and _is_at(frame, place)]
    failing = (own or frames)[-1]
    ends = [_end_of(frame, text) for frame in (failing, frames[-1])]
    return Traceback(text[: failing.start()], text[failing.start() : ends[0]], text[ends[0] : ends[1]], text[ends[1] :])


def _is_at(frame: re.Match[str], place: re.Match[str]) -> bool:
    return frame[2] == place[2] and f"/{frame[1]}".endswith(f"/{place[1].lstrip('/')}")


def _end_of(frame: re.Match[str], text: str) -> int:
    """A frame's source lines are indented further than its own line."""
    following = _UNINDENTED.search(text, text.index("\n", frame.end()) + 1)
    next_frame = _FRAME.search(text, frame.end())
    return min(match.start() for match in (following, next_frame) if match)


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
