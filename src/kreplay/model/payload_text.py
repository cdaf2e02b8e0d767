"""The one renderer of payloads, for the terminal, the HTML report and Studio.

It shows what was recorded: JSON keeps its numbers as written and its repeated keys, and a byte that is not UTF-8 is
spelled `\\xe9` within the text around it. A payload that is too long has its long values shortened one by one, so that
its structure and its end stay in view.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kreplay.model import limits
from kreplay.model.text import decode_exactly

WHOLE = sys.maxsize
# (characters of a value, elements of a list, members of an object). Each is tried in turn until the text fits.
_CAPS = (
    (WHOLE, WHOLE, WHOLE),
    (400, 6, 200),
    (120, 6, 200),
    (120, 3, 100),
    (40, 2, 100),
    (60, 2, 30),
    (30, 2, 10),
    (20, 1, 4),
)
_SHORTEST_WITH_A_COUNT = 100
_MEMBERS_ON_A_LINE = 4
_SAMPLED_BYTES = 4_096
_BINARY = re.compile(rb"\A[\x80-\xbf]|[\x00-\x08\x0b\x0c\x0e-\x1f]")  # a MessagePack or CBOR map, or a control byte
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_HEX = re.compile(r"\b0x((?:[0-9a-f]{2})+)[0-9a-f]?(…?) \(\d+ bytes\)")


class Rendered(NamedTuple):
    text: str
    is_shortened: bool


class _Literal(str):
    """A number, as it was written."""


@dataclass
class _Container:
    is_object: bool
    members: list[tuple[str, "_Value"]]  # the names are empty in a list

    @cached_property
    def shape(self) -> object:
        return self.is_object, frozenset((name, _shape(value)) for name, value in self.members)

    @property
    def is_small(self) -> bool:
        return len(self.members) <= _MEMBERS_ON_A_LINE and not any(isinstance(it, _Container) for _, it in self.members)

    def kept(self, most: int) -> list[int]:
        """The members to show: the last, the first of each shape, and then the earliest. Odd ones are often a cause."""
        count = len(self.members)
        if count <= most + 1:
            return list(range(count))
        first_of_each = {_shape(self.members[index][1]): index for index in reversed(range(count))}
        wanted = dict.fromkeys([count - 1, *sorted(first_of_each.values())[: most + 1]])
        return sorted({*wanted, *range(most - len(wanted) + 1)})


_Value = _Container | str | bool | None


def _shape(value: _Value) -> object:
    return value.shape if isinstance(value, _Container) else (type(value), value == "")


def _tree(data: object, depth: int = 0) -> _Value:
    if not isinstance(data, tuple | list):
        return data  # type: ignore[return-value]
    if depth >= limits.NESTING:
        raise ValueError("too deep")
    pairs = data if isinstance(data, tuple) else (("", item) for item in data)
    return _Container(isinstance(data, tuple), [(name, _tree(item, depth + 1)) for name, item in pairs])


def _parse(text: str) -> _Container | None:
    if len(text) > limits.DECODED_PAYLOAD_BYTES or text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        tree = _tree(
            json.loads(text, object_pairs_hook=tuple, parse_int=_Literal, parse_float=_Literal, parse_constant=_Literal)
        )
    except (ValueError, RecursionError):
        return None
    return tree if isinstance(tree, _Container) else None


def is_visible(char: str) -> bool:
    """Spaces of every width count. Control, direction and zero-width characters do not."""
    return char.isprintable() or unicodedata.category(char) == "Zs"


def is_text(payload: bytes) -> bool:
    """Whether it is UTF-8, or else mostly ASCII, as is text in Latin-1 or text that was cut inside a character."""
    try:
        payload.decode()
    except UnicodeDecodeError:
        sample = payload[:_SAMPLED_BYTES]
        return not _BINARY.search(sample) and 2 * len(_RAW_BYTE.findall(decode_exactly(sample))) <= len(sample)
    return True


def _without_the_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    has_count = most >= _SHORTEST_WITH_A_COUNT
    kept = most - (len(f"…[{len(text):,} more characters]…") if has_count else 1)
    mark = f"…[{len(text) - kept:,} more characters]…" if has_count else "…"
    return text[: kept - kept // 2] + mark + text[len(text) - kept // 2 :]


class _Writer:
    def __init__(self, has_raw_bytes: bool, indented: bool, caps: tuple[int, int, int] = _CAPS[0]) -> None:
        self._has_raw_bytes, self._indented = has_raw_bytes, indented
        self._characters, self._elements, self._members = caps

    def escaped(self, text: str, keep: str = "") -> str:
        if text.isprintable():
            return text
        return "".join(char if is_visible(char) or char in keep else self._escape(char) for char in text)

    def _escape(self, char: str) -> str:
        if self._has_raw_bytes and _RAW_BYTE.match(char):
            return f"\\x{ord(char) - 0xDC00:02x}"
        return json.dumps(char)[1:-1] if char != "\x7f" else "\\u007f"

    def quoted(self, text: str) -> str:
        return self.escaped(json.dumps(text, ensure_ascii=False))

    def pieces(self, value: _Value, depth: int = 0, in_a_list: bool = False) -> Iterator[str]:
        if isinstance(value, _Container):
            yield from self._container(value, depth, self._indented and not (in_a_list and value.is_small))
        elif isinstance(value, str):
            short = _without_the_middle(value, self._characters)
            yield short if isinstance(value, _Literal) else self.quoted(short)
        else:
            yield json.dumps(value)

    def _container(self, container: _Container, depth: int, indented: bool) -> Iterator[str]:
        inner, outer = ("\n" + "  " * (depth + 1), "\n" + "  " * depth) if indented else ("", "")
        comma = "," + (inner or " ")
        yield "{" if container.is_object else "["
        following = 0
        for index in container.kept(self._members if container.is_object else self._elements):
            yield comma if following else inner
            if index > following:
                yield f"…[{index - following:,} more]{comma}"
            name, value = container.members[index]
            if container.is_object:
                yield self.quoted(_without_the_middle(name, max(self._characters, 60))) + ": "
            yield from self.pieces(value, depth + 1, not container.is_object)
            following = index + 1
        yield (outer if following else "") + ("}" if container.is_object else "]")


def _joined(pieces: Iterator[str], most: int) -> str | None:
    """None as soon as it gets longer than `most`."""
    taken, length = [], 0
    for piece in pieces:
        taken.append(piece)
        if (length := length + len(piece)) > most:
            return None
    return "".join(taken)


def render(payload: bytes | None, most: int, indented: bool = False) -> Rendered:
    """In about `most` characters. On one line, text is in quotes; `indented` gives JSON and text their own lines."""
    if payload is None:
        return Rendered("null", False)
    if not is_text(payload):
        return Rendered(as_hex(payload, most), 2 * len(payload) + 2 > most)
    text = decode_exactly(payload)
    has_raw_bytes = _RAW_BYTE.search(text) is not None
    if (tree := _parse(text)) is None:
        writer, short = _Writer(has_raw_bytes, indented), _without_the_middle(text, most if indented else most - 2)
        return Rendered(
            writer.escaped(short, keep="\n\t") if indented and text else writer.quoted(short), short != text
        )
    for caps in _CAPS:
        if (fitting := _joined(_Writer(has_raw_bytes, indented, caps).pieces(tree), most)) is not None:
            return Rendered(fitting, caps != _CAPS[0])
    shortest = "".join(_Writer(has_raw_bytes, indented, _CAPS[-1]).pieces(tree))
    return Rendered(_without_the_middle(shortest, most), True)


def as_hex(payload: bytes, most: int) -> str:
    digits = f"0x{payload[:most].hex()}"
    return (digits if len(digits) <= most else f"{digits[: most - 1]}…") + f" ({len(payload)} bytes)"


def with_hex_as_text(words: str) -> str:
    """Shows each `as_hex` in a variant's description as text, if it is text.

    The descriptions themselves keep the hex, because users' `--allow variant:` rules quote them.
    """

    def as_text(match: re.Match[str]) -> str:
        payload = bytes.fromhex(match[1])
        return _Writer(True, False).quoted(decode_exactly(payload) + match[2]) if is_text(payload) else match[0]

    return _HEX.sub(as_text, words)
