"""Tries a candidate build on a service's live traffic, by replaying its journal's window again and again.

Each round starts the candidate from the live run's own snapshot, and counts only steps that no earlier round had.
Nothing is written anywhere. When traffic outruns the window between two rounds, what lies between is not seen.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from kreplay.model import comparison, failures, verdicts
from kreplay.model.comparison import Difference
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Poll
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Judgement
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.storage.journal.base import Journal, RunInfo
from kreplay.storage.journal.cut import Mark, cut

FIELDS = 1_000
_FAILURES = _NOTES = 50
_REDACTED = "The journal is redacted. Shadow the live build to see which fields that alone changes, and --allow those."
_OTHERS = "(other fields)"


@dataclass
class Findings:
    windows: int = 0
    unusable_windows: int = 0
    messages: int = 0  # healthy ones that the candidate was given
    unreached: int = 0  # healthy ones after a step where it stopped
    outputs: Counter[str] = field(default_factory=Counter)  # by destination, as are the next
    changed: Counter[str] = field(default_factory=Counter)
    fields: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)
    is_blameless: bool = False  # it is the live build, and the recording is known to lack something

    @property
    def verdict(self) -> str:
        if (self.failures or self.changed) and self.is_blameless:
            return "incomplete"
        if self.failures or self.changed:
            return "new_failure" if self.failures else "diverged"
        return "incomplete" if self.unreached else "ok" if self.messages else "unverified"

    def note(self, text: str) -> None:
        if len(self.notes) < _NOTES:
            self.notes[text] = None

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "windows": self.windows,
            "unusable_windows": self.unusable_windows,
            "messages": self.messages,
            "unreached_messages": self.unreached,
            "outputs": {"compared": self.outputs.total(), "changed": self.changed.total()},
            "fields": [
                {"destination": where, "field": name, "changed": count, "of": self.outputs[where]}
                | {"example": self.examples[where, name]}
                for (where, name), count in self.fields.most_common()
            ],
            "failures": [{"failure": what, "count": count} for what, count in self.failures.most_common()],
            "notes": list(self.notes),
        }


class Shadow:
    def __init__(self, journal: Journal, service: str, build: Build, rules: Rules) -> None:
        self._journal, self._service, self._build, self._rules = journal, service.strip().lower(), build, rules
        self._last_polls: dict[str, object] = {}  # by run: the last one that a round has had
        self._last_entries: dict[str, int] = {}
        self.findings = Findings()

    def runs(self) -> list[RunInfo]:
        return [it for it in self._journal.runs() if not it.ended and it.service.lower() == self._service]

    def look(self, info: RunInfo) -> None:
        """One round on one run. Raises Unreachable or BuildDidNotStart."""
        window = self._journal.read(info.run)
        newest = max((entry.number for entry in window.entries), default=0) if window else 0
        if window is None or newest == self._last_entries.get(info.run, 0):
            return
        try:
            fixture = cut(window, Mark(Failure("manual", message="a shadow's window"), info.heartbeat))
            fresh = self._fresh_steps(fixture)
            if fresh:
                execution = replay(fixture, self._build, self._rules)
                self._count(execution.judgement, fresh)
                self.findings.is_blameless |= not execution.changes and bool(execution.judgement.omissions)
                self._last_polls[info.run] = _identity(fixture, fresh[-1])
        except NotReplayable as error:
            self.findings.unusable_windows += 1
            self.findings.note(f"A window could not be used: {re.sub(r' at seq [0-9]+', '', error.message)}.")
        self._last_entries[info.run] = newest

    def _fresh_steps(self, fixture: Fixture) -> list[int]:
        """The healthy, finished steps that come after the last round's."""
        last, indexes = self._last_polls.get(fixture.header.run), range(len(fixture.steps))
        start = next((index + 1 for index in indexes if last and _identity(fixture, index) == last), 0)
        if last and not start:
            self.findings.note("Traffic outran the window between two rounds, so this is a sample of it.")
        unsettled = verdicts.unsettled_steps(fixture)
        fresh = [index for index in indexes[start:] if index not in unsettled]
        while fresh and not fixture.steps[fresh[-1]].messages:  # the next round finds its place by a message
            fresh.pop()
        return fresh

    def _count(self, judgement: Judgement, fresh: list[int]) -> None:
        fixture, trace, found = judgement.fixture, judgement.trace, self.findings
        seen = {it.step: it.failure for it in verdicts.failures_seen(fixture, trace, self._rules)}
        # The step that it stopped in has not been compared to its end.
        reach = len(fixture.steps) if trace.finished else trace.last_step
        compared = {index for index in fresh if index < reach and index not in seen}
        found.windows += 1
        for index in fresh:
            step = fixture.steps[index]
            if index in compared or index in seen:
                found.messages += len(step.messages)
            else:
                found.unreached += len(step.messages)
            if index in compared:
                found.outputs.update(map(comparison.destination, step.effects))
            elif index in seen:
                self._count_failure(seen[index])
        for difference in judgement.outputs.differences:
            if difference.step in compared:
                self._count_difference(fixture, difference)
        if trace.incomplete is not None:
            found.note(f"The candidate needs something that was not recorded: {trace.incomplete}.")
        for omission in judgement.omissions:
            lacking = f"Not recorded, so a difference may come from it: {omission.subject}."
            found.note(_REDACTED if omission.kind == "redacted" else lacking)

    def _count_failure(self, failure: Failure) -> None:
        frame, counted = failure.frame, self.findings.failures
        what = (failure.type or failures.summary(failure)) + (f" at {frame.file}:{frame.line}" if frame else "")
        counted[what if what in counted or len(counted) < _FAILURES else "others"] += 1

    def _count_difference(self, fixture: Fixture, difference: Difference) -> None:
        found, where = self.findings, difference.destination
        found.changed[where] += 1
        found.outputs[where] += difference.expected is None
        by_name = {re.sub(r"\[\d+\]", "[*]", it.field): it for it in reversed(difference.fields)}
        for name, example in by_name.items():
            key = where, name if (where, name) in found.fields or len(found.fields) < FIELDS else _OTHERS
            found.fields[key] += 1
            sides = {"live": example.expected, "candidate": example.actual}
            found.examples.setdefault(key, {"at": fixture.at(difference.step), **sides})


def _identity(fixture: Fixture, index: int) -> tuple[object, ...] | None:
    """What finds a step again in a later window, where its seq is another."""
    opener = fixture.steps[index].opener
    if not isinstance(opener, Poll) or not opener.messages:
        return None
    first = opener.messages[0]
    return opener.client, opener.time, first.topic, first.partition, first.offset
