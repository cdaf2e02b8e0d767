"""Old against new: the function behind `kreplay diff`. docs/verification.md gives the rules in prose."""

import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kreplay.diff import batches
from kreplay.diff.baseline import with_baseline
from kreplay.diff.classify import Finding, Scales, drops_silently, excusing_nonsense
from kreplay.diff.report import BLOCKING, Diff
from kreplay.diff.runner import VariantRunner, play_all, tight_caps
from kreplay.diff.variants import Variant, variants_of
from kreplay.formats.known import Formats
from kreplay.model import failures, limits, verdicts
from kreplay.model.comparison import Difference
from kreplay.model.divergence import first_difference, first_differing_step
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Verdict
from kreplay.replay.builds import Build
from kreplay.replay.execution import Progress, execute
from kreplay.replay.host_client import HostClient

ENOUGH_REPRODUCING = 10
_CONFIRMED_STALLS = 2


def formats_for(fixture: Fixture, build: Build, schemas: Iterable[Path] = ()) -> Formats:
    return Formats(fixture, schemas, itertools.islice((it for it in build.sources() if it.suffix == ".avsc"), 100))


def diff(
    fixture: Fixture,
    old: Build,
    new: Build,
    rules: Rules | None = None,
    budget: int | None = None,
    schemas: Iterable[Path] = (),
    hang_after: float | None = None,
    progress: Progress = lambda done, total: None,
) -> Diff:
    """`budget` is the most variants to try. Raises NotReplayable or BuildDidNotStart."""
    fixture = with_baseline(fixture, old, hang_after)
    rules, shared = rules or Rules(), max(fixture.header.failing_step, 0)
    with HostClient(fixture, old, hang_after) as old_host, HostClient(fixture, new, hang_after) as new_host:
        with ThreadPoolExecutor(2) as pool:
            running = [pool.submit(execute, fixture, host, rules, shared=shared) for host in (old_host, new_host)]
            formats = formats_for(fixture, old, schemas)
            report = Diff(fixture, running[0].result(), running[1].result(), rules)
        report.parting = _parting(report)
        if verdict := _judge_the_incident(report):
            report.verdict = verdict
            return report
        caps = tight_caps(old_host, [report.old, report.new])
        trial = _Trial(
            report, *(VariantRunner(fixture, host, caps, report.old.pipelined) for host in (old_host, new_host))
        )
        runs_away = fixture.failure.kind == "hang" or failures.may_be_out_of_memory(fixture.failure)
        is_slow = runs_away or not (old_host.can_fork and new_host.can_fork)
        budget = budget or (limits.VARIANTS_WHEN_SLOW if is_slow else limits.VARIANTS)
        report.verdict = trial.judge_the_batch() or trial.judge_variants(formats, budget, progress)
    return report


def _parting(report: Diff) -> int | None:
    old, new = report.old.judgement.trace, report.new.judgement.trace
    return first_differing_step(old, new, report.rules, range(PROLOGUE, len(report.fixture.steps)))


def _judge_the_incident(report: Diff) -> Verdict | None:
    """The verdict, if the fixture itself settles it: the old build must fail on it, and the new one get through."""
    fixture, old, new = report.fixture, report.old.judgement, report.new.judgement
    nothing_to_fix = fixture.failure.kind in failures.NOT_THE_BUILDS
    if old.verdict.word in ("incomplete", "nondeterministic"):
        return old.verdict
    if not nothing_to_fix and not old.reproduced:
        report.warnings.append("The old build does not fail as recorded. Is --old the build that failed?")
        return Verdict("not_reproduced")
    if new.seen is not None:
        return new.verdict
    report.difference = new.difference
    if old.difference is not None:
        report.warnings.append("The old build strays from the recording, so the builds are compared with each other.")
        report.difference = _difference_between(report)
    if new.verdict.word == "nondeterministic":
        return new.verdict
    if report.difference is not None:
        return Verdict("regressed", fixture.seq_of(report.difference.step))
    if new.trace.incomplete is not None:
        return Verdict("incomplete", fixture.seq_of(new.trace.last_step))
    return Verdict("ok") if nothing_to_fix else None


