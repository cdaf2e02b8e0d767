"""Keeps the steps of a long window compressed, from their decoding until the fixture's file is written.

Decoded, a small message with its output is a dozen Python objects, and takes several times the memory.
"""

import itertools
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast, overload

import msgspec
import zstandard

from kreplay.model.fixture import Step
from kreplay.model.records import Opener, Read, Record
from kreplay.storage.journal.steps import OpenStep, StepAssembler

_CLASSES: tuple[Any, ...] = typing.get_args(Record)
_KINDS = {cls: kind for kind, cls in enumerate(_CLASSES)}


class _Block(NamedTuple):
    """A record does not name its class, so each class has a list of its own."""

    lengths: list[int]  # of each step, in records
    kinds: bytes  # of each record: the place of its class in `_CLASSES`
    by_class: list[msgspec.Raw]


class PackedStep(msgspec.Struct, gc=False):
    """Stands for an `OpenStep` that can get no more records."""

    position: int
    message_count: int
    has_gap: bool
    block: bytes
    index: int  # in the block


def pack(steps: list[OpenStep], assembler: StepAssembler) -> list[OpenStep | PackedStep]:
    """The same steps. Those that the assembler may still add to stay as they are."""
    block = _block_of(steps)
    return [
        step if assembler.is_open(step) else PackedStep(step.position, step.message_count, step.has_gap, block, index)
        for index, step in enumerate(steps)
    ]


def _block_of(steps: Sequence[OpenStep | Step]) -> bytes:
    records = [record for step in steps for record in (step.opener, *step.records)]
    kinds = bytes(map(_KINDS.__getitem__, map(type, records)))
    by_class: list[list[Record]] = [[] for _ in _CLASSES]
    for kind, record in zip(kinds, records, strict=True):
        by_class[kind].append(record)
    lengths = [1 + len(step.records) for step in steps]
    compressed = zstandard.compress(msgspec.msgpack.encode((lengths, kinds, by_class)), 1)
    return memoryview(compressed).tobytes()  # zstandard's result keeps the memory of the worst case


def _unpack(data: bytes) -> list[Step]:
    block = msgspec.msgpack.decode(zstandard.decompress(data), type=_Block)
    by_class = [*map(_records_of, _CLASSES, block.by_class)]
    records = map(next, map(by_class.__getitem__, block.kinds))
    return [Step(cast(Opener, next(records)), tuple(itertools.islice(records, size - 1))) for size in block.lengths]


def _records_of(cls: Any, data: msgspec.Raw) -> Iterator[Record]:
    if cls is Read:  # msgspec has no type for a value that is either bytes or text
        return (Read(**fields) for fields in msgspec.msgpack.decode(data))
    return iter(msgspec.msgpack.decode(data, type=list[cls]))


class PackedSteps(Sequence[Step]):
    """It has one block unpacked at a time, so it is quick only for going through the steps in order."""

    def __init__(self, steps: Sequence[OpenStep | PackedStep | Step]) -> None:
        self._steps = [step.closed() if isinstance(step, OpenStep) else step for step in steps]
        self._unpacked: tuple[bytes, list[Step]] = b"", []

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[Step]:
        return map(self._whole, self._steps)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Step, ...]: ...
    def __getitem__(self, index: int | slice) -> Step | tuple[Step, ...]:
        return (
            tuple(map(self._whole, self._steps[index])) if isinstance(index, slice) else self._whole(self._steps[index])
        )

    def changed(self, change: Callable[[Step], Step]) -> "PackedSteps":
        """`change` of each step, in order, packed in the same blocks."""
        result: list[PackedStep | Step] = []
        for block, group in itertools.groupby(self._steps, lambda it: isinstance(it, PackedStep) and it.block):
            before = list(group)
            after = [change(self._whole(step)) for step in before]
            if block:
                places, block = enumerate(cast("list[PackedStep]", before)), _block_of(after)
                result += (msgspec.structs.replace(step, block=block, index=index) for index, step in places)
            else:
                result += after
        return PackedSteps(result)

    def _whole(self, step: PackedStep | Step) -> Step:
        if isinstance(step, Step):
            return step
        if self._unpacked[0] is not step.block:
            self._unpacked = step.block, _unpack(step.block)
        return self._unpacked[1][step.index]


def map_steps(change: Callable[[Step], Step], steps: Sequence[Step]) -> tuple[Step, ...]:
    """Steps that were packed stay so."""
    if isinstance(steps, PackedSteps):
        return cast("tuple[Step, ...]", steps.changed(change))
    return tuple(map(change, steps))
