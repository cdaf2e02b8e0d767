"""Which other fields the incident's cause could as well have been in."""

import re
from typing import Any

from kreplay.diff.anomalies import Column, marks, plain_traits, template_of
from kreplay.diff.cause import CauseField
from kreplay.diff.documents import KEY, Document, Slot, general
from kreplay.diff.plausibility import Assessment, Plausibility
from kreplay.diff.similarity import type_of

NO_VALUE = {"null", "missing"}
_IDENTIFIER_NAME = re.compile(r"(?:^|[_-])(?:id|uuid|key|ref|sku)$|[a-z](?:Id|ID)$")
_FREE_TEXT_TRAITS = ("long", "characters", "not UTF-8", "symbol")


def in_another_field(
    causes: list[CauseField],
    document: Document,
    slot: Slot,
    column: Column,
    otherwise: Plausibility,
    assessment: Assessment,
) -> Plausibility:
    """Of a wrong value in a field that is not the cause's."""
    value = document.get(slot)
    traits = plain_traits(value) | set(column.unusual_traits(value))
    if "negative" in column.unusual_traits(value) and not any("negative" in plain_traits(it.value) for it in causes):
        return Plausibility.MALFORMED
    for cause in (it for it in causes if it.trait in traits or (it.trait in NO_VALUE and traits & NO_VALUE)):
        if not (_is_sibling(cause, slot, column) and _has_the_fault(cause, value)):
            # A zero can empty a sum or a range from any field, but a null or an overlong text is the field's own fault.
            return otherwise if cause.trait in ("zero", "empty", "extra") else Plausibility.MALFORMED
        assessment.moves_the_cause = True
        is_nullable = value is None and None in document.choices(slot)
        # A converter that writes a list of one element as that element, or the reverse, does so for every list.
        is_rewrapped = (
            cause.trait == "type" and type(value) is type(cause.value) and list in (type(value), type(column.usual))
        )
        is_not_ascii = cause.trait in ("characters", "symbol") and not (
            str(cause.value).isascii() or str(value).isascii()
        )
        assessment.move_is_to_be_expected |= (
            is_nullable or is_rewrapped or is_not_ascii or is_as_optional(cause, slot, column)
        )
        return Plausibility.RELATED
    return otherwise


def _is_an_identifier(slot: Slot) -> bool:
    return slot == KEY or bool(_IDENTIFIER_NAME.search(str(slot[-1])))


def _stands_beside(cause: CauseField, slot: Slot, column: Column) -> bool:
    """Whether a field is a part of the cause's, has its name, or is of its sort and in the same object."""
    own, other = general(cause.slot), general(slot)
    if other[: len(own)] == own or other[-1] == own[-1] or is_as_optional(cause, slot, column):
        return True
    is_of_its_sort = not isinstance(column.usual, dict) or not column.usual.keys().isdisjoint(cause.column.usual)
    return other[:-1] == own[:-1] and is_of_its_sort


def _has_the_fault(cause: CauseField, value: Any) -> bool:
    """Whether a value with the cause's trait is wrong in the cause's own way, and not merely as unusual."""
    if cause.trait == "type":
        return type_of(value) == type_of(cause.value)
    if not isinstance(cause.value, str) or template_of(value) == template_of(cause.value):
        return True
    if cause.trait == "characters":
        usual = set().union(*(marks(it) for it in cause.column.distinct if isinstance(it, str)))
        return bool((marks(cause.value) - usual - {"a", "A"}) & marks(str(value)))
    return cause.trait not in ("shape", "symbol")


def _is_sibling(cause: CauseField, slot: Slot, column: Column) -> bool:
    """Whether whatever put the cause into its field could as well have put it into this one."""
    if slot[0] != cause.slot[0] or general(cause.slot)[: len(slot)] == general(slot):
        return False  # a header is no sibling of a field, nor is an object of what it holds
    if slot[0] == "header":
        return True
    if type_of(column.usual) != type_of(cause.column.usual):
        return False
    if _is_an_identifier(slot) and not _is_an_identifier(cause.slot):
        return False
    if cause.trait in NO_VALUE and not _stands_beside(cause, slot, column):
        return False
    if cause.trait == "symbol" and isinstance(cause.value, str) and cause.column.holds_codes:
        return any(map(column.has, cause.column.distinct))  # a new currency is no new country
    return not (cause.trait in _FREE_TEXT_TRAITS and column.holds_codes and not cause.column.holds_codes)


def is_as_optional(cause: CauseField, slot: Slot, column: Column) -> bool:
    """Whether a producer that leaves out the cause's field may leave out this one: another header, or another part of
    the same nested object."""
    is_a_part = len(slot) > 2 and isinstance(column.usual, dict)
    return cause.trait == "missing" and slot[:-1] == cause.slot[:-1] and (slot[0] == "header" or is_a_part)
