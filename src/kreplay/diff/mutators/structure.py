"""Mutators that change the shape of a value: nulls inside it, lists of one sort of element, added fields, depth."""

import itertools
from collections.abc import Iterator
from typing import Any

from kreplay.diff.documents import MISSING, Slot, general, name_of, replaced, walk, words_for
from kreplay.diff.mutators.candidate import KIND, MOVE, Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage
from kreplay.formats.avro_unions import BRANCH_FIELD
from kreplay.model import payloads

_INNER_FIELDS = 40
# Past a fix's own bound on depth; past Python's recursion limit at three frames a level, and at one; far past both.
_DEPTHS = (3, 12, 120, 400, 900, 5_000)


def _fullest(message: EditableMessage, slot: Slot) -> Any:
    """The largest object or list that a healthy message has in the slot, or that the schema gives; else None."""
    known = [*message.column(slot).distinct, *message.document.examples(slot)]
    return max((value for value in known if isinstance(value, dict | list)), key=len, default=None)


def _inner_paths(value: Any) -> list[Slot]:
    paths = (path for path, _ in walk(value) if path and all(part == 0 for part in path if isinstance(part, int)))
    return list(itertools.islice(paths, _INNER_FIELDS))


def deeper_null(message: EditableMessage) -> Stream:
    """Where an object or a list is null, missing or empty, it is there, and one thing inside it is null or missing."""

    def of(slot: Slot) -> Stream:
        usual = _fullest(message, slot)
        for path in _inner_paths(usual):
            inner = (*slot, *path)
            for nothing in (None, MISSING):
                words = f"{name_of(slot)} is there, but {name_of(inner)} is {words_for(nothing)}"
                edit = slot, replaced(usual, path, nothing)
                yield from message.change(words, edit, family=MOVE)
        if usual:
            yield from message.set(slot, [] if isinstance(usual, list) else {}, family=KIND)

    slots = [anomaly.slot for anomaly in message.anomalies if anomaly.trait in ("null", "missing", "empty")]
    return interleave(of(slot) for slot in slots if slot[0] == "value")


def _filtered_values(message: EditableMessage, slot: Slot, value: Any) -> list[Any]:
    """Values that a filter may test for: each status or flag, no value, zero, a negative number."""
    column = message.column(slot)
    values = [*(column.distinct if column.is_categorical else ()), *message.document.choices(slot)]
    if isinstance(value, bool):
        values += [False, True]
    elif isinstance(value, int | float):
        values += [type(value)(0), type(value)(-1)]
    elif isinstance(value, str):
        values += ["", " "]
    return list({repr(other): other for other in (*values, None)}.values())


def empty_after_a_filter(message: EditableMessage) -> Stream:
    """A list is not empty, but all its elements have the same status, flag or null, so a filter may leave none."""

    def of(slot: Slot, elements: list[Any], path: Slot, value: Any) -> Stream:
        inner = (*slot, 0, *path)
        for other in _filtered_values(message, inner, value):
            try:
                alike = [replaced(element, path, other) for element in elements]
            except (TypeError, LookupError):  # the elements differ in shape
                alike = [replaced(elements[0], path, other)]
            what = f'has "{payloads.path_text(path)}"' if path else "is"
            words = f"every element of {name_of(slot)} {what} {words_for(other)}"
            yield from message.change(words, (slot, alike), family=KIND)

    def streams() -> Iterator[Stream]:
        for slot in dict.fromkeys([*(anomaly.slot for anomaly in message.anomalies), ("value",), *message.fields]):
            elements = message.document.get(slot) or _fullest(message, slot)
            if slot[0] == "value" and isinstance(elements, list) and elements:
                for path, value in itertools.islice(payloads.leaves(elements[0]), _INNER_FIELDS):
                    yield of(slot, elements, path, value)

    return interleave(streams())


def _type_of(value: Any) -> object:
    """What tells the branches of a union apart, and a filled field from an empty one."""
    fields = (set(value), value.get(BRANCH_FIELD)) if isinstance(value, dict) else None
    return type(value), bool(value), fields


def optional_fields(message: EditableMessage) -> Stream:
    """A field that is null, empty or absent is filled from the schema, or as in another message of the window.

    A union also takes each of its other branches.
    """
    document = message.document

    def from_the_schema(slot: Slot) -> Stream:
        # Where the window has real values of a type, a made-up one is less plausible than those and adds nothing.
        known = [_type_of(value) for value in (document.get(slot), *message.column(slot).distinct)]
        for value in document.examples(slot):
            if _type_of(value) not in known:
                yield from message.set(slot, value)

    def from_the_window(slot: Slot) -> Stream:
        for value in message.column(slot).samples()[-2:]:
            yield from message.set(slot, value)

    parents = {general(slot): slot for slot in reversed([("value",), *message.fields])}
    absent = [
        (*parents[slot[:-1]], slot[-1])
        for slot in message.healthy.slots
        if slot[:-1] in parents and isinstance(slot[-1], str)
    ]
    streams = [from_the_schema(slot) for slot in document.open_slots()]
    streams += [from_the_window(slot) for slot in absent if document.get(slot) is MISSING]
    return interleave(streams)


def _repeating_parts(message: EditableMessage) -> Iterator[tuple[Slot, Slot]]:
    """For each tree in the value: the slot of its root, and the path from a node to its child."""
    found: set[Slot] = set()
    for slot in sorted([("value",), *message.fields], key=len):
        node = message.document.get(slot)
        for path in _inner_paths(node) if isinstance(node, dict) else ():
            child = message.document.get((*slot, *path))
            has_a_child = isinstance(child, dict) and path[0] in child
            if len(path) <= 3 and path not in found and (has_a_child or (child == [] and len(path) == 1)):
                found.add(path)
                yield slot, path if has_a_child else (*path, 0)
                break


def _with_child(node: Any, path: Slot, child: Any) -> Any:
    """A list on the path keeps only the child, so that the result grows in depth and not in width."""
    if not path:
        return child
    if isinstance(path[0], int):
        return [_with_child(node[0] if node else None, path[1:], child)]
    return {**node, path[0]: _with_child(node[path[0]], path[1:], child)}


def depth(message: EditableMessage) -> Stream:
    """A tree has more levels, and each object or list is wrapped in more objects or lists."""

    def nested(slot: Slot, node: Any, path: Slot, words: str) -> Stream:
        for levels in _DEPTHS:
            value = message.document.get(slot)
            for _ in range(levels):
                value = _with_child(node, path, value)
            yield from message.change(f"{name_of(slot)} {words.format(levels)}", (slot, value), family=KIND)

    def streams() -> Iterator[Stream]:
        for slot, path in _repeating_parts(message):
            yield nested(slot, message.document.get(slot), path, "has {:,} more levels")
        for slot in message.fields:
            value = message.document.get(slot)
            if len(slot) <= 3 and isinstance(value, dict | list):
                name = next(iter(value), "inner") if isinstance(value, dict) else "inner"
                in_objects = nested(slot, {name: None}, (name,), "is inside {:,} objects")
                in_lists = nested(slot, [], (0,), "is inside {:,} lists")
                yield from (in_objects, in_lists) if isinstance(value, dict) else (in_lists, in_objects)

    return interleave(streams())
