"""Text payloads: how text is told from binary data, one line of columns, and the payload that has no fields."""

import csv
import re
from typing import Any

from kreplay.formats.base import Decoded, Headers, as_bytes, as_text

COLUMNS = "text"
OPAQUE = "bytes"
_DELIMITERS = ("\t", "|", ";", ",", " ")
_MOST_COLUMNS = 64
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_NOT_A_FIRST_BYTE = re.compile(rb"[\x80-\xbf]")  # of UTF-8; a MessagePack or CBOR map begins with one
_QUOTED_CELL = re.compile(r'(?<![^\t|;, ])"(?:[^"]|"")*"(?![^\t|;, ])')


def has_control_bytes(data: bytes) -> bool:
    """Whether it holds a byte that no text has, in UTF-8 or in an older encoding."""
    return _CONTROL_BYTE.search(data) is not None


def looks_structured(data: bytes) -> bool:
    """Whether it may have fields: it begins like JSON or XML, or it is binary."""
    return (
        data.lstrip()[:1] in (b"{", b"[", b"<") or has_control_bytes(data) or _NOT_A_FIRST_BYTE.match(data) is not None
    )


def is_one_line(data: bytes) -> bool:
    """Whether it is one line of printable UTF-8, with or without tabs and a line ending."""
    return bool(as_text(data).rstrip("\r\n").replace("\t", "").isprintable())


def _cells(line: str, delimiter: str) -> tuple[list[str], list[bool]]:
    """The line's cells, and whether each was in quotes. Quotes that are not those of CSV are ordinary characters."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:
        cells = next(csv.reader([line], delimiter=delimiter, quoting=csv.QUOTE_NONE))
        return cells, [False] * len(cells)
    quoted, position = [], 0
    for cell in cells:
        quoted.append(line.startswith('"', position))
        position += len(_in_quotes(cell) if quoted[-1] else cell) + 1
    return cells, quoted


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


class Delimited:
    """One line of columns, as in CSV or a log. If each column is `name=value`, those are the names of the fields."""

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        if not is_one_line(payload) or looks_structured(payload):
            return None
        line = payload.decode().rstrip("\r\n")
        ending = payload.decode()[len(line) :]
        outside_quotes = _QUOTED_CELL.sub("", line)
        delimiter = next((mark for mark in _DELIMITERS if mark in outside_quotes), None)
        if delimiter is None or not line.strip():
            return None
        cells, quoted = _cells(line, delimiter)
        if len(cells) > _MOST_COLUMNS:
            return None
        pairs = [re.fullmatch(r"(\w+)=(.*)", cell) for cell in cells]
        data = {pair[1]: pair[2] for pair in pairs if pair}
        has_names = len(data) == len(cells)
        if not has_names:
            data = {f"column {number}": cell for number, cell in enumerate(cells, 1)}
        in_quotes = {name for name, is_quoted in zip(data, quoted, strict=True) if is_quoted}

        def cell_for(name: str, value: Any) -> str:
            cell = "" if value is None else str(as_text(value))
            cell = f"{name}={cell}" if has_names else cell
            # Only a producer that was seen to quote is trusted to quote a cell that needs it.
            needs_quotes = bool(in_quotes) and any(char in cell for char in f'{delimiter}"\r\n')
            return _in_quotes(cell) if name in in_quotes or needs_quotes else cell

        def encode(changed: dict[str, Any]) -> bytes:
            return as_bytes(delimiter.join(cell_for(name, value) for name, value in changed.items()) + ending)

        return Decoded(COLUMNS, data, encode)


def opaque(payload: bytes, problem: str) -> Decoded:
    """A payload that could not be decoded: all of it is one value."""
    return Decoded(OPAQUE, as_text(payload), lambda data: as_bytes(str(as_text(data))), problem=problem)
