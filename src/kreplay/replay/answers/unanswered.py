"""Finds the call for whose answer a replay is incomplete, and the recorded call that is most like it."""

import json
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from kreplay.model.comparison import FieldDifference, destination, differing_fields
from kreplay.model.fixture import PROLOGUE
from kreplay.model.records import Call
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Judgement
from kreplay.tap.core.supplied import missing_answer

_COMPARED_CALLS = 200
_COMPARED_WORDS = 400
_SAME_STEP_BONUS = 0.1
_LEAST_SIMILARITY = 0.4
_WORDS_OF_CONTEXT = 3


@dataclass(frozen=True)
class Unanswered:
    step: int
    asked: Call
    nearest: Call | None
    nearest_step: int

    def fields(self) -> list[FieldDifference]:
        """How the call differs from the nearest. A long statement is cut down to the parts that differ."""
        if self.nearest is None:
            return []
        fields = list(differing_fields(self.nearest, self.asked, Rules()))
        old, new = sql_of(self.nearest), sql_of(self.asked)
        if old and new and old != new:
            return [*_differing_words(old, new), *(it for it in fields if not it.field.endswith("sql"))]
        return fields

    def as_json(self) -> dict[str, Any]:
        def shown(call: Call) -> dict[str, Any]:
            return {"call": destination(call), "request": json.loads(call.request_json)}

        fields = [{"field": it.field, "expected": it.expected, "actual": it.actual} for it in self.fields()]
        return shown(self.asked) | {"nearest": self.nearest and shown(self.nearest), "fields": fields}


def sql_of(call: Call) -> str:
    """Empty if the call is no SQL statement."""
    request = json.loads(call.request_json)
    return str(request.get("sql", "")) if isinstance(request, dict) else ""


def unanswered_call(judgement: Judgement) -> Unanswered | None:
    trace, fixture = judgement.trace, judgement.fixture
    if judgement.verdict.word != "incomplete":
        return None
    step, last = trace.last_step, trace.played[-1]
    made = [call for call in (*last.calls, *last.effects) if isinstance(call, Call)]
    needed = trace.incomplete or ""
    found = [it for it in made if needed.startswith(missing_answer(it.seam, it.operation, it.request_json))]
    if not found and judgement.doubted is not None:
        step, found = judgement.doubted.step, [judgement.doubted.asked]
    if not found or not _is_json(found[-1].request_json):
        return None
    asked = found[-1]
    by_step = enumerate([fixture.prologue, *(it.records for it in fixture.steps)], PROLOGUE)
    recorded = [
        (index, call)
        for index, records in by_step
        for call in records
        if isinstance(call, Call)
        if call.seam == asked.seam
    ]
    recorded.sort(key=lambda pair: abs(pair[0] - step))
    scored = [
        (_similarity(asked, call) + (_SAME_STEP_BONUS if index == step else 0), index, call)
        for index, call in recorded[:_COMPARED_CALLS]
        if _is_json(call.request_json)
    ]
    score, index, nearest = max(scored, key=lambda entry: entry[0], default=(0, step, None))
    return Unanswered(step, asked, nearest if score >= _LEAST_SIMILARITY else None, index)


def _is_json(text: str) -> bool:
    """Neither a fixture nor a replayed build is trusted."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _similarity(one: Call, other: Call) -> float:
    """From 0 to 1; half of it for another operation."""
    first, second = (re.findall(r"\w+", call.request_json)[:_COMPARED_WORDS] for call in (one, other))
    ratio = SequenceMatcher(None, first, second, autojunk=False).ratio()
    return ratio if one.operation == other.operation else ratio / 2


def _differing_words(old: str, new: str) -> list[FieldDifference]:
    before, after = old.split(" ")[:_COMPARED_WORDS], new.split(" ")[:_COMPARED_WORDS]

    def excerpt(words: list[str], start: int, end: int) -> str:
        return ("… " if start else "") + " ".join(words[start:end]) + (" …" if end < len(words) else "")

    groups = SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(_WORDS_OF_CONTEXT)
    return [
        FieldDifference("sql", excerpt(before, group[0][1], group[-1][2]), excerpt(after, group[0][3], group[-1][4]))
        for group in groups
    ]
