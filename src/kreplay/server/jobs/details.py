"""Builds a result's `details`, which Studio and `diff --html` show: the differing steps, variants and patch."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kreplay.diff import patch
from kreplay.diff.report import Diff
from kreplay.diff.trial import Outcome
from kreplay.formats.display import Display
from kreplay.model import describe, failures, limits, payloads
from kreplay.model.comparison import ABSENT, Difference, differences_in_step
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.records import Failure, Message, Output, is_effect
from kreplay.model.rules import Rules
from kreplay.model.trace import Played
from kreplay.replay.execution import Execution

_MAX_STEPS, _MAX_PER_STEP, _MAX_FIELDS, _MAX_VARIANTS = 20, 10, 40, 1_000
_MAX_INPUTS, _PAYLOAD_CHARS, _TRACEBACK_CHARS = 3, 600, 8_000


def of_execution(execution: Execution, folder: Path | None = None) -> dict[str, Any]:
    """The details of one replay, which compare the recording with the build. `folder` has its Avro schemas."""
    fixture, judgement = execution.judgement.fixture, execution.judgement
    prologue: Any = [record for record in fixture.prologue if is_effect(record)]
    recorded = [Played(prologue), *(Played(step.effects, failures=[*step.failures]) for step in fixture.steps)]
    if fixture.failure.kind not in failures.NOT_THE_BUILDS:
        recorded[fixture.header.failing_step + 1].failures.append(fixture.failure)
    steps = _differing(
        fixture, Display(fixture, folder), recorded, judgement.trace.played, judgement.outputs.rules, execution
    )
    return {"sides": ["the recording", execution.build], **steps, "variants": []}


def of_diff(report: Diff, folder: Path | None = None) -> dict[str, Any]:
    """The details of a diff, which compare the old build with the new one."""
    display = Display(report.fixture, folder)
    old, new = (side.judgement.trace.played for side in (report.old, report.new))
    return {
        "sides": [report.old.build, report.new.build],
        **_differing(report.fixture, display, old, new, report.rules, report.new),
        "variants": [_variant(variant) for variant in report.outcomes[:_MAX_VARIANTS]],
        **_failing(report, display),
        "patch": report.sources and patch.as_json(report.sources, report.arcs),
    }


def _failing(report: Diff, display: Display) -> dict[str, Any]:
    """Each variant that rejects the fix. Most share a traceback, so a variant has an index into `tracebacks`."""
    rows: list[dict[str, Any]] = []
    tracebacks: dict[str, int] = {}
    recorded = {_content(message) for step in report.fixture.steps for message in step.messages}
    for find in report.finds:
        for outcome in find.outcomes:
            row = _variant(outcome) | {"find": find.name}
            if outcome.seen is not None and len(rows) < limits.SHOWN_FAILING_VARIANTS:
                row["input"] = _lines(display, _inputs(outcome.variant.fixture, outcome.seen.step, recorded))
                traceback = outcome.seen.failure.traceback[-_TRACEBACK_CHARS:]
                row["traceback"] = tracebacks.setdefault(traceback, len(tracebacks))
            rows.append(row)
    smallest = {find.name: _lines(display, find.messages[-_MAX_PER_STEP:]) for find in report.finds}
    return {"failing": rows, "tracebacks": list(tracebacks), "smallest_inputs": smallest}


def _content(message: Message) -> object:
    return message.topic, message.key, message.value, message.headers


def _inputs(variant: Fixture, failing_step: int, recorded: set[object]) -> list[Message]:
    """The last messages that the variant changed or added, up to and with the one on which it fails."""
    steps = variant.steps[: failing_step + 1]
    changed = [message for step in steps for message in step.messages if _content(message) not in recorded]
    failing = steps[-1].messages if steps else ()
    return list(dict.fromkeys([*changed, *(failing if len(failing) == 1 or not changed else ())]))[-_MAX_INPUTS:]


def _lines(display: Display, messages: Sequence[Message]) -> list[str]:
    return [describe.message_line(display.readable(message), _PAYLOAD_CHARS) for message in messages]


def _differing(
    fixture: Fixture, display: Display, old: Sequence[Played], new: Sequence[Played], rules: Rules, execution: Execution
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
    return {"steps": [_step(fixture, display, *step) for step in shown], "differing_steps": len(found)}


def _step(
    fixture: Fixture, display: Display, index: int, differences: list[Difference], old: Played, new: Played
) -> dict[str, Any]:
    messages = fixture.steps[index].messages if 0 <= index < len(fixture.steps) else ()
    return {
        "seq": fixture.seq_of(index),
        "place": describe.failure_place(fixture, index),
        "messages": _lines(display, messages[:_MAX_PER_STEP]),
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
    data = payloads.parse_json(only.value, payloads.Number)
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
        "change": with_hex_as_text(variant.change),
        "finding": finding,
        "outcome": outcome,
    }
