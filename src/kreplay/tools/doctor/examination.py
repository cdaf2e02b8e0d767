"""The doctor's course: record, cut, replay, and gather the findings."""

import signal
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from kreplay.model.errors import BuildDidNotStart, NotReplayable
from kreplay.model.fixture import Fixture
from kreplay.model.records import Omission
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Judgement
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.tools.doctor import findings
from kreplay.tools.doctor.cuts import cut_both
from kreplay.tools.doctor.recording import Plan, Recording, record
from kreplay.tools.doctor.report import Finding, Replayed, Report

RUNS = 2  # of each fixture
Progress = Callable[[int, int], None]


def record_briefly(plan: Plan, progress: Progress) -> Recording:
    """Raises BuildDidNotStart when the service ended before its first poll."""
    with tempfile.TemporaryDirectory(prefix="kreplay-doctor-") as scratch:
        recording = record(plan, Path(scratch).resolve(), progress)
    if recording.status and not recording.saw("polled") and not recording.saw("client"):
        raise BuildDidNotStart(f"the service {_ending(recording)} before its first poll", "See its output above.")
    return recording


def examine(plan: Plan, recording: Recording, rules: Rules, progress: Progress) -> Report:
    report = Report(ending=_ending(recording))
    report.findings += [*findings.of_sightings(recording.sightings), *_of_the_run(recording)]
    try:
        fixtures, omissions = _fixtures(recording, plan.messages)
    except NotReplayable as error:
        report.findings.append(Finding("problem", "recording", error.message, "Run the doctor again."))
        return report
    if fixtures:
        report.messages = fixtures[0].message_count
        _replay_all(report, fixtures, omissions, Build(".", Path.cwd().resolve(), plan.command), rules, progress)
    if fixtures and (len(fixtures) < 2 or not report.messages):
        what = "no message came after a snapshot" if report.messages else "no message arrived"
        remedy = "Send the service a few messages meanwhile, or raise --seconds."
        report.findings.append(Finding("warning", "recording", what, remedy))
    report.findings = sorted(
        dict.fromkeys(report.findings), key=lambda it: (it.level, it.file is None, it.file or "", it.line or 0)
    )
    return report


def _ending(recording: Recording) -> str:
    if recording.status is None:
        return "was killed, having outlasted SIGTERM" if recording.killed else "was stopped with SIGTERM"
    if recording.status < 0:
        return f"died of signal {-recording.status} ({signal.strsignal(-recording.status)})"
    return f"exited with status {recording.status}"


def _of_the_run(recording: Recording) -> Iterator[Finding]:
    if not recording.saw("started"):
        remedy = "Start it with Python 3.10 or later, without -I, -E or -S, and leave PYTHONPATH to it."
        yield Finding("problem", "recording", "the tap was never loaded", remedy)
    elif not recording.saw("client") and not (recording.saw("polled") and (recording.windows or recording.fatal)):
        remedy = "Check that the command starts a consumer of a supported client, and read its output above."
        yield Finding("problem", "recording", "no poll of a Kafka consumer was recorded", remedy)
    for failure in (it.failure for it in recording.incidents if it.failure.kind != "manual"):
        remedy = "Record it with `kreplay run` to get its fixture."
        yield findings.of_failure("warning", "failure", "failed while it was recorded", failure, remedy)


def _fixtures(recording: Recording, messages: int) -> tuple[list[Fixture], list[Omission]]:
    """Of the run that failed, or else of the busiest."""
    if (fatal := recording.fatal) is not None:
        # Only a process that ends in good order waits for the doctor to read all of its window.
        window = recording.windows.get(fatal.header.run) if recording.saw("ending") else None
        return cut_both(window, fatal.failure, messages) if window else ([fatal], [])
    cuts = [cut_both(window, None, messages) for window in recording.windows.values()]
    return max(cuts, key=lambda it: it[0][0].message_count, default=([], []))


def _is_as_recorded(judgement: Judgement) -> bool:
    return judgement.verdict.word in ("ok", "still_failing") and judgement.difference is None


def _replay_all(
    report: Report, fixtures: list[Fixture], omissions: list[Omission], build: Build, rules: Rules, progress: Progress
) -> None:
    strays: dict[str, Finding] = {}
    omissions = [*omissions, *(it for fixture in fixtures for it in fixture.omissions)]
    for done, fixture in enumerate(fixtures):
        progress(done, len(fixtures))
        try:
            judgement = replay(fixture, build, rules, RUNS).judgement
        except (BuildDidNotStart, NotReplayable) as error:
            report.replays.append(Replayed(fixture.start, error.code, as_recorded=False))
            strays[fixture.start] = Finding("problem", "replay", error.message, error.hint)
            continue
        outputs, right = judgement.outputs, _is_as_recorded(judgement)
        replayed = Replayed(fixture.start, judgement.verdict.text, right, judgement.messages)
        report.replays.append(replace(replayed, outputs_compared=outputs.compared, outputs_identical=outputs.identical))
        omissions += judgement.omissions
        if not right and not _is_named(judgement, report.findings):
            strays[fixture.start] = findings.of_replay(judgement)
    lacking = list(findings.of_omissions(omissions, fixtures[0], all(it.as_recorded for it in report.replays)))
    if "genesis" in strays or any(it.kind == "state" for it in lacking):
        strays.pop("snapshot", None)  # its cause has been named
    report.findings += [*lacking, *strays.values()]


def _is_named(judgement: Judgement, found: list[Finding]) -> bool:
    """Whether the replay ended at something that the probe has already placed."""
    needed = judgement.trace.incomplete or ""
    words = {"connection": "connection", "client": "connection", "program": "program", "fork": "child process"}
    return any(words.get(it.kind, "\0") in needed for it in found)
