"""A scorecard is a set of named figures, such as failures and outputs by topic, for one replay or the recording."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from kreplay.model import failures, payloads
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Call, Failure, Output
from kreplay.model.trace import Trace

Better = Literal["lower", "higher", "steady"]
PRIMARY, LATEST = "primary", "latest"
Decode = Callable[[Output], Any]

_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "count": len,
    "sum": math.fsum,
    "mean": statistics.fmean,
    "min": min,
    "max": max,
}
_OWN_METRIC = re.compile(r"([\w.-]{1,60})\s*=\s*(\w+)\s*\(\s*([^:()]+?)\s*:\s*([^()]+?)\s*\)\s*(\w*)")
_LARGEST = 1e100  # so that no sum overflows
_NO_DEPENDENCIES = ("kafka", "environment", "file")


class OwnMetric(Struct, frozen=True):
    """A figure that the user defines over one field of the outputs, such as `total=sum(payments:amount)`."""

    name: str
    aggregate: str
    topic: str
    field: str
    better: Better

    @classmethod
    def parse(cls, text: str) -> "OwnMetric":
        found = _OWN_METRIC.fullmatch(text.strip())
        better: Any = found and (found[5].lower() or "steady")
        if not found or found[2].lower() not in _AGGREGATES or better not in ("lower", "higher", "steady"):
            hint = "Write NAME=sum(TOPIC:FIELD), or count, mean, min or max; then lower or higher, if one is better."
            raise UsageError(f"{text[:80]!r} is not a metric", hint)
        field = found[4].removeprefix("$.").replace("[", ".").replace("]", "")
        return cls(found[1], found[2].lower(), found[3], field, better)

    def measure(self, outputs: Iterable[Output], decode: Decode) -> float | None:
        """None when there is no number to add up or choose from."""
        values = [
            value
            for output in outputs
            if fnmatchcase(output.topic, self.topic)
            for path, value in payloads.leaves(decode(output))
            if value is not None and fnmatchcase(".".join(map(str, path)), self.field)
        ]
        if self.aggregate != "count":
            values = [it for it in values if isinstance(it, int | float) and abs(it) < _LARGEST]
        return _AGGREGATES[self.aggregate](values) if values or self.aggregate == "count" else None


class Scorecard(Struct, frozen=True):
    fixture: str
    replay_id: str | None  # None for the recording's
    name: str | None
    build: str | None
    time: str
    basis: str  # two scorecards can be compared when this is the same
    figures: dict[str, float]
    format: int = 1


def of_recording(fixture: Fixture, own: Sequence[OwnMetric], decode: Decode) -> dict[str, float]:
    """The tap does not time steps, so there is no step time."""
    seen = [failures.worst(step.failures) for step in fixture.steps]
    if fixture.failure.kind not in failures.NOT_THE_BUILDS:
        seen.append(fixture.failure)
    return _count(fixture, [it for step in fixture.steps for it in step.records], seen, own, decode)


def of_trace(fixture: Fixture, trace: Trace, own: Sequence[OwnMetric], decode: Decode) -> dict[str, float]:
    steps = trace.played[1:]
    records = [it for step in steps for it in (*step.effects, *step.calls)]
    figures = _count(fixture, records, [failures.worst(it.failures) for it in trace.played], own, decode)
    if times := [step.cpu_seconds for step in steps if step.cpu_seconds > 0]:
        figures["step_ms"] = round(1000 * statistics.median(times), 3)
    return figures


def _count(
    fixture: Fixture, records: Sequence[object], seen: list[Failure | None], own: Sequence[OwnMetric], decode: Decode
) -> dict[str, float]:
    """Start-up is left out: a recording's prologue also holds answers from later in its life."""
    outputs = [it for it in records if isinstance(it, Output) and it.error_json is None]
    dead = [it for it in outputs if any(fnmatchcase(it.topic, glob) for glob in fixture.process.dead_letter)]
    figures: dict[str, float] = {"failures": sum(it is not None for it in seen), "dead_letters": len(dead)}
    figures |= Counter(f"outputs:{it.topic}" for it in outputs)
    figures |= Counter(f"calls:{it.seam}" for it in records if isinstance(it, Call) and _is_dependency(it))
    measured = {f"own:{metric.name}": metric.measure(outputs, decode) for metric in own}
    return figures | {name: value for name, value in measured.items() if value is not None}


def _is_dependency(call: Call) -> bool:
    return call.seam not in _NO_DEPENDENCIES and not call.lasting
