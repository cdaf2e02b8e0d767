"""JSON of any depth. The `json` module reads and writes it, apart from the levels that would exhaust its stack."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kreplay.formats.base import Decoded, Framing, Headers, as_bytes, as_text
from kreplay.model import limits, payloads
from kreplay.model.text import well_formed

_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]')
_ESCAPED_LIKE_A_RAW_BYTE = re.compile(r"(?<!\\u[dD][89abAB]..)\\u[dD][cC][89a-fA-F]")
_LENIENT: dict[str, Any] = {"parse_int": str, "strict": False}
_LENIENT_DECODER = json.JSONDecoder(**_LENIENT)  # making one takes longer than reading a small payload


@dataclass(frozen=True)
class DeepJson:
    """An object or array below `JSON_NESTING` levels. It stays text, so that no other code has to go that deep."""

    text: str
    levels: int

    def __repr__(self) -> str:
        return f"<{self.levels:,} more levels, {len(self.text):,} characters>"


def parse(text: str, **options: Any) -> Any:
    """Like `json.loads`, with a DeepJson for each part that is too deep. Raises ValueError."""
    with contextlib.suppress(RecursionError):
        data = json.loads(text, **options)
        if text.count("[") + text.count("{") <= limits.JSON_NESTING or payloads.depth(data) <= limits.JSON_NESTING:
            return data
    return _parse_in_pieces(text, options)


def _parse_in_pieces(text: str, options: dict[str, Any]) -> Any:
    """Cuts the text at every `JSON_NESTING` levels, and parses each piece with a marker for each piece inside it."""
    marker = hashlib.sha256(as_bytes(text)).hexdigest()
    deep: dict[str, DeepJson] = {}
    pieces: list[list[str]] = [[]]
    depth = deepest = start = copied = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            if depth > 0 and depth % limits.JSON_NESTING == 0:
                pieces[-1].append(text[copied : token.start()])
                pieces.append([])
                copied = token.start()
                if len(pieces) == 2:
                    start, deepest = copied, 0
            depth += 1
            deepest = max(deepest, depth)
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth < 0:
                raise ValueError("a bracket closes nothing")
            if depth > 0 and depth % limits.JSON_NESTING == 0:
                json.loads("".join([*pieces.pop(), text[copied : token.end()]]), **options)
                copied, name = token.end(), f"{marker}{len(deep)}"
                pieces[-1].append(f'["{name}"]')
                if len(pieces) == 1:
                    deep[name] = DeepJson(text[start:copied], deepest - depth)
    if depth:
        raise ValueError("a bracket is never closed")
    return _with_deep_parts(json.loads("".join([*pieces[0], text[copied:]]), **options), deep)


def _with_deep_parts(data: Any, deep: dict[str, DeepJson]) -> Any:
    if isinstance(data, dict):
        return {key: _with_deep_parts(value, deep) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    if len(data) == 1 and isinstance(data[0], str) and data[0] in deep:
        return deep[data[0]]
    return [_with_deep_parts(item, deep) for item in data]


def is_json(text: str) -> bool:
    """Lenient: it also takes a byte order mark, control characters in strings, and integers of any length."""
    text = text.removeprefix("\ufeff")
    try:
        try:
            _LENIENT_DECODER.decode(text)
        except RecursionError:
            _parse_in_pieces(text, _LENIENT)
    except ValueError:
        return False
    return True


def _bytes_as_text(value: object) -> Any:
    if not isinstance(value, bytes):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return as_text(value)


def _write(data: Any, separators: tuple[str, str]) -> str:
    try:
        return json.dumps(data, ensure_ascii=False, separators=separators, default=_bytes_as_text)
    except (RecursionError, TypeError):  # it is deep, or holds a DeepJson
        return "".join(_pieces(data, separators))


def _pieces(data: Any, separators: tuple[str, str]) -> Iterator[str]:
    """The text of the data, made without recursion. The stack holds values to write, and finished text as DeepJson."""
    comma, colon = separators
    stack = [data]
    while stack:
        value = stack.pop()
        if isinstance(value, DeepJson):
            yield value.text
        elif isinstance(value, dict | list):
            is_object = isinstance(value, dict)
            labels = [json.dumps(key, ensure_ascii=False) + colon if is_object else "" for key in value]
            children = list(value.values()) if isinstance(value, dict) else value
            yield "{" if is_object else "["
            stack.append(DeepJson("}" if is_object else "]", 0))
            for index in reversed(range(len(children))):
                stack += [children[index], DeepJson((comma if index else "") + labels[index], 0)]
        else:
            yield json.dumps(value, ensure_ascii=False, default=_bytes_as_text)


class Json:
    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        framing = Framing.of(payload, headers)
        prefix, text = (framing.prefix, as_text(framing.body)) if framing else (b"", as_text(payload))
        data = parse(text)
        separators = (", ", ": ") if '": ' in text else (",", ":")
        # In decoded data, \udc80 to \udcff stand for bytes that are not UTF-8, and are written as those bytes. That is
        # wrong if the payload spelled one as an escape. Any other half of a surrogate pair can only be an escape.
        escapes_all = _ESCAPED_LIKE_A_RAW_BYTE.search(text) is not None

        def encode(changed: Any) -> bytes:
            written = _write(changed, separators)
            return prefix + as_bytes(well_formed(written) if escapes_all else written)

        return Decoded("JSON", data, encode)
