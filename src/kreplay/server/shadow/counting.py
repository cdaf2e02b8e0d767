"""Judges a candidate on one archived segment, step by step.

A replay is evidence only up to the step where it stopped, lacked something, or proved unreliable. Before that step,
each healthy step's outputs are compared with the recorded ones, or with the baseline's. The rest is counted as not
judged, with the reason.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kreplay.model import comparison, failures, verdicts, work_units
from kreplay.model.comparison import Comparison, Difference
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.judge import allowing_redacted_topics, judge
from kreplay.model.payloads import shorten
from kreplay.model.pipelined import compare_pipelined
from kreplay.model.records import Effect, Failure, Poll
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Judgement
from kreplay.replay.execution import execute
from kreplay.replay.host_client import HostClient
from kreplay.server.shadow.tally import ChangedField, NewFailure, Place, Tally, Unjudged, note_finding
from kreplay.storage.archive.index import Index
from kreplay.storage.archive.messages import plausible_time

REDACTED = "The archive is redacted. Name the recorded build as --baseline, so that pseudonyms do not count as changes."
_TRACEBACK_CHARS = 4_000


@dataclass(frozen=True)
class Segment:
    index: Index
    stored: Fixture
    played: Fixture  # with --continuous it has another snapshot, and other steps before its own
    since: float
    until: float

    @property
    def _shift(self) -> int:
        return len(self.stored.steps) - len(self.played.steps)

    def place(self, step: int) -> Place:
        """Of a step of `played`, as it is numbered in the store."""
        number = step if step == PROLOGUE else max(0, step + self._shift)
        return Place(self.index.fixture, self._time(step), self.stored.at(number))

    def _time(self, step: int) -> float:
        opener = self.played.steps[step].opener
        return plausible_time(opener.time) if step >= 0 and isinstance(opener, Poll) else self.index.since

    def own_steps(self) -> list[int]:
        """The steps of `played` that no other segment has, as far as they lie in the period."""
        own = range(self.index.first_step - self._shift, len(self.played.steps))
        if self.since <= self.index.since and self.index.until <= self.until:
            start_up = [PROLOGUE] if self.index.start == 0 and self.played.snapshot is None else []
            return [*start_up, *own]
        return [step for step in own if self.since <= self._time(step) <= self.until]

    def unfinished_steps(self) -> set[int]:
        """Those whose recording may lack outputs at its end."""
        steps = self.played.steps
        if self.played.header.threaded:
            return set({step.opener.client: number for number, step in enumerate(steps)}.values())
        return {len(steps) - 1} if self.index.is_open_ended else set()


@dataclass(frozen=True)
class Evidence:
    """One build's replay of a segment, and how far it can be trusted."""

    judgement: Judgement
    failures: dict[int, Failure]  # by step; only new ones
    is_recorded_build: bool
    end: int  # the first step for which it is no evidence
    reason: str  # why not; one of tally.REASONS
    detail: str = ""

    @property
    def trace(self) -> Trace:
        return self.judgement.trace


def play(segment: Segment, host: HostClient, rules: Rules) -> Evidence:
    """Raises BuildDidNotStart."""
    fixture, is_changed = segment.played, bool(host.changes())
    judgement = execute(fixture, host, rules).judgement
    if fixture.header.threaded and not judgement.pipelined and judgement.difference is not None:
        # `execute` keeps a complete replay by step unless nothing differs behind the polls. Here something may.
        behind = judge(fixture, host.play(fixture, pipelined=True), rules, is_changed, pipelined=True)
        if behind.trace.finished and len(behind.outputs.differences) < len(judgement.outputs.differences):
            judgement = behind
    trace, verdict, count = judgement.trace, judgement.verdict, len(fixture.steps)
    seen = {it.step: it.failure for it in verdicts.failures_seen(fixture, trace, rules) if it.step < count}
    is_recorded = not is_changed and not host.drift()  # an upgraded library is a change too
    # The earliest of these ends the evidence. Of two at the same step, the first in the list gives the reason.
    ends: list[tuple[int, str, str]] = []
    last = trace.last_step
    is_cut_off = trace.incomplete is not None or (last in seen and seen[last].kind in ("killed", "hang"))
    if is_cut_off and last == count - 1 and segment.index.is_open_ended:
        ends.append((last, "failed_live", ""))
    if trace.incomplete is not None:
        ends.append((last, "incomplete", trace.incomplete))
    if is_recorded and (deviations := [*seen, *(it.step for it in judgement.outputs.differences[:1])]):
        ends.append((min(deviations), "not_reproduced", _deviation(judgement)))
    if verdict.word in ("incomplete", "nondeterministic"):
        step = next((it for it in range(PROLOGUE, count) if fixture.seq_of(it) == verdict.seq), PROLOGUE)
        ends.append((step, verdict.word, judgement.needed or " ".join(judgement.notes[:1])))
    ends.append((count if trace.finished else last + 1, "after_failure", ""))
    return Evidence(judgement, seen, is_recorded, *min(ends, key=lambda end: end[0]))


def _deviation(judgement: Judgement) -> str:
    if judgement.difference is not None:
        what = f"{judgement.difference.fields[0].field} of {judgement.difference.destination} differs"
    else:
        what = f"it fails with {_title(judgement.seen.failure)}" if judgement.seen else "an output differs"
    lacking = [omission.subject for omission in judgement.omissions if omission.kind != "secret"]
    return what + (f"; not recorded: {', '.join(lacking[:3])}" if lacking else "")


