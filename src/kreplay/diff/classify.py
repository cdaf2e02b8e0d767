"""Decides what one variant says about a fix. `RULES` is the whole table, and docs/verification.md summarises it.

Nothing here knows how a variant was made. It sees what the builds did, and the `Assessment` of what the variant holds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from kreplay.diff.plausibility import Assessment, Plausibility, names_one_of
from kreplay.diff.similarity import on_copied_lines, same_operation, same_words
from kreplay.model import failures
from kreplay.model.records import Failure
from kreplay.model.verdicts import Seen

# The ways in which a service can refuse a message and go on.
REFUSALS = ("dead_letter", "logged_error")


class Finding(Enum):
    """The names, in lower case, are stored in reports."""

    PASSES = "the old build fails as in the incident, and the new one gets through"
    STILL_FAILS = "the new build fails for the incident's cause, or where the incident failed"
    REGRESSES = "the old build gets through, and the new one does not"
    OTHER_BUG = "a nearby weakness: the new build fails, but not because of the incident"
    BEHAVES_OTHERWISE = "both get through, with different outputs"
    UNANSWERED = "a build needs something that was not recorded"
    NOTHING = "the new build gets through, and that says nothing about the incident"


BLOCKING = (Finding.STILL_FAILS, Finding.REGRESSES)


@dataclass(frozen=True)
class Evidence:
    """About a variant on which the new build fails."""

    incident: Failure  # as the old build shows it in replay, so its line numbers are that build's
    assessment: Assessment
    new: Seen
    old: list[Seen]
    # False if the variant does not have the cause; None if that is unknown, because the cause cannot be healed.
    keeps_the_cause: bool | None
    cause_stands_out: bool  # as opposed to an ordinary value that is only wrong in this state
    cause_is_a_repeat: bool
    # Each plays the variant with the cause healed, and gives the first failure. Called only if it keeps the cause.
    new_when_healed: Callable[[], Seen | None]
    old_when_healed: Callable[[], Seen | None]
    # Whether the old build handles the step where the new one fails with the same lines as it handled the incident.
    takes_the_incidents_path: Callable[[], bool]

    @property
    def plausibility(self) -> Plausibility:
        return self.assessment.plausibility

    @property
    def is_likely(self) -> bool:
        return self.plausibility <= Plausibility.SUGGESTED

    @cached_property
    def old_at_the_incidents_line(self) -> Seen | None:
        # A parser has several exceptions, and a partial fix catches only the incident's.
        if self.assessment.is_damaged_alike or self.assessment.has_other_characters:
            return next((it for it in self.old if _at_one_line(self.incident, it.failure)), None)
        return next((it for it in self.old if failures.same_line(self.incident, it.failure)), None)

    @property
    def has_the_incidents_type(self) -> bool:
        return failures.same_kind(self.incident, self.new.failure)


def _at_one_line(one: Failure, other: Failure) -> bool:
    """Unlike `failures.same_line`, with any type of exception."""
    return failures.same_line(one, other) or (one.kind, one.frame) == (other.kind, other.frame)


def _is_refused_on_purpose(evidence: Evidence) -> bool:
    failure, incident = evidence.new.failure, evidence.incident
    is_explicit = failure.type is None and incident.type is not None  # no exception was caught
    return failure.kind in REFUSALS and (failure.kind != incident.kind or is_explicit)


def _regresses(evidence: Evidence) -> bool:
    if evidence.old or evidence.assessment.has_an_outage:
        return False
    if evidence.new.failure.kind in REFUSALS:  # a fix may well refuse odd input that the old build let through
        return evidence.plausibility is Plausibility.SEEN and not evidence.assessment.changes_an_answer
    return evidence.plausibility <= Plausibility.RELATED and not evidence.assessment.has_a_reshaped_text


def _is_malformed(evidence: Evidence) -> bool:
    return evidence.plausibility is Plausibility.MALFORMED


def _lacks_another_field(evidence: Evidence) -> bool:
    fields = evidence.assessment.other_bad_fields
    is_named = names_one_of(evidence.new.failure.message, fields)
    return is_named and not names_one_of(evidence.incident.message, fields)


def _lacks_what_the_patch_reads(evidence: Evidence) -> bool:
    """A fix may rely on what came with the cause, such as the old row of a deletion."""
    return names_one_of(failures.source_line(evidence.new.failure), evidence.assessment.lacks_for_the_patch)


def _has_the_same_cause(evidence: Evidence) -> bool:
    if not evidence.keeps_the_cause or evidence.assessment.changes_an_answer:
        return False
    if evidence.is_likely:
        is_comparable = evidence.cause_stands_out or evidence.has_the_incidents_type
    else:
        is_comparable = evidence.plausibility is Plausibility.ODD and same_words(
            evidence.incident, evidence.new.failure
        )
    if not is_comparable:
        return False
    if (healed := evidence.new_when_healed()) is None:
        return True
    # A healthy value for the incident's handler may not suit another one. It is enough that the very error is gone.
    is_the_very_error = evidence.cause_stands_out and same_words(evidence.incident, evidence.new.failure)
    has_moved_on = healed.step == evidence.new.step and not same_words(evidence.incident, healed.failure)
    return is_the_very_error and has_moved_on and evidence.plausibility is Plausibility.SEEN


def _is_away_from_the_incidents_line(evidence: Evidence) -> bool:
    old = evidence.old_at_the_incidents_line
    return old is None or evidence.new.step < old.step


def _breaks_the_invariant_in_another_way(evidence: Evidence) -> bool:
    """An invariant has no line, and many things can break it. The path through the code stands in for the line."""
    if evidence.incident.kind != "invariant":
        return False
    if evidence.cause_is_a_repeat and evidence.new.step not in evidence.assessment.edited_steps:
        return False  # another repeated message, whichever handler takes it
    is_a_healthy_message = evidence.cause_stands_out and evidence.new.step not in evidence.assessment.edited_steps
    return is_a_healthy_message or evidence.assessment.is_wrong_otherwise or not evidence.takes_the_incidents_path()


def _fails_there_despite_healing(evidence: Evidence) -> bool:
    """The cause itself stops the old build at that line, so only the healed variant says anything new about it."""
    if not evidence.keeps_the_cause or not evidence.is_likely or not evidence.has_the_incidents_type:
        return False
    healed = evidence.old_when_healed()
    return healed is None or failures.same_line(evidence.incident, healed.failure)


def _fails_there_in_the_same_words(evidence: Evidence) -> bool:
    """Nothing suggests an odd value, but if it gives the incident's very error, it is the incident again."""
    if evidence.keeps_the_cause or evidence.plausibility is not Plausibility.ODD or evidence.incident.type is None:
        return False
    assert evidence.old_at_the_incidents_line is not None
    return all(same_words(evidence.incident, it.failure) for it in (evidence.old_at_the_incidents_line, evidence.new))


