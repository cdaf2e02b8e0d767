"""Finds the arithmetic that holds within every message of a topic, such as `total = net + tax`.

A variant that changes one term and not the result is a message that no producer sends. A service may rightly break
on it, so the search corrects the result, and an uncorrected variant counts as malformed.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kreplay.diff.anomalies import as_number
from kreplay.diff.documents import Document, Slot, general
from kreplay.diff.kinds import number_like

_FIELDS = 12
_TERMS = 4
_DISTINCT_RESULTS = 4  # with fewer, a relation may hold by chance
_EXAMINED = 50
_DECIMALS = 9


@dataclass(frozen=True)
class Relation:
    result: Slot
    terms: tuple[Slot, ...]  # a slot in a list stands for that field of each element
    is_a_product: bool = False

    def expected(self, document: Document) -> float | None:
        """None if a term is not a number."""
        values = [as_number(value) for slot, value in document.slots.items() if general(slot) in self.terms]
        numbers = [number for number in values if number is not None and math.isfinite(number)]
        if len(numbers) < max(len(values), len(self.terms)):
            return None
        return math.prod(numbers) if self.is_a_product else sum(numbers)

    def is_broken(self, document: Document) -> bool:
        result, expected = as_number(document.get(self.result)), self.expected(document)
        return result is not None and expected is not None and not math.isclose(result, expected, abs_tol=1e-9)


def relations_in(healthy: Sequence[Document], incident: Sequence[Document]) -> list[Relation]:
    """Only those that the incident keeps too: if it breaks one, that may be the very cause."""
    documents = [*incident, *healthy[-_EXAMINED:]]
    found = []
    for relation in _candidates(healthy[-_DISTINCT_RESULTS:]):
        if any(relation.is_broken(document) for document in documents):
            continue
        results = {relation.expected(it) for it in documents if as_number(it.get(relation.result)) is not None}
        if len(results - {None}) >= _DISTINCT_RESULTS:
            found.append(relation)
    return found


def _candidates(documents: Sequence[Document]) -> Iterator[Relation]:
    slots = (slot for it in documents for slot, value in it.slots.items() if as_number(value) is not None)
    numeric = list(dict.fromkeys(general(slot) for slot in slots if slot[0] == "value"))[:_FIELDS]
    for result in (slot for slot in numeric if 0 not in slot):
        others = [slot for slot in numeric if slot != result]
        yield from (Relation(result, (slot,)) for slot in others if 0 in slot)
        for count in range(2, _TERMS + 1):
            yield from (Relation(result, terms) for terms in itertools.combinations(others, count))
        yield from (Relation(result, terms, is_a_product=True) for terms in itertools.combinations(others, 2))


def corrected(document: Document, relations: Sequence[Relation]) -> Document:
    """With the result of each broken relation set to what its terms give."""
    for relation in relations:
        if relation.is_broken(document) and (expected := relation.expected(document)) is not None:
            result = number_like(document.get(relation.result), round(expected, _DECIMALS))
            document = document.changed((relation.result, result)) or document
    return document
