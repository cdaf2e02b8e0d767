"""Builds a result's `details`, which Studio and `diff --html` show: the steps that differ, and every variant."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from kreplay.diff.report import Diff
from kreplay.diff.trial import Outcome
from kreplay.model import describe, failures, payloads
from kreplay.model.comparison import ABSENT, Difference, differences_in_step
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.records import Failure, Output, is_effect
from kreplay.model.rules import Rules
from kreplay.model.trace import Played
from kreplay.replay.execution import Execution

_MAX_STEPS, _MAX_PER_STEP, _MAX_FIELDS, _MAX_VARIANTS = 20, 10, 40, 1_000


def of_execution(execution: Execution) -> dict[str, Any]:
    """The details of one replay, which compare the recording with the build."""
    fixture, judgement = execution.judgement.fixture, execution.judgement
    prologue: Any = [record for record in fixture.prologue if is_effect(record)]
    recorded = [Played(prologue), *(Played(step.effects, failures=[*step.failures]) for step in fixture.steps)]
    if fixture.failure.kind not in failures.NOT_THE_BUILDS:
        recorded[fixture.header.failing_step + 1].failures.append(fixture.failure)
    steps = _differing(fixture, recorded, judgement.trace.played, judgement.outputs.rules, execution)
    return {"sides": ["the recording", execution.build], **steps, "variants": []}


def of_diff(report: Diff) -> dict[str, Any]:
    """The details of a diff, which compare the old build with the new one."""
    old, new = (side.judgement.trace.played for side in (report.old, report.new))
    return {
        "sides": [report.old.build, report.new.build],
        **_differing(report.fixture, old, new, report.rules, report.new),
        "variants": [_variant(variant) for variant in report.outcomes[:_MAX_VARIANTS]],
    }


def _differing(
    fixture: Fixture, old: Sequence[Played], new: Sequence[Played], rules: Rules, execution: Execution
) -> dict[str, Any]:
    found = []
    for index, (one, other) in enumerate(zip(old, new, strict=False), PROLOGUE):
        if execution.pipelined:  # an output may belong to an earlier step, so reuse the verdict's comparison
            differences = [
                difference for difference in execution.judgement.outputs.differences if difference.step == index
            ]
        else:
            differences = differences_in_step(index, one.effects, other.effects, rules)
        if differences or one.failures or other.failures:
            found.append((index, differences, one, other))
    shown = found if len(found) <= _MAX_STEPS else [*found[: _MAX_STEPS - 1], found[-1]]
    return {"steps": [_step(fixture, *step) for step in shown], "differing_steps": len(found)}


def _step(fixture: Fixture, index: int, differences: list[Difference], old: Played, new: Played) -> dict[str, Any]:
    messages = fixture.steps[index].messages if 0 <= index < len(fixture.steps) else ()
    return {
        "seq": fixture.seq_of(index),
        "place": describe.failure_place(fixture, index),
        "messages": [describe.message_line(message, 400) for message in messages[:_MAX_PER_STEP]],
        "failures": [_summary(failures.worst(side.failures)) for side in (old, new)],
        "outputs": [
            {"destination": difference.destination, "fields": list(itertools.islice(_fields(difference), _MAX_FIELDS))}
            for difference in differences[:_MAX_PER_STEP]
        ],
    }


def _summary(failure: Failure | None) -> str | None:
    if failure is None:
        return None
    where = f" ({failure.frame.file}:{failure.frame.line})" if failure.frame else ""
    return payloads.shorten(failures.summary(failure), 300) + where


def _fields(difference: Difference) -> Iterator[dict[str, str]]:
    """The fields that differ. For an output that only one side produced, that is all of its fields."""
    sides = [side for side in (difference.expected, difference.actual) if side is not None]
    only = sides[0] if len(sides) == 1 else None
    if not isinstance(only, Output):
        yield from ({"field": field.field, "old": field.expected, "new": field.actual} for field in difference.fields)
        return
    parts: list[tuple[str, str]] = [("key", payloads.show(only.key))]
    parts += [(f"header {header.name}", payloads.show(header.value)) for header in only.headers or ()]
    data = payloads.parse_json(only.value)
    for path, leaf in payloads.leaves(only.value if data is payloads.NOT_JSON else data):
        parts.append((payloads.path_text(("value", *path)), payloads.show(leaf)))
    for name, value in parts:
        yield {"field": name, "old": ABSENT, "new": ABSENT, "new" if only is difference.actual else "old": value}


def _variant(tried: Outcome) -> dict[str, Any]:
    outcome = _summary(tried.seen.failure if tried.seen else None)
    if outcome is None and tried.difference is not None:
        field = tried.difference.fields[0]
        outcome = f"{tried.difference.destination} {field.field}: {field.expected} → {field.actual}"
    variant, finding = tried.variant, tried.finding.name.lower()
    return {
        "number": variant.number,
        "family": variant.origin.family,
        "change": variant.change,
        "finding": finding,
        "outcome": outcome,
    }
