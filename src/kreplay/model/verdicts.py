"""The verdicts, the result of judging one replay, and which of a replay's failures count.

`model/judge.py` puts these together.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import structs

from kreplay.model import comparison, failures
from kreplay.model.approximate import has_only_inputs
from kreplay.model.borrowing import BorrowedAnswer
from kreplay.model.comparison import Comparison, Difference
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.records import Failure, Omission
from kreplay.model.remedies import state_lines
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.tap.core import supplied

_LISTED_ANSWERS = 20
PASSING = ("ok", "fixed")
RESTS_ON_SUPPLIED_ANSWERS = "; this rests on supplied answers"
MEANINGS = {
    "ok": "no failure then or now, and no output differs",
    "fixed": "a changed build gets through",
    "still_failing": "the recorded failure happens again",
    "new_failure": "the build fails in another way",
    "invariant_violated": "an invariant broke",
    "diverged": "a healthy step's outputs differ from the recording",
    "nondeterministic": "two replays of one build differ",
    "not_reproduced": "the build that failed does not fail in replay",
    "incomplete": "the build needs something that was not recorded",
    "variant_failed": "a variant of the incident still fails",
    "regressed": "the new build breaks what the old one got right",
    "unverified": "nothing failed, but there is too little evidence for a pass",
}


@dataclass(frozen=True)
class Verdict:
    word: str
    seq: int | None = None
    subject: str | int | None = None  # the invariant, or the variant's number

    @property
    def text(self) -> str:
        subject = "" if self.subject is None else f"({self.subject})"
        return self.word + subject + ("" if self.seq is None else f"@{self.seq}")

    @property
    def exit_status(self) -> int:
        return 0 if self.word in PASSING else 1

    def strictly(self, unchecked: list[str]) -> "Verdict":
        """The verdict under `--strict`: a pass that left something unchecked is `unverified`."""
        return Verdict("unverified") if unchecked and self.word in PASSING else self


@dataclass(frozen=True)
class Seen:
    """A failure in replay, and the index of its step."""

    step: int
    failure: Failure


@dataclass
class Judgement:
    """The verdict on one replay, with its evidence."""

    fixture: Fixture
    trace: Trace
    verdict: Verdict
    seen: Seen | None  # the recorded failure if it happened again, else the first failure
    reproduced: bool  # whether `seen` is the recorded failure
    outputs: Comparison
    difference: Difference | None  # the first in a healthy step
    omissions: list[Omission]
    pipelined: bool = False  # the service's handlers run in other threads, behind its polls
    needed: str | None = None  # what the recording lacked, when that stopped the replay or decided the verdict
    notes: list[str] = field(default_factory=list)
    left_to_diff: list[str] = field(default_factory=list)  # what `diff` would check, and a lone replay has not
    doubted: BorrowedAnswer | None = None  # the borrowed answer for whose sake the verdict is `incomplete`

    @property
    def messages(self) -> int:
        return sum(len(step.messages) for step in self.fixture.steps[: self.trace.last_step + 1])

    @cached_property
    def borrowed(self) -> list[BorrowedAnswer]:
        return [answer for answer in self.trace.borrowed if not answer.is_allowed(self.outputs.rules)]

    @property
    def supplied(self) -> list[str]:
        """The answers that the user supplied and the build used."""
        return [omission.subject for omission in self.omissions if omission.kind == supplied.OMISSION_KIND]

    @property
    def meaning(self) -> str:
        """The words after the verdict in a report. For a pass, they say what was compared."""
        return self._outcome() + (RESTS_ON_SUPPLIED_ANSWERS if self.supplied else "")

    def _outcome(self) -> str:
        if self.verdict.word not in PASSING:
            return MEANINGS[self.verdict.word]
        outcome = MEANINGS["fixed"] if self.verdict.word == "fixed" else "the build gets through"
        count, plural = self.outputs.compared, "" if self.outputs.compared == 1 else "s"
        if count == 0:
            return f"{outcome}; no outputs were compared"
        apart = ", apart from allowed differences" if self.outputs.allowed else ""
        return f"{outcome}, and gives the {count:,} recorded output{plural}{apart}"

    def unchecked(self) -> list[str]:
        """What this replay could not check, one phrase each. Empty when a pass rests on a whole recording.

        Masked secrets, allowed differences and the failing step's own outputs are not listed: leaving those out is
        intended, and nearly every replay has some.
        """
        found = []
        if has_only_inputs(self.fixture):
            found.append("the outputs: a capture from a topic has none to compare with")
        elif self.outputs.compared == 0:
            found.append("the outputs: no healthy step has any to compare")
        if self.pipelined:
            found.append("extra outputs, and the order between keys: the handlers run behind the polls")
        found += self.left_to_diff
        found += [f"{it.subject}: {it.reason}" for it in self.omissions if it.kind != "secret"]
        return found + [f"{attempt}: replay blocked it" for attempt in dict.fromkeys(self.trace.blocked)]

    def as_json(self) -> dict[str, Any]:
        fixture, outputs, seen = self.fixture, self.outputs, self.seen
        return {
            "verdict": self.verdict.word,
            "text": self.verdict.text,
            "meaning": self.meaning,
            "fixture": fixture.id,
            "failure": seen and fixture.describe_failure(seen.failure, seen.step),
            "traceback": seen and seen.failure.traceback,
            "messages": self.messages,
            "outputs": {
                "compared": outputs.compared,
                "identical": outputs.identical,
                "allowed": outputs.allowed,
                "sha256": comparison.digest(self.trace.effects),
            },
            "unchecked": self.unchecked(),
            "difference": self.difference and self.difference.as_json(fixture.seq_of(self.difference.step)),
            "borrowed": [it.as_json(fixture.seq_of(it.step), outputs.rules) for it in self.borrowed[:_LISTED_ANSWERS]],
            "rests_on_supplied_answers": bool(self.supplied),
            "supplied_answers": self.supplied,
            "omissions": [structs.asdict(omission) for omission in self.omissions],
            "remedies": state_lines(self.omissions),
            "needed": self.needed,
            "blocked": self.trace.blocked,
            "improvised_reads": self.trace.improvised_reads,
            "rules": list(outputs.rules.used),
            "notes": self.notes,
        }


def failures_seen(fixture: Fixture, trace: Trace, rules: Rules) -> list[Seen]:
    """The worst failure of each step of a replay.

    A failure does not count if a rule allows it, or if it belongs to another incident that the recorded run also
    survived in that step.
    """
    found = []
    for index, all_of_step in trace.failures:
        recorded = fixture.steps[index].failures if 0 <= index < len(fixture.steps) else []
        other_incidents = [failure for failure in recorded if not failures.same_function(fixture.failure, failure)]
        counted = [
            failure
            for failure in all_of_step
            if not any(failures.same_kind(other, failure) for other in other_incidents)
            and not (trace.started and not recorded and _broke_before_the_window(fixture, index, failure))
            and not rules.allows_failure(failure.kind)
        ]
        if failure := failures.worst(counted):
            found.append(Seen(index, failure))
    if trace.exited and trace.last_step < len(fixture.steps) - 1:
        found.append(Seen(trace.last_step, failures.exited(0)))
    return found


def _broke_before_the_window(fixture: Fixture, index: int, failure: Failure) -> bool:
    """An invariant that was already broken in the snapshot shows up after the first step, which did not break it."""
    at_the_start = index == 0 and fixture.snapshot is not None and fixture.header.failing_step != 0
    return at_the_start and failure.kind == "invariant"


def recurrence(fixture: Fixture, seen: list[Seen], messages_may_differ: bool = True) -> Seen | None:
    """The recorded failure, if it is among `seen`; preferably at its own step.

    Pass `messages_may_differ=False` for a build that was edited but runs on the recorded libraries: there, another
    message from the same line is another error.
    """
    recorded, step = fixture.failure, fixture.header.failing_step
    at_its_step = (
        it for it in seen if it.step == step and failures.same_error(recorded, it.failure, messages_may_differ)
    )
    # Another step has another input, which the error's message may quote.
    elsewhere = (
        it
        for it in seen
        if it.step != step
        and failures.same_function(recorded, it.failure)
        and failures.same_error(recorded, it.failure, messages_may_differ=True)
    )
    return next(at_its_step, None) or next(elsewhere, None)


def unsettled_steps(fixture: Fixture) -> set[int]:
    """Steps whose recorded outputs a build need not repeat: they failed, or were unfinished when recording stopped."""
    steps = {index for index, record in fixture.rare_records if type(record) is Failure and index != PROLOGUE}
    steps |= {*range(fixture.header.failing_step, len(fixture.steps))}
    if fixture.header.threaded:
        last_step_of_each_consumer = {step.opener.client: index for index, step in enumerate(fixture.steps)}
        steps |= set(last_step_of_each_consumer.values())
    return steps
