"""Judges one replay against its recording.

First the failures and the outputs give a verdict. Then that verdict is weakened to `incomplete` wherever a gap in the
recording, and not the build, may be the cause.
"""

from collections.abc import Iterable
from dataclasses import replace

from kreplay.model import failures, work_units
from kreplay.model.approximate import has_only_inputs
from kreplay.model.comparison import Comparison, Difference
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.payloads import shorten
from kreplay.model.pipelined import compare_pipelined
from kreplay.model.records import SEAM_FAULT, Omission, is_commit
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Judgement, Seen, Verdict, failures_seen, recurrence, unsettled_steps
from kreplay.tap.core import supplied

_NAMED_OMISSIONS = 3


def judge(
    fixture: Fixture, trace: Trace, rules: Rules, changed: bool, pipelined: bool = False, other_versions: bool = False
) -> Judgement:
    """`changed` says whether the build's files differ from the recorded ones, `other_versions` whether Python or a
    library does, and `pipelined` whether the replay let the handlers run behind the polls."""
    if has_only_inputs(fixture):
        fixture = replace(fixture, recorded_steps=-1)
    rules = allowing_redacted_topics(fixture, rules)
    all_seen = failures_seen(fixture, trace, rules)
    is_redacted = any(omission.kind == "redacted" for omission in fixture.omissions)
    has_other_inputs = is_redacted or bool(fixture.header.change)
    again = recurrence(fixture, all_seen, messages_may_differ=not changed or other_versions or has_other_inputs)
    seen = again or next(iter(all_seen), None)
    left_out = work_units.not_to_compare(fixture) if pipelined else set()
    if pipelined:
        outputs, difference = _compare_by_key(fixture, trace, rules, left_out)
    else:
        outputs, difference = _compare_by_step(fixture, trace, rules, all_seen)

    if seen is not None and seen.failure.kind == "invariant":
        verdict = Verdict("invariant_violated", fixture.seq_of(seen.step), seen.failure.subject)
    elif seen is not None:
        verdict = Verdict("still_failing" if again else "new_failure", fixture.seq_of(seen.step))
    elif difference is not None and not (pipelined and trace.incomplete):
        verdict = Verdict("diverged", fixture.seq_of(difference.step))
    elif trace.incomplete is not None:
        verdict = Verdict("incomplete", fixture.seq_of(trace.last_step))
    elif fixture.failure.kind in failures.NOT_THE_BUILDS:
        verdict = Verdict("ok")
    else:
        verdict = Verdict("fixed" if changed else "not_reproduced")

    omissions = list(dict.fromkeys([*fixture.omissions, *trace.omissions]))
    judgement = Judgement(
        fixture, trace, verdict, seen, again is not None, outputs, difference, omissions, pipelined, trace.incomplete
    )
    _account_for_earlier_units(judgement, has_left_out=bool(left_out))
    if changed or not judgement.reproduced:  # the recorded build is known to fail so, whatever it was told here
        _account_for_borrowed_answers(judgement)
    if not _went_as_recorded(judgement):
        _note_redaction(judgement, changed)
        _account_for_tap_faults(judgement)
        _account_for_omissions(judgement, changed)
    _add_notes(judgement)
    return judgement


def allowing_redacted_topics(fixture: Fixture, rules: Rules) -> Rules:
    """Outputs to a topic that redaction left out have nothing to be compared with."""
    left_out = [it.subject for it in fixture.omissions if it.kind == "redacted" and it.reason == "it is left out"]
    if not left_out:
        return rules
    topics = [f"topic:{subject.removeprefix('the topic ')}" for subject in left_out]
    return Rules([*(":".join(rule) for rule in rules.declared), *topics])


