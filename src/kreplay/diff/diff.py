"""Old against new: the function behind `kreplay diff`. docs/verification.md gives the rules in prose."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kreplay.diff import batches
from kreplay.diff.analysis import IncidentAnalysis, formats_for
from kreplay.diff.assessor import Assessor
from kreplay.diff.baseline import with_baseline
from kreplay.diff.branches import untaken_branches
from kreplay.diff.cause import Cause, find_cause
from kreplay.diff.changes import changed_fields, differences_from_the_recording, why_the_old_build_strays
from kreplay.diff.classify import REFUSALS, Finding
from kreplay.diff.constants import Constants
from kreplay.diff.editing import Steps
from kreplay.diff.finds import make_finds
from kreplay.diff.mutators.reads import time_of_day
from kreplay.diff.mutators.world import zone_named
from kreplay.diff.report import Diff
from kreplay.diff.runner import VariantRunner, tight_caps
from kreplay.diff.search import ENOUGH_REPRODUCING, Search
from kreplay.diff.sources import Sources, read_sources
from kreplay.diff.stacking import Stacker
from kreplay.diff.trial import Trial, drops_silently, new_failures
from kreplay.diff.variants import VariantMaker, variants_of
from kreplay.model import failures, limits, verdicts
from kreplay.model.comparison import Difference, differences_in_step
from kreplay.model.divergence import differing_steps, first_differing_step
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Verdict
from kreplay.replay.builds import Build
from kreplay.replay.execution import Progress, execute
from kreplay.replay.host_client import HostClient
from kreplay.tap.replay.coverage import lines_of

_FATAL = ("crash", "killed", "hang")
_NAMED_FIELDS = 4


def diff(
    fixture: Fixture,
    old: Build,
    new: Build,
    rules: Rules | None = None,
    budget: int | None = None,
    schemas: Iterable[Path] = (),
    hang_after: float | None = None,
    progress: Progress = lambda done, total: None,
    strict: bool = False,
) -> Diff:
    """`budget` is the most variants to try. Raises NotReplayable or BuildDidNotStart.

    With `strict`, a nearby weakness rejects the fix too, and a pass that leaves something unchecked is `unverified`.
    """
    fixture = with_baseline(fixture, old, hang_after)
    rules, shared = rules or Rules(), max(fixture.header.failing_step, 0)
    with (
        HostClient(fixture, old, hang_after, coverage=True) as old_host,
        HostClient(fixture, new, hang_after, coverage=True) as new_host,
    ):
        with ThreadPoolExecutor(2) as pool:
            running = [pool.submit(execute, fixture, host, rules, shared=shared) for host in (old_host, new_host)]
            analysis = IncidentAnalysis(fixture, formats_for(fixture, old, schemas))
            report = Diff(fixture, running[0].result(), running[1].result(), rules, strict)
        if kind := _refusal_in_place_of_a_crash(report):
            report.rules = Rules([*(":".join(rule) for rule in rules.declared), f"failure:{kind}"])
            report.new = execute(fixture, new_host, report.rules, shared=shared)
            what = "sends the failing message to a dead-letter topic" if kind == "dead_letter" else "logs an error"
            report.unchecked.append(f"whether the new build is right to refuse: it {what} and goes on")
        is_settled = _judge_the_incident(report)
        if report.old.judgement.reproduced:
            caps, pipelined = tight_caps(old_host, [report.old, report.new]), report.old.pipelined
            with (
                VariantRunner(fixture, old_host, caps, pipelined) as old_runner,
                VariantRunner(fixture, new_host, caps, pipelined) as new_runner,
            ):
                experiments = _Experiments(report, analysis, old_runner, new_runner)
                cause = report.cause = experiments.find_cause()
                if report.changed_fields and experiments.changes_follow_from(cause):
                    is_settled = False
                if experiments.fails_only_at_some_times() or not (is_settled or experiments.loses_healthy_messages()):
                    experiments.search(cause, read_sources(fixture, old, new), budget or limits.VARIANTS, progress)
    report.unchecked += report.new.judgement.unchecked()
    if new.answers and report.outcomes and not report.new.judgement.supplied:
        report.unchecked.append("the supplied answers: a variant may have used them")
    _require_evidence(report)
    report.rests_on_supplied_answers = bool(report.new.judgement.supplied or (new.answers and report.outcomes))
    if report.rests_on_supplied_answers and verdicts.RESTS_ON_SUPPLIED_ANSWERS not in report.meaning:
        report.meaning += verdicts.RESTS_ON_SUPPLIED_ANSWERS
    return report


def _refusal_in_place_of_a_crash(report: Diff) -> str | None:
    """The kind of failure, if the new build only dead-letters or logs the message that stopped the old one."""
    incident, seen = report.old.judgement.seen, report.new.judgement.seen
    if incident is None or seen is None or incident.failure.kind not in _FATAL or seen.step != incident.step:
        return None
    return seen.failure.kind if seen.failure.kind in REFUSALS else None


def _judge_the_incident(report: Diff) -> bool:
    """True if the fixture itself settles the verdict: the old build must fail on it, and the new one get through."""
    fixture, old, new = report.fixture, report.old.judgement, report.new.judgement
    report.parting = first_differing_step(old.trace, new.trace, report.rules, range(PROLOGUE, len(fixture.steps)))
    report.strayed_fields = changed_fields(differences_from_the_recording(report.old))
    nothing_to_fix = fixture.failure.kind in failures.NOT_THE_BUILDS
    if old.verdict.word in ("incomplete", "nondeterministic"):
        report.conclude(old.verdict, f"for the old build: {old.meaning}")
    elif not nothing_to_fix and not old.reproduced:
        report.warnings.append("The old build does not fail as recorded. Is --old the build that failed?")
        report.conclude(Verdict("not_reproduced"))
    elif new.seen is not None or new.verdict.word in ("incomplete", "nondeterministic"):
        report.conclude(new.verdict, f"for the new build: {new.meaning}")
    elif differences := _changed_outputs(report):
        report.difference, report.changed_fields = differences[0], changed_fields(differences)
        meaning = f"the new build changes {len(differences):,} of the outputs for healthy messages"
        report.conclude(Verdict("regressed", fixture.seq_of(differences[0].step)), meaning)
    elif new.trace.incomplete is not None:
        report.conclude(Verdict("incomplete", fixture.seq_of(new.trace.last_step)))
    elif nothing_to_fix:
        report.conclude(Verdict("ok"), new.meaning if new.verdict.word == "ok" else "")
    else:
        return False
    return True


def _changed_outputs(report: Diff) -> list[Difference]:
    """Against the recording; but against the old build where that itself differs from the recording."""
    if report.old.judgement.difference is None:
        return differences_from_the_recording(report.new)
    old, new = report.old.judgement.trace, report.new.judgement.trace
    unsettled = verdicts.unsettled_steps(report.fixture)
    reached = range(PROLOGUE, min(old.last_step, new.last_step, len(report.fixture.steps)))
    healthy = (index for index in reached if index not in unsettled and not old.step(index).failures)
    return [it for step in differing_steps(old, new, report.rules, healthy) for it in step.differences]


def _require_evidence(report: Diff) -> None:
    """Turns a pass into `unverified` if the old build does not give the recorded outputs, or `strict` asks for more."""
    if report.old.judgement.difference is not None and report.verdict.word != "not_reproduced":
        fields = [f"{it.destination} {it.field}" for it in report.strayed_fields]
        named = ", ".join(fields[:_NAMED_FIELDS]) + (", …" if len(fields) > _NAMED_FIELDS else "")
        cause, remedy = why_the_old_build_strays(report.old)
        report.warnings.append(
            f"The old build strays from the recording in {named}. The likely cause: {cause}. {remedy}"
            " If those fields are harmless, --allow them."
        )
        if report.verdict.word in verdicts.PASSING:
            meaning = (
                "the old build does not give the recorded outputs, so the replays may not show what production does"
            )
            report.conclude(Verdict("unverified"), meaning)
    if report.strict and (verdict := report.verdict.strictly(report.not_covered())) != report.verdict:
        report.conclude(verdict, "nothing failed, but some things were not covered, which --strict does not accept")


class _Experiments:
    """What takes changed copies of the fixture. The old build is known to fail as recorded."""

    def __init__(self, report: Diff, analysis: IncidentAnalysis, old: VariantRunner, new: VariantRunner) -> None:
        self._report, self._fixture, self._analysis, self._old, self._new = report, report.fixture, analysis, old, new
        assert report.old.judgement.seen is not None
        self._incident = report.old.judgement.seen
        step, steps = self._incident.step, self._fixture.steps
        self._is_a_batch = 0 <= step < len(steps) and len(steps[step].messages) > 1
        self._innocent: Sequence[int] = ()  # the messages of a failing batch that the old build gets through
        if self._is_a_batch:
            self._innocent = batches.innocent(
                self._fixture, step, lambda it: self._on_the_old_build(it.steps) is not None
            )

    def find_cause(self) -> Cause:
        return find_cause(self._analysis, self._on_the_old_build, self._innocent)

    def _on_the_old_build(self, steps: Steps) -> bool | None:
        """None if it does not get through, and else whether it runs the line where the incident was raised."""
        changed = self._fixture.derive(steps, self._fixture.header.failing_step, "an experiment", recorded_steps=0)
        trace, failure = self._old.play(changed, covered=True), self._incident.failure
        if trace.incomplete is not None or new_failures(changed, trace, self._report.rules):
            return None
        if trace.arcs is None or failure.frame is None or failure.type is None or not failure.frame.own:
            return True
        return any(failure.frame.line in arc for arc in lines_of(failure.frame.file, trace.arcs))

    def changes_follow_from(self, cause: Cause) -> bool:
        """Whether the changed outputs all stem from a cause in an earlier message, which a fix may well refuse.

        They do if the builds agree on every output once that cause is healed.
        """
        report, fixture = self._report, self._fixture
        steps = cause.healed(fixture.steps, in_healthy_steps_too=cause.stands_out) if cause.comes_earlier else None
        if steps is None or report.old.pipelined or report.new.judgement.trace.incomplete is not None:
            return False
        healed = fixture.derive(steps, fixture.header.failing_step, "with the cause healed", recorded_steps=0)
        old, new = self._old.play_plainly(healed), self._new.play_plainly(healed)
        if first_differing_step(old, new, report.rules, range(PROLOGUE, fixture.header.failing_step)) is not None:
            return False
        report.difference = None
        report.unchecked.append("whether the changed outputs are right: they follow from the message with the cause")
        return True

    def fails_only_at_some_times(self) -> bool:
        """Whether the new build gets further, reads the clock where the recording does not, and fails by that reading.

        Such a fix is partial, as it would be had the incident come at another hour.
        """
        fixture, step, new = self._fixture, self._incident.step, self._report.new.judgement
        if (
            new.seen is None
            or new.seen.step != step
            or not new.trace.improvised_reads
            or not 0 <= step < len(fixture.steps)
        ):
            return False
        times = time_of_day(fixture.steps, step, zone_named(fixture.process.time_zone))
        variants = (fixture.derive(it.steps, step, it.change, recorded_steps=step) for it in times)
        return any(not new_failures(it, self._new.play(it), self._report.rules) for it in variants)

    def loses_healthy_messages(self) -> bool:
        """Whether the new build changes or drops the outputs for the other messages of a failing batch."""
        report, fixture, step = self._report, self._fixture, self._incident.step
        whole = report.new.judgement.trace
        is_silent = drops_silently(fixture, whole, step)
        if self._is_a_batch:
            reduced = batches.with_only(fixture, step, self._innocent)
            old, new = self._old.play(reduced), self._new.play_plainly(reduced)
            report.difference = batches.lost_output(reduced, step, old, new, whole, report.rules)
            report.batch_outputs = len(old.step(step).effects)
            is_silent = len(whole.step(step).effects) <= len(new.step(step).effects) and not whole.step(step).logged
        if is_silent:
            report.warnings.append("The new build drops the failing message with no output and no log line.")
        if report.difference is not None:
            between = differences_in_step(step, old.step(step).effects, new.step(step).effects, report.rules)
            report.changed_fields = changed_fields(between or [report.difference])
            meaning = "the new build loses or changes outputs for the healthy messages of the failing batch"
            report.conclude(Verdict("regressed", fixture.seq_of(step)), meaning)
        return report.difference is not None

    def search(self, cause: Cause, sources: Sources, budget: int, progress: Progress) -> None:
        report, fixture, incident = self._report, self._fixture, self._incident.failure
        if fixture.header.failing_step == PROLOGUE:
            return report.conclude(Verdict("unverified"), "the incident came before any input, so it has no variants")
        constants = Constants([*sources.new, *(it for it in sources.old if it.name in sources.changed_lines)])
        assessor = Assessor(cause, Constants(sources.old), constants)
        stacker = Stacker(cause, assessor, constants, report.new.judgement.trace.improvised_reads > 0)
        trial = Trial(self._old, self._new, incident, cause, assessor, report.rules, report.strict)
        search = Search(trial, variants_of(fixture, self._analysis.formats), VariantMaker(fixture), stacker, sources)
        failures_are_slow = incident.kind == "hang" or failures.may_be_out_of_memory(incident)
        report.outcomes = search.run(budget, failures_are_slow, progress)
        report.has_more_variants = search.has_more
        report.finds = make_finds(report.failed, self._old, self._new, report.rules)
        in_the_window = self._new.arcs_of_the_window()
        report.sources, report.arcs = sources, None if in_the_window is None else search.arcs | in_the_window
        if not report.finds and report.new.judgement.seen is not None:
            return None  # the failure on the incident itself stands
        if not report.finds:
            self._note_what_was_not_covered(sources)
        return report.conclude(*_verdict_of_the_search(report))

    def _note_what_was_not_covered(self, sources: Sources) -> None:
        report = self._report
        if report.arcs is None:
            report.unchecked.append("the patch's branches: the new build's agent is too old to measure coverage")
        else:
            report.paths = len({it.arcs for it in report.outcomes})
            report.untaken_branches = untaken_branches(sources, report.arcs)
        if not sources.new:
            report.unchecked.append("the constants and branches in the code: its source could not be read")
        formats = self._analysis.formats
        report.warnings += formats.warnings
        for subject in self._analysis.failing[:1]:
            if problem := subject.document.problem:
                report.has_undecoded_payloads = True
                report.unchecked.append(f"the fields of the {subject.title}, which was varied as a whole: {problem}")
        if unanswered := report.having(Finding.UNANSWERED):
            report.unchecked.append(f"{len(unanswered):,} of the variants: they need an answer that was not recorded")


def _verdict_of_the_search(report: Diff) -> tuple[Verdict, str]:
    for find in report.finds[:1]:
        variant, seen, finding = find.example.variant, find.example.seen, find.example.finding
        assert seen is not None
        word = "regressed" if finding is Finding.REGRESSES else "variant_failed"
        meaning = {
            Finding.STILL_FAILS: "the fix is partial: the new build still fails on a variant of the incident",
            Finding.REGRESSES: "the new build fails on a variant that the old build gets through",
            Finding.OTHER_BUG: "the new build has a nearby weakness, which --strict does not accept",
        }[finding]
        verdict = Verdict(word, variant.fixture.seq_of(seen.step), variant.number or find.name)
        return verdict, meaning
    count = report.reproducing
    if count < ENOUGH_REPRODUCING:
        meaning = (
            f"nothing failed, but the old build fails on only {count} variants, and a pass needs {ENOUGH_REPRODUCING}"
        )
        return Verdict("unverified"), meaning
    meaning = f"the new build gets through the incident, and {count:,} variants that break the old one"
    return Verdict("fixed"), meaning + ("; a payload could not be decoded" if report.has_undecoded_payloads else "")
