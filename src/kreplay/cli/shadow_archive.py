"""`kreplay shadow --since`: its own options, how it runs on cores or on workers, and its report in the terminal."""

import shlex
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from kreplay.cli import archiving, connections, reports, terminal
from kreplay.cli import options as shared
from kreplay.cli.options import option
from kreplay.infra import kafka
from kreplay.infra.files import write_for_user
from kreplay.infra.processes import cores
from kreplay.model import amounts, describe, text
from kreplay.model.errors import Unreachable, UsageError
from kreplay.model.lifecycle import FrozenBuild
from kreplay.model.payloads import shorten
from kreplay.model.rules import Rules
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.store import JobStore
from kreplay.server.shadow import group, pull_requests, tasks
from kreplay.server.shadow import reports as shadow_reports
from kreplay.server.shadow.reports import Report, Request
from kreplay.server.shadow.tally import Tally
from kreplay.storage.archive import coverage
from kreplay.storage.store.objects import Store

_FILE = click.Path(path_type=Path)
_SHOWN_FIELDS, _SHOWN_FAILURES, _SHOWN_GAPS = 20, 5, 3
Play = Callable[[list[tasks.Task]], Iterable[Tally]]

options = shared.together(
    shared.store,
    archiving.period,
    option("--baseline", metavar="BUILD", help="Compare with this build's outputs, not with the recorded ones."),
    option("--continuous", is_flag=True, help="Carry the build's own state through each run. It is slower."),
    option("--markdown", type=_FILE, metavar="FILE", help="Also write a summary for a pull request, without values."),
    option("--junit", type=_FILE, metavar="FILE", help="Also write JUnit XML."),
    shared.strict,
    shared.hang_after,
    archiving.jobs,
    option(
        "--bootstrap", metavar="HOST:PORT", help="Use the workers at this broker. BUILD is then one of their names."
    ),
    connections.kafka_settings,
    option(
        "--wait", type=shared.SECONDS, default=600, metavar="SECONDS", help="Give up on workers that stall this long."
    ),
)


@dataclass(frozen=True)
class ArchiveOptions:
    """The values of `options`."""

    store: str
    since: str | None
    until: str | None
    baseline: str | None
    continuous: bool
    markdown: Path | None
    junit: Path | None
    strict: bool
    hang_after: float | None
    jobs: int | None
    bootstrap: str | None
    kafka_config: Path | None
    kafka_option: tuple[str, ...]
    wait: float


def run(
    given: ArchiveOptions, service: str, build: str, allow: tuple[str, ...], env: dict[str, str], words: tuple[str, ...]
) -> Report:
    allow = (*read_config(Path.cwd()).allow, *allow)
    Rules(allow)  # reports a malformed rule now, not in every task
    settings = tasks.Settings(
        *amounts.period(given.since, given.until, time.time()), allow, given.continuous, given.hang_after
    )
    store, request = (
        Store(given.store),
        Request(text.well_formed(service), build, given.baseline, settings, given.strict),
    )
    with ExitStack() as opened:
        if given.bootstrap and (words or env):
            raise UsageError("the workers run their builds with their own command and variables", "Leave these out.")
        if given.bootstrap:
            play = _on_workers(given, store, request)
        else:
            candidate = opened.enter_context(open_build(build, words, env))
            baseline = opened.enter_context(open_build(given.baseline, words, env)) if given.baseline else None
            play = partial(tasks.on_cores, store, settings, candidate, baseline, given.jobs or cores())
        with terminal.progress("replaying messages") as progress:
            report = shadow_reports.run(store, request, play, progress)
    try:
        shadow_reports.save(store, report)
    except Unreachable:
        report["notes"].append("This report is not in Studio, because the store did not accept it.")
    if given.markdown:
        write_for_user(given.markdown, text.encode(pull_requests.as_markdown(report)))
    if given.junit:
        write_for_user(given.junit, pull_requests.as_junit(report))
    return report


