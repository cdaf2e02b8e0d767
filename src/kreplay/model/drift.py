"""Compares a scorecard with a baseline, figure by figure, and grades each change by the thresholds in POLICY."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from kreplay.model.scorecards import Better, OwnMetric, Scorecard

Change = Literal["improved", "regressed", "unchanged", "new", "removed"]
Severity = Literal["none", "low", "medium", "high"]
Mark = Literal["explained", "improved", "regressed", "inconclusive", "unrelated"]
SEVERITIES: tuple[Severity, ...] = ("none", "low", "medium", "high")


class Threshold(Struct, frozen=True):
    """`tolerance`, `medium` and `high` are shares of the baseline's figure; `floor` is in the figure's own unit."""

    better: Better
    tolerance: float = 0.0
    floor: float = 0.0
    medium: float = 0.05
    high: float = 0.25


POLICY: dict[str, Threshold] = {
    "failures": Threshold("lower", medium=0, high=0),
    "dead_letters": Threshold("lower", medium=0, high=0),
    "outputs": Threshold("steady"),
    "calls": Threshold("steady"),
    "step_ms": Threshold("lower", tolerance=0.5, floor=1.0, medium=1.0, high=4.0),
    "own": Threshold("steady"),
}


class Row(Struct, frozen=True):
    metric: str
    baseline: float | None
    value: float | None
    change: Change
    severity: Severity


class Drift(Struct, frozen=True):
    compare_to: str
    baseline: Scorecard | None
    severity: Severity | None  # None with no baseline, and then `note` says why
    rows: list[Row]
    note: str | None
    policy: dict[str, Threshold]


class Review(Struct, frozen=True):
    """A person's comment on one row. It never changes the result."""

    fixture: str
    metric: str
    mark: Mark
    note: str
    actor: str
    time: str
    format: int = 1


def no_baseline(compare_to: str, why: str) -> Drift:
    return Drift(compare_to, None, None, [], why, POLICY)


def compare(compare_to: str, baseline: Scorecard, card: Scorecard, own: Sequence[OwnMetric] = ()) -> Drift:
    before, now = baseline.figures, card.figures
    got_further = now["failures"] < before["failures"]
    directions = {f"own:{metric.name}": metric.better for metric in own}
    rows = [_row(name, before.get(name), now.get(name), directions.get(name), got_further) for name in before | now]
    severity = max((row.severity for row in rows), key=SEVERITIES.index)
    unmeasured = ", ".join(name for name in directions if name not in before | now)
    note = (
        f"No output has a number for {unmeasured}. Are topic and field spelled as the outputs have them?"
        if unmeasured
        else None
    )
    return Drift(compare_to, baseline, severity, rows, note, POLICY)


def _row(name: str, before: float | None, now: float | None, better: Better | None, got_further: bool) -> Row:
    threshold = POLICY[name.partition(":")[0]]
    if before is None or now is None:
        # Time is not measured on every side, and a build that gets further may well do something new.
        expected = name == "step_ms" or (before is None and got_further)
        severity: Severity = "none" if expected else "medium" if before is None else "high"
        return Row(name, before, now, "new" if before is None else "removed", severity)
    distance = abs(now - before)
    if distance <= max(threshold.floor, threshold.tolerance * abs(before)):
        return Row(name, before, now, "unchanged", "none")
    rose = now > before
    if {"lower": not rose, "higher": rose, "steady": rose and got_further}[better or threshold.better]:
        return Row(name, before, now, "improved", "none")
    if distance >= threshold.high * abs(before):
        return Row(name, before, now, "regressed", "high")
    return Row(name, before, now, "regressed", "medium" if distance >= threshold.medium * abs(before) else "low")
