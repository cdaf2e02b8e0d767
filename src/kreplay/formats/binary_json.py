"""MessagePack and CBOR. They hold what JSON holds, and a little more, which is turned into plain data here.

A key that is a number or bytes becomes a string. An extension, a tag or a simple value becomes an object with one key:
`{"$ext5": b"..."}`, `{"$timestamp": nanoseconds}`, `{"$tag1": 1700000000}`, `{"$simple": "23"}`. No tag is interpreted,
so decoding never compiles a pattern or follows a reference.
"""

import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cbor2
import msgpack

from kreplay.formats.base import Decoded, Headers, as_bytes, as_text
from kreplay.model import limits

MESSAGE_PACK, CBOR = "MessagePack", "CBOR"
WRAPPER_KEY = re.compile(r"\$(?:tag(\d+)|ext(\d+)|timestamp|simple)")
_UNDEFINED = "23"
_CBOR_MAGIC = b"\xd9\xd9\xf7"


class _Converter:
    """Between what a library decodes and plain data. It remembers the type of each key of one payload."""

    def __init__(self) -> None:
        self._key_types: dict[str, type] = {}

    def plain(self, value: Any) -> Any:
        match value:
            case msgpack.ExtType():
                return {f"$ext{value.code}": value.data}
            case msgpack.Timestamp():
                return {"$timestamp": value.to_unix_nano()}
            case cbor2.CBORTag():
                return {f"$tag{value.tag}": self.plain(value.value)}
            case cbor2.CBORSimpleValue():
                return {"$simple": str(value.value)}
            case dict():
                return {self._name(key): self.plain(item) for key, item in value.items()}
            case list():
                return [self.plain(item) for item in value]
            case None | int() | float() | str() | bytes():
                return value
        if value is cbor2.undefined:
            return {"$simple": _UNDEFINED}
        raise ValueError(f"a {type(value).__name__} is not plain data")

    def _name(self, key: Any) -> str:
        name = str(as_text(key))
        if type(key) not in (str, bytes, int) or self._key_types.setdefault(name, type(key)) is not type(key):
            raise ValueError("a key has no name of its own")
        if WRAPPER_KEY.fullmatch(name):
            raise ValueError("a key would be taken for a tag")
        return name

    def native(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.native(item) for item in data]
        if not isinstance(data, dict):
            return data
        if len(data) != 1 or not (wrapper := WRAPPER_KEY.fullmatch(next(iter(data)))):
            return {self._key(name): self.native(item) for name, item in data.items()}
        value = data[wrapper[0]]
        if wrapper[1]:
            return cbor2.CBORTag(int(wrapper[1]), self.native(value))
        if wrapper[2]:
            return msgpack.ExtType(int(wrapper[2]), value)
        if wrapper[0] == "$timestamp":
            return msgpack.Timestamp.from_unix_nano(value)
        return cbor2.undefined if value == _UNDEFINED else cbor2.CBORSimpleValue(int(value))

    def _key(self, name: str) -> str | bytes | int:
        """A name that the payload lacked, such as a pseudonym, gets the type that keys like it have there."""
        types = self._key_types
        if name not in types and int in types.values() and re.fullmatch(r"-?[0-9]+", name):
            return int(name)
        kind = types.get(name) or (bytes if bytes in types.values() and str not in types.values() else str)
        return int(name) if kind is int else as_bytes(name) if kind is bytes else name


def _decoded(name: str, payload: bytes, value: Any, writers: Sequence[Callable[[Any], bytes]]) -> Decoded:
    """It is written with the first of the writers that gives the payload's own bytes, or else with the very first."""
    converter = _Converter()
    data = converter.plain(value)

    def reproduces(write: Callable[[Any], bytes]) -> bool:
        try:
            return write(value) == payload
        except OverflowError:  # a double that no single float holds
            return False

    writer = next(filter(reproduces, writers), writers[0])
    return Decoded(name, data, lambda changed: writer(converter.native(changed)))


class MessagePack:
    """Only a map or an array counts, since nearly any short run of bytes is a valid single value."""

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        is_a_container = 0x80 <= payload[0] <= 0x9F or 0xDC <= payload[0] <= 0xDF
        # Small arrays of small numbers are valid in both formats.
        says_cbor = any(b"cbor" in (value or b"") for name, value in headers.items() if "type" in name.lower())
        if not is_a_container or says_cbor:
            return None
        value = msgpack.unpackb(payload, strict_map_key=False)
        return _decoded(MESSAGE_PACK, payload, value, [msgpack.packb, partial(msgpack.packb, use_single_float=True)])


class _UninterpretedTags(dict[int, Any]):
    def __missing__(self, tag: int) -> Callable[..., cbor2.CBORTag]:
        return lambda value, *_: cbor2.CBORTag(tag, value)


class Cbor:
    """Only a map, an array or CBOR's own magic number counts."""

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        if not (0x80 <= payload[0] <= 0xBF or payload.startswith(_CBOR_MAGIC)):
            return None
        stream = io.BytesIO(payload)
        value = cbor2.CBORDecoder(stream, semantic_decoders=_UninterpretedTags(), max_depth=limits.NESTING).decode()
        if stream.read(1):
            return None
        styles: list[dict[str, Any]] = [{}, {"canonical": True}, {"indefinite_containers": True}]
        return _decoded(CBOR, payload, value, [partial(cbor2.dumps, **style) for style in styles])
