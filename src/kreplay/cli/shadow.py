"""`kreplay shadow`: try a candidate build on a service's archived or live traffic."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kreplay.cli import archiving, connections, daemons, options, shadow_archive, terminal
from kreplay.cli.options import option
from kreplay.infra import logs
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import UsageError
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.server.shadow.exporter import Exporter
from kreplay.server.shadow.findings import MEANINGS
from kreplay.server.shadow.rounds import Shadow

_LIVE_OPTIONS = ("journal", "spool", "seconds", "messages", "every", "metrics")


@options.command(
    "shadow",
    "kreplay shadow --service ledger --store s3://incidents/kreplay --since 24h --build .",
    "kreplay shadow --service ledger --build . --journal redis://redis:6379/0 --for 600",
)
@archiving.service
@options.build
@shadow_archive.options
@connections.journal_or_spool
@option("--for", "seconds", type=click.FloatRange(0), metavar="SECONDS", help="End after this long; 0 for one round.")
@option("--messages", type=click.IntRange(1), metavar="COUNT", help="End after this many messages.")
@option("--every", type=options.SECONDS, default=2.0, metavar="SECONDS", help="The pause between two rounds.")
@option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here.")
@options.allow
@options.environment
@options.as_json
@options.words
def command(
    service: str | None,
    build: str,
    journal: str | None,
    spool: Path | None,
    seconds: float | None,
    messages: int | None,
    every: float,
    metrics: str | None,
    allow: tuple[str, ...],
    env: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...],
    **archive_options: Any,
) -> int:
    """Replay a service's real traffic on a candidate build, and report what would change. It produces nothing.

    With --since it plays the archive in --store, which `sidecar --archive` keeps.

    With --journal or --spool it follows live traffic. Without --for or --messages it then goes on until Ctrl-C.
    """
    archive = shadow_archive.ArchiveOptions(**archive_options)
    _refuse_options_of_the_other_kind(is_archive=bool(archive.since))
    if archive.since:
        service = service or archiving.only_archived_service(archive.store)
        report = shadow_archive.run(archive, service, build, allow, options.pairs(env, "--env", "NAME=VALUE"), words)
        if as_json:
            options.print_json(report)
        else:
            shadow_archive.print_report(report, archive)
        return int(report["verdict"] != "ok")
    if not (journal or spool):
        hint = "Give --since 24h for the archive, or --journal redis://… or --spool DIR for live traffic."
        raise UsageError("shadow needs traffic to replay", hint)
    logs.configure()
    stop, measures, source = daemons.stop_on_signals(), Metrics("shadow"), connections.open_journal(journal, spool)
    if not service:
        live = (run.service for run in source.runs() if not run.ended)
        service = archiving.only_service(live, "the journal", "Is a sidecar writing to this journal?")
    with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as candidate:
        shadow = Shadow(source, service, candidate, read_config(Path.cwd()).rules(allow))
        shadow.require_live_run()
        if metrics:
            measures.serve(metrics)
        duration = math.inf if seconds is None else seconds
        shadow.follow(stop, duration, messages or math.inf, every, Exporter(measures, service).export)
    report = shadow.findings.as_json() | {"service": service, "build": build}
    if as_json:
        options.print_json(report)
    else:
        _print(report)
    return int(report["verdict"] != "ok")


def _refuse_options_of_the_other_kind(is_archive: bool) -> None:
    """Only on the command line: variables such as KREPLAY_STORE are often set for other commands."""
    context = click.get_current_context()
    names = _LIVE_OPTIONS if is_archive else [field.name for field in fields(shadow_archive.ArchiveOptions)]
    for parameter in context.command.params:
        if parameter.name in names and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE:
            flag = parameter.opts[0]
            if is_archive:
                raise UsageError(f"{flag} is for live traffic, and --since for the archive", "Leave one of them out.")
            raise UsageError(f"{flag} is for the archive, which needs --since", "Add, for example, --since 24h.")


def _print(report: dict[str, Any]) -> None:
    verdict, outputs = report["verdict"], report["outputs"]
    terminal.say((verdict, "bold green" if verdict == "ok" else "bold red"), "  ", (MEANINGS[verdict], "dim"))
    skipped = report["unreached_messages"]
    unreached = f"; {skipped:,} more came after the candidate had stopped" if skipped else ""
    terminal.facts(
        [
            ("messages", f"{report['messages']:,} in {terminal.count(report['windows'], 'window')}{unreached}"),
            ("outputs", f"{outputs['changed']:,} of {outputs['compared']:,} would change"),
            *(
                ("fails", f"{failure['failure']}, {terminal.count(failure['count'], 'time')}")
                for failure in report["failures"]
            ),
            *(("note", note) for note in report["notes"]),
        ]
    )
    if report["fields"]:
        shadow_archive.print_fields(report["fields"])
