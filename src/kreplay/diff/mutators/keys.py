"""Mutators for services that keep state by key: a key that is new or known, and another message about the same key."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kreplay.diff import editing
from kreplay.diff.documents import KEY, PARTITION, TOPIC, Document, Edit, Slot, name_of, words_for
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators.candidate import HISTORY, Candidate, Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage
from kreplay.diff.mutators.names import lookalikes
from kreplay.model.fixture import Step

_IDENTIFIERS = 6
_LONGEST_IDENTIFIER = 80
_NAME_ENDINGS = ("id", "key", "no", "number", "ref")


def _copies_of_the_key(document: Document) -> list[Slot]:
    """The key, and the fields that repeat it. A producer would change them together."""
    key = document.get(KEY)
    if not key:
        return []
    fields = (slot for slot, value in document.slots.items() if slot[0] == "value" and type(value) in (str, int))
    return [KEY, *(slot for slot in fields if str(document.get(slot)) == key)]


def _renamed(document: Document, slot: Slot, name: Any) -> Iterator[Edit]:
    copies = _copies_of_the_key(document)
    for target in copies if slot in copies else [slot]:
        needs_a_number = type(document.get(target)) is int and str(name).isdecimal()
        yield target, int(name) if needs_a_number else name


def _is_surely_an_identifier(slot: Slot) -> bool:
    return str(slot[-1]).lower().endswith(_NAME_ENDINGS)


def _identifiers(message: EditableMessage) -> list[Slot]:
    """Slots that may name an entity: the key, single words, and whole numbers whose field is named like an id."""

    def may_be_one(slot: Slot) -> bool:
        value = message.document.get(slot)
        if type(value) is int:
            return _is_surely_an_identifier(slot)
        return isinstance(value, str) and 0 < len(value) <= _LONGEST_IDENTIFIER and " " not in value

    copies = _copies_of_the_key(message.document)
    slots = [slot for slot in (KEY, *message.leaves) if slot not in copies[1:] and may_be_one(slot)]
    return sorted(slots, key=lambda slot: not _is_surely_an_identifier(slot))[:_IDENTIFIERS]


def first_or_known_key(message: EditableMessage, state_json: str) -> Stream:
    """Each identifier is one that neither the window nor the snapshot has, or one that an earlier message has."""

    def of(slot: Slot) -> Stream:
        value, column = message.document.get(slot), message.column(slot)
        seen = [other for other in column.values if type(other) is type(value)]

        def rename(other: Any, which: str) -> Stream:
            words = f"{name_of(slot)} {words_for(value)} → {words_for(other)}, which {which} earlier message has"
            return message.change(words, *_renamed(message.document, slot, other))

        unused = (other for other in lookalikes(value) if other not in seen and f'"{other}"' not in state_json)
        if (new := next(unused, None)) is not None:
            yield from rename(new, "no")
        commonest = [other for other, _ in Counter(seen).most_common(2)]
        for known in dict.fromkeys([*seen[-1:], *commonest, *seen[:1]]):
            yield from rename(known, "an")

    return interleave(map(of, _identifiers(message)))


def same_key_again(message: EditableMessage, steps: Steps, examples: Sequence[tuple[Document, Step]]) -> Stream:
    """A healthy message about the same entity comes after this one, or just before it.

    A fix that lets a bad value into its state fails only when the key's next message reads that value.
    `examples` has one healthy message of each sort, with its step.
    """
    at, document = message.at, message.document
    if at is None:
        return

    def of(example: Document, source: Step, slot: Slot) -> Stream:
        if slot != KEY and type(example.get(slot)) is not type(document.get(slot)):
            return
        edits = list(_renamed(example, slot, document.get(slot)))
        if example.get(TOPIC) == document.get(TOPIC):
            edits.append((PARTITION, document.get(PARTITION)))
        if (added := example.changed(*edits)) is None:
            return
        title = f"a message like {example.get(TOPIC)}[{example.get(PARTITION)}]@{example.message.offset}"
        for index, when in ((max(at.step, message.failing_step) + 1, "after"), (at.step, "just before")):
            yield Candidate(
                HISTORY,
                f"{title} with {name_of(slot)} {words_for(document.get(slot))} comes {when} the {message.title}",
                editing.inserting(steps, index, source, added.message),
                message.failing_step + 1 if index <= message.failing_step else message.failing_step,
                changed=Position(index, 0),
            )

    yield from interleave(of(example, source, slot) for slot in _identifiers(message) for example, source in examples)
