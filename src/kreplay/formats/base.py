"""The interface of a payload format. This module is public: add to it, and change nothing.

A plug-in is an entry point in the group `kreplay.formats` that is called with no arguments and returns a `Format`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from kreplay.model.payloads import Path
from kreplay.model.text import decode_exactly, encode_exactly

Headers = Mapping[str, bytes | None]
SCHEMA_HEADER = "__value_schema_id"


@dataclass(frozen=True)
class Decoded:
    format: str
    data: Any  # dicts, lists, strings, numbers, booleans, bytes and None
    encode: Callable[[Any], bytes]  # raises any Exception for data that the format cannot hold
    choices: Callable[[Path], Sequence[Any]] = lambda path: ()  # what a schema lists for a field, such as symbols
    # With a schema: made-up values for a field, and the fields where it allows more than `data` has.
    examples: Callable[[Path], Sequence[Any]] = lambda path: ()
    open_paths: Callable[[], Iterable[Path]] = tuple
    problem: str = ""  # for a payload that fits no format: why


class Format(Protocol):
    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        """None unless the payload is of this format. It may raise instead of returning None."""


def as_text(value: Any) -> Any:
    """Bytes as a string that gives them back exactly; bytes that are not UTF-8 become lone surrogates."""
    return decode_exactly(value) if isinstance(value, bytes) else value


def as_bytes(text: str) -> bytes:
    return encode_exactly(text)


@dataclass(frozen=True)
class Framing:
    """How Confluent's serializers name the schema: in a prefix of the payload, or in a header."""

    schema: int | str
    prefix: bytes
    body: bytes

    @classmethod
    def of(cls, payload: bytes, headers: Headers) -> "Framing | None":
        in_header = headers.get(SCHEMA_HEADER)
        label = in_header or payload
        size = {b"\0": 5, b"\1": 17}.get(label[:1], 0)
        if not size or len(label) < size:
            return None
        digits = label[1:size].hex()
        guid = "-".join(digits[start:end] for start, end in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
        skipped = 0 if in_header else size
        return cls(int(digits, 16) if size == 5 else guid, payload[:skipped], payload[skipped:])
