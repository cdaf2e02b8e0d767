"""numpy's arrays, scalars and random generators as data. Imported only once such a value is met.

An array is its layout and its items. Items are ordinary values, which can be read and redacted, except in a large
array of numbers, where they are raw bytes. Raw bytes are never used for a dtype that holds Python objects.
"""

from __future__ import annotations

import json
from ast import literal_eval
from importlib import import_module
from typing import Any

from . import leaves
from .leaves import Layout, Raw
from .shapes import class_name

numpy = import_module("numpy")

LISTED_NUMBERS_MOST = 4_096
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def holds_only_numbers(dtype: Any) -> bool:
    """Dates and durations count as numbers; text and objects do not."""
    if dtype.names is not None:
        return all(holds_only_numbers(dtype[name].base) for name in dtype.names)
    return dtype.kind in "biufcmM"


def dtype_text(dtype: Any) -> str:
    """As in a `.npy` file's header. "T" is numpy 2's text of any length, which that format lacks."""
    return repr("T" if dtype.kind == "T" else dtype.descr if dtype.names else dtype.str)


def dtype_from(text: str) -> Any:
    return numpy.lib.format.descr_to_dtype(literal_eval(text))


def bytes_of(array: Any) -> Any:
    """An array of numbers as a flat array of bytes, row by row. It is a copy only if the array is stored otherwise."""
    return numpy.ascontiguousarray(array).reshape(-1).view(numpy.uint8)


def _array_parts(array: Any) -> list[object]:
    dtype = array.dtype
    layout = Layout([dtype_text(dtype), list(array.shape)])
    is_short = dtype.kind in "biuf" and dtype.itemsize <= 8 and array.size <= LISTED_NUMBERS_MOST
    if holds_only_numbers(dtype) and not is_short:
        return [layout, Raw(memoryview(bytes_of(array)))]
    return [layout, array.reshape(-1).tolist()]


def _scalar_parts(scalar: object) -> list[object]:
    """With the item in a tuple: a snapshot would take a list for an object of the service's, to restore in place."""
    layout, items = _array_parts(numpy.asarray(scalar))
    return [layout, tuple(items) if isinstance(items, list) else items]


def _array_from(parts: list[Any]) -> Any:
    (text, shape), items = parts
    dtype = dtype_from(text)
    if isinstance(items, bytes):
        if not holds_only_numbers(dtype):
            raise ValueError("raw bytes for a dtype that does not hold numbers")
        return numpy.frombuffer(items, dtype).reshape(shape).copy()
    if dtype.kind != "O":
        return numpy.array(list(items), dtype).reshape(shape)
    array = numpy.empty(len(items), dtype)
    for index, item in enumerate(items):  # one by one, or numpy would take a list among them for a further axis
        array[index] = item
    return array.reshape(shape)


def generator_state(generator: Any) -> str:
    is_legacy = isinstance(generator, numpy.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    return json.dumps(state, default=lambda array: array.tolist())


def set_generator_state(generator: Any, state: str) -> None:
    if isinstance(generator, numpy.random.RandomState):
        generator.set_state(json.loads(state))
    else:
        generator.bit_generator.state = json.loads(state)


def _register_generator(name: str, module: str) -> None:
    def from_state(state: str) -> object:
        algorithm = json.loads(state)["bit_generator"]
        if algorithm not in _BIT_GENERATORS:
            raise ValueError("an unknown bit generator")
        generator = getattr(numpy.random, name)(getattr(numpy.random, algorithm)(0))
        set_generator_state(generator, state)
        return generator

    classes = f"numpy.random.{module}:{name} numpy.random:{name}"
    leaves.register(f"numpy.{name}", classes, lambda it: Layout(generator_state(it)), from_state, mutable=True)


leaves.register("numpy.array", "numpy:ndarray", _array_parts, _array_from, mutable=True)
leaves.register(
    "numpy.scalar",
    " ".join(class_name(cls) for cls in set(numpy.sctypeDict.values()) - {numpy.object_}),
    _scalar_parts,
    lambda parts: _array_from(parts)[()],
)
leaves.register(
    "numpy.dtype",
    " ".join({class_name(type(numpy.dtype(code))) for code in numpy.typecodes["All"]}),
    lambda dtype: Layout(dtype_text(dtype)),
    dtype_from,
)
_register_generator("Generator", "_generator")
_register_generator("RandomState", "mtrand")