def _on_workers(given: ArchiveOptions, store: Store, request: Request) -> Play:
    sender = kafka.Sender(kafka.settings_from(str(given.bootstrap), given.kafka_config, given.kafka_option))
    sender.check()
    registry = BuildRegistry(JobStore(store), {}, use_advertised=True)
    candidate = registry.look_up(request.build)
    baseline = registry.look_up(request.baseline) if request.baseline else None
    job = group.Job(
        settings=structs.replace(request.settings, allow=(*candidate.rules, *request.settings.allow)),
        candidate=FrozenBuild(candidate.name, candidate.digest),
        baseline=None if baseline is None else FrozenBuild(baseline.name, baseline.digest),
    )
    return partial(group.on_workers, store, sender, request.service, job, given.wait)


def print_report(report: Report, given: ArchiveOptions) -> None:
    store_option = archiving.store_option(given.store)
    build_option = "" if given.bootstrap or report["build"] == "." else f" --build {shlex.quote(report['build'])}"

    def step(at: dict[str, Any]) -> str:
        return f"{at['fixture']} --at {at['seq']}{store_option}"

    verdict, outputs, covered = report["verdict"], report["outputs"], report["coverage"]
    terminal.say((verdict, "bold green" if verdict == "ok" else "bold red"), "  ", (report["meaning"], "dim"))
    period = f", from {covered['since']} to {covered['until']}" if covered["segments"] else ""
    allowed = f"; {outputs['allowed']:,} more in an allowed way" if outputs["allowed"] else ""
    judged = f"{terminal.count(report['messages'], 'message')} in {terminal.count(report['segments'], 'segment')}"
    terminal.facts(
        [
            ("judged", judged + period),
            ("outputs", f"{outputs['changed']:,} of {outputs['compared']:,} would change{allowed}"),
            ("baseline", report["baseline"] or ""),
            ("allowed", ", ".join(report["rules"])),
            *(row for unjudged in report["unjudged"] for row in _unjudged_rows(unjudged, step(unjudged["first"]))),
            *(("not checked", what) for what in report["unchecked"]),
            *(("gap", coverage.gap_text(gap)) for gap in covered["gaps"][:_SHOWN_GAPS]),
        ]
    )
    for failure in report["failures"][:_SHOWN_FAILURES]:
        first = failure["first"]
        terminal.say()
        terminal.say((failure["failure"], "bold red"), f", {terminal.count(failure['count'], 'time')}")
        rows = [("message", failure["message"]), ("first", f"{describe.place(first)}, {first['time']}")]
        terminal.facts([*rows, ("debug it", f"kreplay debug {step(first)}{build_option}")])
    if len(report["failures"]) > _SHOWN_FAILURES:
        terminal.say((f"{len(report['failures']) - _SHOWN_FAILURES:,} more failures; --json lists them", "dim"))
    if fields := report["fields"]:
        print_fields(fields)
        terminal.say()
        rules = dict.fromkeys(row["rule"] for row in fields[:_SHOWN_FIELDS] if row["rule"])
        allow = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
        terminal.facts(
            [("see the first", f"kreplay inspect {step(fields[0]['example']['at'])}"), ("if intended", allow)]
        )
    reports.print_notes(report["notes"])


def _unjudged_rows(unjudged: dict[str, Any], step: str) -> list[tuple[str, str]]:
    summary = f"{terminal.count(unjudged['messages'], 'message')}: {unjudged['meaning']}"
    if unjudged["reason"] == "after_failure":
        return [("not judged", summary)]
    return [("not judged", summary), ("", unjudged["detail"]), ("", f"the first: kreplay inspect {step}")]


def print_fields(fields: list[dict[str, Any]]) -> None:
    """The table of changed fields, which a shadow of live traffic has too."""
    terminal.say()
    rows = (
        (
            row["destination"],
            shorten(row["field"], 60),
            f"{row['changed']:,} of {row['of']:,} ({row['changed'] / row['of']:.1%})",
            " → ".join(shorten(row["example"][side], 40) for side in ("live", "candidate")),
        )
        for row in fields[:_SHOWN_FIELDS]
    )
    terminal.table(("destination", "field", "changes in", "for example"), rows)
    if len(fields) > _SHOWN_FIELDS:
        terminal.say((f"{len(fields) - _SHOWN_FIELDS:,} more fields; --json lists them", "dim"))