def _compare_by_step(
    fixture: Fixture, trace: Trace, rules: Rules, seen: list[Seen]
) -> tuple[Comparison, Difference | None]:
    """Compares each step's outputs with that step's recorded ones. Also returns the first in a healthy step."""
    outputs, unsettled, failed = Comparison(rules), unsettled_steps(fixture), {it.step for it in seen}
    cut_short = failed | (set() if trace.finished or trace.exited else {trace.last_step})
    of_steps = [fixture.effects_in(PROLOGUE), *(step.effects for step in fixture.steps[: trace.last_step + 1])]
    if fixture.recorded_steps is not None:
        del of_steps[fixture.recorded_steps + 1 :]
    for index, (recorded, played) in enumerate(zip(of_steps, trace.played, strict=False), PROLOGUE):
        replayed = played.effects
        if index == PROLOGUE and fixture.snapshot is not None:
            # What other tasks did during the first poll is in the part of the run that such a fixture leaves out.
            replayed = replayed[: trace.effects_before_start]
        if index in cut_short or (index in unsettled and fixture.failure.kind in failures.NOT_THE_BUILDS):
            outputs.add_common(index, recorded, replayed)
        elif index not in unsettled:
            outputs.add(index, recorded, replayed)
    return outputs, next((it for it in outputs.differences if it.step not in unsettled | failed), None)


def _compare_by_key(
    fixture: Fixture, trace: Trace, rules: Rules, left_out: set[int]
) -> tuple[Comparison, Difference | None]:
    outputs, steps = Comparison(rules), fixture.steps[: fixture.recorded_steps]
    recorded = [(index, it) for index, step in enumerate(steps) for it in step.effects if id(it) not in left_out]
    kept = compare_pipelined(outputs, fixture, recorded, trace)
    outputs.compared -= len(outputs.differences) - len(kept)
    outputs.differences = kept
    return outputs, min(outputs.differences, key=lambda it: it.step, default=None)


def _went_as_recorded(judgement: Judgement) -> bool:
    """If so, nothing that the recording lacks has mattered."""
    return judgement.verdict.word == "ok" or (judgement.reproduced and judgement.difference is None)


def _make_incomplete(judgement: Judgement) -> None:
    """The verdict becomes `incomplete` at the first step that did not go as recorded."""
    fixture = judgement.fixture
    steps = [it.step for it in (judgement.difference, judgement.seen) if it is not None]
    judgement.verdict = Verdict("incomplete", fixture.seq_of(min(steps, default=fixture.header.failing_step)))


def _subjects(omissions: list[Omission]) -> str:
    names = [omission.subject for omission in omissions[:_NAMED_OMISSIONS]]
    return "; ".join([*names, "…"] if len(omissions) > _NAMED_OMISSIONS else names)


def _note_redaction(judgement: Judgement, changed: bool) -> None:
    if not any(omission.kind == "redacted" for omission in judgement.omissions):
        return
    if changed:
        note = "The fixture is redacted. Only the recorded build shows if that kept the outcome; diff runs both."
    elif all(omission.kind in ("redacted", "secret") for omission in judgement.omissions):
        note = "Redaction changed the outcome: with pseudonyms, the recorded build does not do what it did."
    else:
        note = "Redaction, or another omission, changed the outcome: the recorded build does not do what it did."
    judgement.notes.append(note)


def _account_for_borrowed_answers(judgement: Judgement) -> None:
    """The real dependency might have answered otherwise, and the build might then not have failed."""
    fixture, seen = judgement.fixture, judgement.seen
    if seen is None:
        return
    in_its_step = judgement.trace.step(seen.step).failures
    nth = in_its_step.index(seen.failure) if seen.failure in in_its_step else len(in_its_step)
    if earlier := [answer for answer in judgement.borrowed if answer.precedes(seen.step, nth)]:
        judgement.doubted, call = earlier[-1], earlier[-1].asked
        request = shorten(call.request_json, 200)
        judgement.needed = f"the real answer to {call.seam} {call.operation} {request}"
        judgement.notes.append(
            f"The build comes out {judgement.verdict.text}, but only after a borrowed answer: {earlier[-1].reason}. "
            "The real one may differ, so try this build against the dependency itself."
        )
        first = min(earlier[0].step, judgement.difference.step if judgement.difference else seen.step)
        judgement.verdict = Verdict("incomplete", fixture.seq_of(first))