def _title(failure: Failure) -> str:
    frame = failure.frame
    what = failure.type or " ".join(filter(None, (failure.kind, failure.subject)))
    return what + (f" at {frame.file}:{frame.line}" if frame and failure.kind != "hang" else "")


def count(segment: Segment, candidate: Evidence, baseline: Evidence | None, rules: Rules) -> Tally:
    fixture, tally = segment.played, Tally(segments=1)
    sides = [candidate] if baseline is None else [candidate, baseline]
    # A replay whose handlers run behind the polls can be compared only as a whole.
    is_pipelined = any(side.judgement.pipelined for side in sides)
    first_to_end = min(sides, key=lambda side: side.end)
    stop_reason = first_to_end.reason
    if first_to_end is baseline and stop_reason == "after_failure":
        stop_reason = "baseline_failed"
    end = PROLOGUE if is_pipelined and first_to_end.end < len(fixture.steps) else first_to_end.end
    compared: list[int] = []
    skipped: dict[str, list[int]] = {}
    for step in segment.own_steps():
        baseline_failed = baseline is not None and step in baseline.failures and step < baseline.end
        if step < first_to_end.end and step in candidate.failures and not baseline_failed:
            _count_failure(tally, segment.place(step), candidate.failures[step])
            tally.messages += _messages(fixture, [step])
        elif step >= 0 and fixture.steps[step].failures:
            skipped.setdefault("failed_live", []).append(step)
        elif baseline_failed or step >= end:
            skipped.setdefault("baseline_failed" if baseline_failed else stop_reason, []).append(step)
        else:
            compared.append(step)
    for reason, steps in skipped.items():
        if messages := _messages(fixture, steps):
            detail = shorten(first_to_end.detail, 300) if reason == stop_reason else ""
            note_finding(tally.unjudged, reason, Unjudged(reason, messages, segment.place(steps[0]), detail))
    tally.messages += _messages(fixture, compared)
    rules = allowing_redacted_topics(fixture, rules)
    _compare(tally, segment, compared, candidate, baseline, Comparison(rules), is_pipelined)
    tally.rules = list(rules.used)
    _add_notes(tally, candidate, has_baseline=baseline is not None)
    return tally


def _messages(fixture: Fixture, steps: Sequence[int]) -> int:
    return sum(len(fixture.steps[step].messages) for step in steps if step >= 0)


def _count_failure(tally: Tally, place: Place, failure: Failure) -> None:
    message, traceback = shorten(failure.message, 500), failure.traceback[-_TRACEBACK_CHARS:]
    new = NewFailure(_title(failure), 1, place, failure.kind, failure.type, message, traceback)
    note_finding(tally.failures, f"{failures.signature('', failure)} {new.title}", new)


def _compare(
    tally: Tally,
    segment: Segment,
    steps: list[int],
    candidate: Evidence,
    baseline: Evidence | None,
    outputs: Comparison,
    is_pipelined: bool,
) -> None:
    fixture = segment.played

    def expected_in(step: int) -> list[Effect]:
        return fixture.effects_in(step) if baseline is None else baseline.trace.step(step).effects

    if is_pipelined and steps:
        # Past the last step come the outputs of handlers that were still behind.
        last = len(fixture.steps) - 1
        everything = [(min(it, last), effect) for it in range(last + 1 + bool(baseline)) for effect in expected_in(it)]
        left_out = work_units.not_to_compare(fixture)
        everything = [(step, effect) for step, effect in everything if id(effect) not in left_out]
        wanted = set(steps)
        differences = [
            it for it in compare_pipelined(outputs, fixture, everything, candidate.trace) if it.step in wanted
        ]
        counted = [effect for step, effect in everything if step in wanted]
    else:
        for step in steps:
            outputs.add(step, expected_in(step), candidate.trace.step(step).effects)
        unfinished = segment.unfinished_steps() if baseline is None else set()
        differences = [it for it in outputs.differences if it.expected is not None or it.step not in unfinished]
        counted = [effect for step in steps for effect in expected_in(step)]
    destinations = Counter(map(comparison.destination, counted))
    destinations.update(difference.destination for difference in differences if difference.expected is None)
    tally.outputs, tally.changed_outputs, tally.allowed_outputs = dict(destinations), len(differences), outputs.allowed
    for difference in differences:
        _count_difference(tally, segment.place(difference.step), difference)


def _count_difference(tally: Tally, place: Place, difference: Difference) -> None:
    for name, field in difference.by_general_name().items():
        new = ChangedField(difference.destination, name, 1, place, field.expected, field.actual)
        note_finding(tally.fields, f"{difference.destination} {name}", new)


def _add_notes(tally: Tally, candidate: Evidence, has_baseline: bool) -> None:
    judgement = candidate.judgement
    lacking = [omission for omission in judgement.omissions if omission.kind not in ("secret", "redacted")]
    tally.unchecked = [f"{omission.subject}: {omission.reason}" for omission in lacking]
    tally.unchecked += [f"{attempt}: replay blocked it" for attempt in dict.fromkeys(judgement.trace.blocked)]
    if judgement.pipelined:
        tally.unchecked.append("extra outputs, and the order between keys: the handlers run behind the polls")
    if tally.verdict not in ("ok", "unverified"):
        tally.notes += [note for note in judgement.notes if note.startswith("Versions differ")]
        if not has_baseline and any(omission.kind == "redacted" for omission in judgement.omissions):
            tally.notes.append(REDACTED)