def _fails_there_without_the_cause(evidence: Evidence) -> bool:
    old, new, incident = evidence.old_at_the_incidents_line, evidence.new, evidence.incident
    assert old is not None
    if evidence.keeps_the_cause or evidence.plausibility > Plausibility.RELATED:
        return False
    if incident.kind in REFUSALS and incident.type is None and evidence.is_likely:
        return False  # that line is where the service puts everything that it refuses
    if evidence.assessment.moves_the_cause and not same_operation(incident, old.failure):
        return False
    # What remains is whether the new build's failure is the old one's, or one that the old build did not get to.
    if same_words(old.failure, new.failure):
        return True
    if new.step > old.step:
        return False
    if evidence.keeps_the_cause is None:
        return evidence.has_the_incidents_type and failures.same_function(old.failure, new.failure)
    is_meaningful = evidence.is_likely or evidence.assessment.moves_the_cause
    return evidence.has_the_incidents_type or (is_meaningful and not evidence.assessment.changes_an_answer)


def _repeats_the_mistake(evidence: Evidence) -> bool:
    assessment, incident = evidence.assessment, evidence.incident
    if assessment.moves_the_cause:
        is_comparable = not evidence.keeps_the_cause and evidence.plausibility <= Plausibility.RELATED
    else:  # a cause such as a repeated request can meet another handler without any value being wrong
        is_comparable = not evidence.cause_stands_out and evidence.plausibility is Plausibility.SEEN
    if not is_comparable or assessment.changes_an_answer:
        return False
    elsewhere = (it for it in evidence.old if it.step == evidence.new.step and it.failure.frame != incident.frame)
    alike = (it.failure for it in elsewhere if incident.type and failures.same_kind(incident, it.failure))

    def is_the_same_mistake(failure: Failure) -> bool:
        is_beside_it = assessment.moves_the_cause and failures.same_function(incident, failure)
        return on_copied_lines(incident, failure) or (is_beside_it and same_words(incident, failure))

    is_repeated = any(assessment.move_is_to_be_expected or is_the_same_mistake(it) for it in alike)
    return is_repeated and evidence.has_the_incidents_type