def _account_for_earlier_units(judgement: Judgement, has_left_out: bool) -> None:
    """A task or job from before the snapshot is not run. So neither its silence nor its survival is the build's doing.

    The exception is a worker that the replay starts anew, which shows by making the recorded one's outputs.
    """
    fixture, difference, word = judgement.fixture, judgement.difference, judgement.verdict.word
    earlier = work_units.begun_earlier(fixture) if difference is not None else {}
    failed = work_units.failed_earlier(fixture)
    if earlier or failed or has_left_out:
        judgement.omissions.append(work_units.BEGUN_EARLIER)
    missing = difference.expected if difference and difference.actual is None and word == "diverged" else None
    lacks_output = any(record is missing for records in earlier.values() for record in records)
    if lacks_output or (word == "fixed" and failed and not work_units.shows_in_healthy_steps(fixture, failed)):
        judgement.needed = "the start of a task or job that began before the window"
        _make_incomplete(judgement)


def _account_for_tap_faults(judgement: Judgement) -> None:
    """After a fault in the tap, an unknown part of the run is missing. That can fail a good build or pass a bad one."""
    # Without further snapshots, the window only starts earlier.
    faults = [it for it in judgement.fixture.omissions if it.kind == SEAM_FAULT and it.subject != "snapshots"]
    if not faults:
        return
    cause = f"a fault in kreplay stopped the recording of {_subjects(faults)}"
    if judgement.verdict.word == "incomplete":
        judgement.notes.append(f"The likely cause: {cause}.")
    else:
        judgement.notes.append(f"The build comes out {judgement.verdict.text}, but {cause}, so that proves nothing.")
        judgement.needed = judgement.needed or f"what kreplay failed to record: {_subjects(faults)}"
        _make_incomplete(judgement)


def _account_for_omissions(judgement: Judgement, changed: bool) -> None:
    verdict = judgement.verdict
    omitted = [it for it in judgement.omissions if it.kind != supplied.OMISSION_KIND]  # `meaning` tells of those
    lacking = [omission for omission in omitted if omission.kind != "secret"]
    if not omitted or verdict.word == "incomplete":
        return
    names = _subjects(lacking or omitted)
    if lacking and not changed and not judgement.reproduced:
        # The recorded build itself goes another way, and the recording is known to lack something.
        _make_incomplete(judgement)
        judgement.notes.append(f"The recorded build comes out {verdict.text} without what was omitted: {names}.")
    elif lacking or verdict.word != "fixed":
        judgement.notes.append(f"This verdict may depend on what was omitted: {names}.")


def _add_notes(judgement: Judgement) -> None:
    fixture, trace, notes = judgement.fixture, judgement.trace, judgement.notes
    recorded, seen = fixture.failure, judgement.seen
    if failures.may_be_out_of_memory(recorded) and judgement.verdict.word != "still_failing":
        notes.append("The recorded run may have been killed from outside; no replay can repeat that.")
    if seen and not judgement.reproduced and seen.failure.kind != "invariant":
        if failures.same_kind(recorded, seen.failure):
            where = f", in {recorded.frame.function}" if recorded.frame else ""
            notes.append(f"The recorded failure was another one: {failures.summary(recorded)[:300]}{where}.")
        if seen.failure.kind in ("logged_error", "dead_letter"):
            notes.append(f"If this is how the fix is meant to handle it, add --allow failure:{seen.failure.kind}.")
    if trace.exited and seen is None:
        notes.append("The build exited with status 0 during the last step instead of polling again.")
    healthy = range(min(trace.last_step, fixture.header.failing_step))
    recorded_calls = (record for index, record in fixture.rare_records if index in healthy)
    if _commits(recorded_calls) and not any(_commits(it.calls) for it in trace.played):
        notes.append("The recorded run committed offsets, and this build never does.")
    if has_only_inputs(fixture):
        notes.append("No outputs and no failure were recorded, so this says only whether the build gets through.")


def _commits(records: Iterable[object]) -> bool:
    return any(map(is_commit, records))
