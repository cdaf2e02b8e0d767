"""Nodes for arrays, frames and the like, which are too large to copy into the baseline.

Such a node holds only checksums. When they differ from the baseline's, the snapshot gets the data:

- An array is restored in place, so that views of it stay valid. Its dtype and shape are part of the node's class
  name, so an array that has another shape is a new node. A large array of numbers stores only its changed blocks.
- A view of an array of numbers stores no data, only a reference to that array.
- A random generator is restored in place too.
- Anything else has its checksum in the node's class name. So a changed frame is a new node, and replaces the old one
  wherever the state refers to it.
"""

from __future__ import annotations

from importlib import import_module
from marshal import dumps
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ..build import OwnCode
from ..records import Data
from ..values.encoding import Encoder
from ..values.leaves import Raw
from ..values.shapes import class_name

if TYPE_CHECKING:
    from ..values.decoding import Decoder

PREFIX = "bulk:"
VIEW = PREFIX + "view "
_BLOCKS, _ARRAY, _GENERATOR, _WHOLE = (PREFIX + kind + " " for kind in ("blocks", "array", "generator", "whole"))
_BLOCK_BYTES = 64 << 10
_BYTES_PER_ENTRY = 256  # checksumming this much takes about as long as walking one entry of a dict


class _Checksummer(Encoder):
    def raw(self, value: Raw, depth: int) -> Data:
        return crc32(value.data)


def _numpy_types() -> Any:
    return import_module("..values.numpy_types", __package__)


def _checksum(value: object, code: OwnCode) -> int:
    return crc32(dumps(_Checksummer(code).encode(value), 2))


def entries_of(value: Any) -> int:
    """What reading the value costs, in the entries by which a walk is limited."""
    if class_name(type(value)) != "numpy:ndarray":
        return 16 * len(getattr(value, "columns", ())) + int(getattr(value, "size", 0)) // 4 + 16
    if _is_view(value):
        return 1
    return int(value.nbytes // _BYTES_PER_ENTRY if _numpy_types().holds_only_numbers(value.dtype) else value.size // 4)


def _is_view(array: Any) -> bool:
    base = array.base
    return type(base) is type(array) and base.flags.forc and _numpy_types().holds_only_numbers(base.dtype)


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def name_of(value: Any, code: OwnCode) -> str:
    """The class name of the value's node."""
    import json  # not at start-up, which most services get through without it

    name = class_name(type(value))
    if name.startswith("numpy.random"):
        return _GENERATOR + name
    if name != "numpy:ndarray":
        return f"{_WHOLE}{name} {_checksum(value, code)}"
    types = _numpy_types()
    layout = [types.dtype_text(value.dtype), value.shape]
    if _is_view(value):
        position = [_address(value) - _address(value.base), value.strides]
        return VIEW + json.dumps([*layout, *position, name_of(value.base, code)])
    is_large = value.size > types.LISTED_NUMBERS_MOST and types.holds_only_numbers(value.dtype)
    return (_BLOCKS if is_large else _ARRAY) + json.dumps([*layout, "F" if value.flags.fnc else "C"])


def checksums_of(name: str, value: Any, code: OwnCode) -> list[int]:
    if name.startswith(_BLOCKS):
        return [crc32(block) for block in _blocks(_numpy_types().bytes_of(value))]
    return [_checksum(value, code)] if name.startswith((_ARRAY, _GENERATOR)) else []


def _blocks(flat: Any) -> list[Any]:
    return [flat[start : start + _BLOCK_BYTES] for start in range(0, len(flat), _BLOCK_BYTES)]


def data_of(name: str, value: Any, earlier: list[int] | None, encoder: Encoder) -> dict[str, Data]:
    """What a snapshot stores for a new or changed node. `earlier` are the baseline's checksums."""
    if name.startswith(VIEW):
        return {}
    if name.startswith(_WHOLE):  # stored without the checksum, which could give a redacted value away
        return {"class": name.rpartition(" ")[0], "values": [encoder.encode(value)]}
    if not name.startswith(_BLOCKS):
        return {"values": [encoder.encode(value)]}
    flat = _numpy_types().bytes_of(value)
    changed = [
        [number, encoder.encode(Raw(memoryview(block)))]
        for number, block in enumerate(_blocks(flat))
        if (block.any() if earlier is None else crc32(block) != earlier[number])  # a new array starts as zeros
    ]
    return {"values": [[{"$layout": number}, data] for number, data in changed], "checksum": crc32(flat)}


def create(change: dict[str, Any], decoder: Decoder) -> object:
    """A new value. An array is still empty, until `restore` fills it."""
    import json

    name = change["class"]
    if name.startswith((_WHOLE, _GENERATOR)):
        return decoder.decode(change["values"][0])
    types = _numpy_types()
    text, shape, *rest = json.loads(name.partition(" ")[2])
    dtype = types.dtype_from(text)
    if not name.startswith(VIEW):
        return types.numpy.zeros(shape, dtype, order=rest[0])
    base, (offset, strides, _) = decoder.decode(change["attributes"]["base"]), rest
    if not (types.holds_only_numbers(dtype) and types.holds_only_numbers(base.dtype)):
        raise TypeError("a view must be of numbers")
    return types.numpy.ndarray(shape, dtype, base.reshape(-1, order="A").view("u1"), offset, strides)


def restore(target: Any, live_name: str, change: dict[str, Any], decoder: Decoder) -> None:
    """Change a value in place. `live_name` is the class name of its node in the replayed build."""
    name = change["class"]
    if name.startswith((VIEW, _WHOLE)):
        return
    if live_name != name:
        raise TypeError("its type, shape or dtype is not the recorded one")
    types = _numpy_types()
    if name.startswith(_GENERATOR):
        types.set_generator_state(target, types.generator_state(decoder.decode(change["values"][0])))
    elif name.startswith(_ARRAY):
        target[...] = decoder.decode(change["values"][0])
    elif types.holds_only_numbers(target.dtype):
        flat = types.bytes_of(target)
        blocks = _blocks(flat)
        for number, data in decoder.decode(change["values"]):
            blocks[number][:] = types.numpy.frombuffer(data, "u1")
        target[...] = flat.view(target.dtype).reshape(target.shape)
        if crc32(flat) != change["checksum"]:
            raise ValueError("the part that the service had not changed is different here")
