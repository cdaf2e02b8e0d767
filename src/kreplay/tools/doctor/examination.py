"""The doctor's steps: record the service, make fixtures, replay them, and collect the findings."""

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
from kreplay.tools.doctor.fixtures import fixtures_from
from kreplay.tools.doctor.recording import Plan, Recording, record
from kreplay.tools.doctor.report import Finding, Replayed, Report

RUNS = 2  # how often each fixture is replayed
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
    report.findings += [*findings.of_observations(recording.observations), *_findings_about_run(recording)]
    try:
        fixtures, omissions = _fixtures(recording, plan.messages)
    except NotReplayable as error:
        report.findings.append(Finding("problem", "recording", error.message, "Run the doctor again."))
        return report
    if fixtures:
        report.messages = fixtures[0].message_count
        _replay_all(report, fixtures, omissions, Build(".", Path.cwd().resolve(), plan.command), rules, progress)
    if fixtures and (len(fixtures) < 2 or not report.messages):
        what = (
            "too few messages arrived to test restoring the service's state"
            if report.messages
            else "no message arrived"
        )
        remedy = "Send the service a few messages while the doctor runs, or raise --seconds."
        report.findings.append(Finding("warning", "recording", what, remedy))
    report.findings = sorted(
        dict.fromkeys(report.findings),
        key=lambda found: (found.level, not found.file, found.file or "", found.line or 0),
    )
    return report


def _ending(recording: Recording) -> str:
    if recording.status is None:
        return "did not exit on SIGTERM, and was killed" if recording.killed else "was stopped with SIGTERM"
    if recording.status < 0:
        return f"died of signal {-recording.status} ({signal.strsignal(-recording.status)})"
    return f"exited with status {recording.status}"


def _findings_about_run(recording: Recording) -> Iterator[Finding]:
    if not recording.saw("started"):
        remedy = "Start it with Python 3.10 or later, without -I, -E or -S, and do not overwrite PYTHONPATH."
        yield Finding("problem", "recording", "kreplay was never loaded into the service", remedy)
    elif not recording.saw("client") and not (recording.saw("polled") and (recording.windows or recording.fatal)):
        remedy = "Check that the command starts a consumer of a supported client, and read its output above."
        yield Finding("problem", "recording", "no poll of a Kafka consumer was recorded", remedy)
    for failure in (fixture.failure for fixture in recording.incidents if fixture.failure.kind != "manual"):
        remedy = "Record it with `kreplay run` to get its fixture."
        yield findings.of_failure(
            "warning", "failure", "the service failed while it was being recorded", failure, remedy
        )


def _fixtures(recording: Recording, messages: int) -> tuple[list[Fixture], list[Omission]]:
    """The fixtures of the run that failed, or else of the run with the most messages."""
    if (fatal := recording.fatal) is not None:
        # The whole window is available only if the process exited normally, since it then waits for the doctor.
        window = recording.windows.get(fatal.header.run) if recording.saw("ending") else None
        return fixtures_from(window, fatal.failure, messages) if window else ([fatal], [])
    by_run = [fixtures_from(window, None, messages) for window in recording.windows.values()]
    return max(by_run, key=lambda pair: pair[0][0].message_count, default=([], []))


def _is_as_recorded(judgement: Judgement) -> bool:
    return judgement.verdict.word in ("ok", "still_failing") and judgement.difference is None


def _replay_all(
    report: Report, fixtures: list[Fixture], omissions: list[Omission], build: Build, rules: Rules, progress: Progress
) -> None:
    unexplained: dict[str, Finding] = {}
    omissions = [*omissions, *(omission for fixture in fixtures for omission in fixture.omissions)]
    for done, fixture in enumerate(fixtures):
        progress(done, len(fixtures))
        try:
            judgement = replay(fixture, build, rules, RUNS).judgement
        except (BuildDidNotStart, NotReplayable) as error:
            report.replays.append(Replayed(fixture.start, error.code, as_recorded=False))
            unexplained[fixture.start] = Finding("problem", "replay", error.message, error.hint)
            continue
        outputs, as_recorded = judgement.outputs, _is_as_recorded(judgement)
        replayed = Replayed(fixture.start, judgement.verdict.text, as_recorded, judgement.messages)
        report.replays.append(replace(replayed, outputs_compared=outputs.compared, outputs_identical=outputs.identical))
        omissions += judgement.omissions
        if not as_recorded and not _is_explained(judgement, report.findings):
            unexplained[fixture.start] = findings.of_replay(judgement, report.findings)
    omitted = list(
        findings.of_omissions(omissions, fixtures[0], all(replayed.as_recorded for replayed in report.replays))
    )
    if "genesis" in unexplained or any(finding.kind == "state" for finding in omitted):
        unexplained.pop("snapshot", None)  # another finding already gives its cause
    report.findings += [*omitted, *unexplained.values()]


def _is_explained(judgement: Judgement, found: list[Finding]) -> bool:
    """Whether the replay stopped at something that an earlier finding already points to."""
    needed = judgement.trace.incomplete or ""
    words = {"connection": "connection", "client": "connection", "program": "program", "fork": "child process"}
    return any(words[finding.kind] in needed for finding in found if finding.kind in words)
