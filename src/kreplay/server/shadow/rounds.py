"""Replays the current window of each live run on the candidate, round after round, and counts what differs.

Each round starts the candidate from the live run's own snapshot, and counts only the steps that no earlier round
counted. If more traffic passes between two rounds than the window holds, the excess is not seen.
"""

import re
import threading
import time
from collections.abc import Callable

from kreplay.infra.logs import Outage
from kreplay.model import comparison, failures, verdicts
from kreplay.model.comparison import Difference
from kreplay.model.errors import NotFound, NotReplayable, Unreachable
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Poll
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Judgement
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.server.shadow.findings import Findings
from kreplay.storage.journal.base import Journal, RunInfo
from kreplay.storage.journal.cut import Mark, cut

_MAX_FIELDS = 1_000
_MAX_FAILURES = 50
_REDACTED = "The journal is redacted. Shadow the live build to see which fields that alone changes, and --allow those."
_OTHERS = "(other fields)"


class Shadow:
    def __init__(self, journal: Journal, service: str, build: Build, rules: Rules) -> None:
        self._journal, self._service, self._build, self._rules = journal, service.strip().lower(), build, rules
        self._last_polls: dict[str, object] = {}  # by run: the last step that was counted
        self._last_entries: dict[str, int] = {}  # by run: the newest journal entry that was read
        self.findings = Findings()

    def runs(self) -> list[RunInfo]:
        return [run for run in self._journal.runs() if not run.ended and run.service.lower() == self._service]

    def require_live_run(self) -> None:
        if not self.runs():
            others = ", ".join(sorted({run.service for run in self._journal.runs() if not run.ended})[:20])
            hint = f"It has runs of: {others}." if others else "Is a sidecar writing to this journal?"
            raise NotFound(f"the journal has no live run of {self._service}", hint)

    def follow(
        self, stop: threading.Event, seconds: float, messages: float, pause: float, on_round: Callable[[Findings], None]
    ) -> None:
        """Does rounds, `pause` seconds apart, until `stop` is set, `seconds` have passed or `messages` were seen."""
        found, outage, deadline = self.findings, Outage("the journal"), time.monotonic() + seconds
        while True:
            try:
                for info in self.runs():
                    if not stop.is_set():
                        self.look(info)
                        on_round(found)
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
                found.note("The journal was unreachable for a time.")
            left = deadline - time.monotonic()
            if left <= 0 or found.messages + found.unreached >= messages or stop.wait(min(pause, left)):
                return

    def look(self, info: RunInfo) -> None:
        """Does one round for one run. Raises Unreachable or BuildDidNotStart."""
        window = self._journal.read(info.run)
        newest = max((entry.number for entry in window.entries), default=0) if window else 0
        if window is None or newest == self._last_entries.get(info.run, 0):
            return
        try:
            fixture = cut(window, Mark(Failure("manual", message="a shadow's window"), info.heartbeat))
            new_steps = self._new_steps(fixture)
            if new_steps:
                execution = replay(fixture, self._build, self._rules)
                self._count(execution.judgement, new_steps)
                self.findings.is_blameless |= not execution.changes and bool(execution.judgement.omissions)
                self._last_polls[info.run] = _step_identity(fixture, new_steps[-1])
        except NotReplayable as error:
            self.findings.unusable_windows += 1
            self.findings.note(f"A window could not be used: {re.sub(r' at seq [0-9]+', '', error.message)}.")
        self._last_entries[info.run] = newest

    def _new_steps(self, fixture: Fixture) -> list[int]:
        """The indexes of the healthy, finished steps that no earlier round counted."""
        last, indexes = self._last_polls.get(fixture.header.run), range(len(fixture.steps))
        start = next((index + 1 for index in indexes if last and _step_identity(fixture, index) == last), 0)
        if last and not start:
            self.findings.note("More messages arrived between two rounds than the window holds; some were not tried.")
        unsettled = verdicts.unsettled_steps(fixture)
        new_steps = [index for index in indexes[start:] if index not in unsettled]
        while (
            new_steps and not fixture.steps[new_steps[-1]].messages
        ):  # end on a message: the next round resumes from it
            new_steps.pop()
        return new_steps

    def _count(self, judgement: Judgement, new_steps: list[int]) -> None:
        fixture, trace, found = judgement.fixture, judgement.trace, self.findings
        seen = {seen_at.step: seen_at.failure for seen_at in verdicts.failures_seen(fixture, trace, self._rules)}
        # A step in which the candidate stopped was only partly compared, so it does not count.
        reach = len(fixture.steps) if trace.finished else trace.last_step
        compared = {index for index in new_steps if index < reach and index not in seen}
        found.windows += 1
        for index in new_steps:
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
        counted[what if what in counted or len(counted) < _MAX_FAILURES else "others"] += 1

    def _count_difference(self, fixture: Fixture, difference: Difference) -> None:
        found, where = self.findings, difference.destination
        found.changed[where] += 1
        if difference.expected is None:  # an output that only the candidate produced
            found.outputs[where] += 1
        for name, example in difference.by_general_name().items():
            key = where, name if (where, name) in found.fields or len(found.fields) < _MAX_FIELDS else _OTHERS
            found.fields[key] += 1
            sides = {"live": example.expected, "candidate": example.actual}
            found.examples.setdefault(key, {"at": fixture.at(difference.step), **sides})


def _step_identity(fixture: Fixture, index: int) -> tuple[object, ...] | None:
    """Identifies a step across windows. Its seq cannot, because each window is numbered afresh."""
    opener = fixture.steps[index].opener
    if not isinstance(opener, Poll) or not opener.messages:
        return None
    first = opener.messages[0]
    return opener.client, opener.time, first.topic, first.partition, first.offset
