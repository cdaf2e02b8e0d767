"""Replay only: what the real `produce` checks before it takes a message."""

from __future__ import annotations

import operator
from typing import Any

Headers = list[tuple[str, bytes | None]]

_RECORD_OVERHEAD_BYTES = 36  # what librdkafka adds before it compares with message.max.bytes


def topic_name(topic: object) -> str:
    if not isinstance(topic, str):
        raise TypeError(f"argument 1 must be str, not {'None' if topic is None else type(topic).__name__}")
    if b"\0" in topic.encode():
        raise ValueError("embedded null character")
    return topic


def as_bytes(value: object, position: int) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytearray | memoryview):
        raise TypeError(f"argument {position} must be read-only bytes-like object, not {type(value).__name__}")
    raise TypeError(f"a bytes-like object is required, not {type(value).__name__!r}")


def integer(value: Any, bits: int) -> int:
    number = operator.index(value)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise OverflowError("int too big to convert" if bits == 64 else "signed integer is greater than maximum")
    return number


def headers(given: object) -> Headers:
    if given is None:
        return []
    if not isinstance(given, dict | list):
        raise TypeError(f"expected headers to be dict or list of (key, value) tuples, not {type(given).__name__}")
    checked = []
    for pair in given.items() if isinstance(given, dict) else given:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError("Headers are expected to be a list of (key, value) tuples")
        name, value = pair
        if value is not None and not isinstance(value, str | bytes):
            raise TypeError(f"expected header value to be None, binary, or unicode string, not {type(value).__name__}")
        checked.append((name if isinstance(name, str) else str(name), as_bytes(value, 0)))
    return checked


def size(key: bytes | None, value: bytes | None, pairs: Headers) -> int:
    total = _RECORD_OVERHEAD_BYTES + len(key or b"") + len(value or b"")
    for name, content in pairs:
        for length in (len(name.encode()), len(content or b"")):
            total += length + max(1, ((2 * length).bit_length() + 6) // 7)
    return total


def batch_entry(entry: object, index: int) -> None:
    if not isinstance(entry, dict):
        raise TypeError(f"Message at index {index} must be a dict")
    for name in ("value", "key"):
        if not isinstance(entry.get(name), bytes | str | None):
            raise TypeError(f"Message {name} at index {index} must be bytes or str")
    if entry.get("timestamp") is not None:
        raise NotImplementedError("Message timestamps are not currently supported in batch mode")
