"""Shows payloads to people: decoded where they are JSON or text, with terminal control characters escaped."""

import base64
import html
import json
import re
from collections.abc import Iterator
from typing import Any

from kreplay.model import limits, payload_text
from kreplay.model.text import well_formed

Path = tuple[str | int, ...]
NOT_JSON: Any = object()


def printable(text: str, keep: str = "") -> str:
    """Text with its control and direction characters spelled out, apart from those in `keep`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def markdown_code(text: str) -> str:
    """Escapes Markdown and wraps the text in <code>, where GitHub and GitLab create no links or mentions."""
    escaped = re.sub(
        r"[|`*_\[\]\\~$]", lambda match: f"&#{ord(match[0])};", html.escape(printable(shorten(text, 200)), False)
    )
    return f"<code>{escaped}</code>" if text else ""


class Number(float):
    """A JSON number that `show` gives as it was written: 19.90, and not 19.9."""

    def __init__(self, text: str) -> None:
        self.text = text


def parse_json(payload: bytes | None, parse_float: type[float] | None = None) -> Any:
    """The payload's object or array, or NOT_JSON."""
    if not payload or len(payload) > limits.DECODED_PAYLOAD_BYTES or payload.lstrip()[:1] not in (b"{", b"["):
        return NOT_JSON
    try:
        data = json.loads(payload.decode(), parse_float=parse_float)
    except (ValueError, RecursionError):
        return NOT_JSON
    return NOT_JSON if depth(data) > limits.NESTING else data


def depth(data: Any) -> int:
    level, count = [data], 0
    while level := [it for it in level if isinstance(it, dict | list)]:
        level = [child for it in level for child in (it.values() if isinstance(it, dict) else it)]
        count += 1
    return count


def leaves(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each scalar and each empty container in the data, with the keys and indexes that lead to it."""
    children = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    empty = True
    for key, child in children:
        empty = False
        yield from leaves(child, (*path, key))
    if empty:
        yield path, data


def path_text(path: Path) -> str:
    """Such as `items[0].price`."""
    return well_formed("".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in path).removeprefix("."))


def show(value: Any, most: int = 200) -> str:
    """A payload or a field's value on one line."""
    if isinstance(value, bytes):
        return payload_text.render(value, most).text
    if isinstance(value, Number):
        return shorten(value.text, most)
    return shorten(printable(json.dumps(value, ensure_ascii=False, default=_as_json_string)[: most + 1]), most)


def _as_json_string(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


def for_json(payload: bytes) -> dict[str, Any]:
    """A payload in a report: its exact bytes, and a readable form where it has one."""
    described: dict[str, Any] = {"base64": base64.b64encode(payload).decode()}
    data = parse_json(payload)
    try:
        if data is not NOT_JSON and json.dumps(data, allow_nan=False):
            return described | {"json": data}
    except ValueError:
        pass
    try:
        return described | {"text": payload.decode()}
    except UnicodeDecodeError:
        return described