@dataclass(frozen=True)
class Rule:
    applies: Callable[[Evidence], bool]
    finding: Finding
    reason: str  # completes "the new build fails, and …"


_THERE_TOO = "the old build fails at the incident's line"
_UNRELATED = "neither the incident's cause nor its line explains that"

# The first rule that applies decides.
RULES = (
    Rule(_is_refused_on_purpose, Finding.OTHER_BUG, "it refuses the message and goes on"),
    Rule(_regresses, Finding.REGRESSES, "the old build gets through"),
    Rule(_is_malformed, Finding.OTHER_BUG, "the input is malformed in a way that the incident's was not"),
    Rule(_lacks_another_field, Finding.OTHER_BUG, "the error is about another field"),
    Rule(_lacks_what_the_patch_reads, Finding.OTHER_BUG, "the fix needs a field that the incident's message has"),
    Rule(_has_the_same_cause, Finding.STILL_FAILS, "the failure goes away once the incident's cause is healed"),
    Rule(_repeats_the_mistake, Finding.STILL_FAILS, "the old build makes the incident's mistake on another line"),
    Rule(_is_away_from_the_incidents_line, Finding.OTHER_BUG, _UNRELATED),
    Rule(_breaks_the_invariant_in_another_way, Finding.OTHER_BUG, "the invariant breaks in another way"),
    Rule(_fails_there_despite_healing, Finding.STILL_FAILS, _THERE_TOO),
    Rule(_fails_there_in_the_same_words, Finding.STILL_FAILS, _THERE_TOO),
    Rule(_fails_there_without_the_cause, Finding.STILL_FAILS, _THERE_TOO),
    Rule(lambda evidence: True, Finding.OTHER_BUG, _UNRELATED),
)


def classify(evidence: Evidence) -> Rule:
    return next(rule for rule in RULES if rule.applies(evidence))


def _is_deliberate(failure: Failure) -> bool:
    return failure.kind == "dead_letter" or (failure.kind in REFUSALS and failure.type is None)


def may_be_excused(assessment: Assessment, failure: Failure) -> bool:
    """Whether the failure is on a made-up text, and other variants can show that the fix is general all the same."""
    return assessment.is_made_up and (_is_deliberate(failure) or assessment.notations_are_known)


def is_excused(assessment: Assessment, failure: Failure, taken: list[Assessment]) -> bool:
    """`taken` are the variants that break the old build and that the new one gets through.

    After a deliberate refusal, any other value in the cause's field is enough. Else it takes another real notation.
    """
    is_general = (it.has_another_notation or (_is_deliberate(failure) and it.replaces_the_cause) for it in taken)
    return may_be_excused(assessment, failure) and any(is_general)