def _difference_between(report: Diff) -> Difference | None:
    old, new = report.old.judgement.trace, report.new.judgement.trace
    unsettled = verdicts.unsettled_steps(report.fixture)
    reached = range(PROLOGUE, min(old.last_step, new.last_step, len(report.fixture.steps)))
    healthy = (index for index in reached if index not in unsettled and not old.step(index).failures)
    return first_difference(old, new, report.rules, healthy)


class _Trial:
    def __init__(self, report: Diff, old: VariantRunner, new: VariantRunner) -> None:
        self._report, self._old, self._new = report, old, new
        incident = report.old.judgement.seen
        assert incident is not None
        self._step = incident.step
        self._scales = Scales(incident.failure, report.rules, old.play)
        self._innocent: Sequence[int] = ()

    def judge_the_batch(self) -> Verdict | None:
        report, fixture, step = self._report, self._report.fixture, self._step
        whole = report.new.judgement.trace
        silent = drops_silently(fixture, whole, step)
        if 0 <= step < len(fixture.steps) and len(fixture.steps[step].messages) > 1:
            self._innocent = batches.innocent(fixture, step, self._old_gets_through)
            reduced = batches.with_only(fixture, step, self._innocent)
            old, new = self._old.play(reduced), self._new.play(reduced, generously=True)
            report.difference = batches.lost_output(reduced, step, old, new, whole, report.rules)
            silent = len(whole.step(step).effects) <= len(new.step(step).effects) and not whole.step(step).logged
        if silent:
            report.warnings.append("The new build drops the failing message with no output and no log line.")
        return Verdict("regressed", fixture.seq_of(step)) if report.difference else None

    def _old_gets_through(self, fixture: Fixture) -> bool:
        trace = self._old.play(fixture)
        return trace.incomplete is None and self._scales.first_failure(fixture, trace) is None

    def _choose(self, formats: Formats, budget: int) -> list[Variant]:
        """In a batch, the variants of its guilty messages: by now the old build has shown which those are."""
        innocent = {(self._step, nth) for nth in self._innocent}
        worthwhile = (it for it in variants_of(self._report.fixture, formats) if it.origin.changed not in innocent)
        chosen = list(itertools.islice(worthwhile, budget + 1))
        self._report.has_more_variants = len(chosen) > budget
        return chosen[:budget]

    def judge_variants(self, formats: Formats, budget: int, progress: Progress) -> Verdict:
        report, variants = self._report, self._choose(formats, budget)
        old, new = play_all([self._old, self._new], [variant.fixture for variant in variants], progress)
        stalls = 0
        for variant, old_trace, new_trace in zip(variants, old, new, strict=True):
            weighed = self._scales.weigh(variant, old_trace, new_trace)
            if weighed.finding in BLOCKING and _met_a_cap(new_trace) and stalls < _CONFIRMED_STALLS:
                # The caps are tight; a fix is not rejected on them alone.
                new_trace = self._new.play(variant.fixture, generously=True)
                weighed = self._scales.weigh(variant, old_trace, new_trace)
                stalls += _met_a_cap(new_trace)
            report.weighed.append(weighed)
        report.weighed = excusing_nonsense(report.weighed)
        for worst in report.having(*BLOCKING)[:1]:
            assert worst.seen is not None
            word = "variant_failed" if worst.finding is Finding.STILL_FAILS else "regressed"
            return Verdict(word, worst.variant.fixture.seq_of(worst.seen.step), worst.variant.number)
        return Verdict("fixed" if report.reproducing >= ENOUGH_REPRODUCING else "unverified")


def _met_a_cap(trace: Trace) -> bool:
    last = trace.played[-1].failures
    return any(it.kind == "hang" or it.subject == "SIGKILL" or it.type == "MemoryError" for it in last)
