"""`kreplay shadow`: try a candidate build on a service's live traffic."""

import math
from pathlib import Path
from typing import Any

import click

from kreplay.cli import connections, daemons, options, terminal
from kreplay.cli.options import option
from kreplay.infra import logs
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import UsageError
from kreplay.model.payloads import shorten
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.server.shadow.exporter import Exporter
from kreplay.server.shadow.findings import MEANINGS
from kreplay.server.shadow.rounds import Shadow

_SHOWN = 20


@options.command("shadow", "kreplay shadow --service ledger --build . --journal redis://redis:6379/0 --for 600")
@option("--service", required=True, metavar="NAME")
@options.build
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
    service: str,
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
) -> int:
    """Replay a service's live, healthy traffic on a candidate build, and report which output fields would change.

    It produces nothing. With no --for or --messages it goes on until Ctrl-C, and reports then.
    """
    if not (journal or spool):
        raise UsageError("shadow needs a journal to follow", "Give --journal redis://… or --spool DIR.")
    logs.configure()
    stop, measures, source = daemons.stop_on_signals(), Metrics("shadow"), connections.open_journal(journal, spool)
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
        terminal.say()
        rows = (
            (
                row["destination"],
                shorten(row["field"], 60),
                f"{row['changed']:,} of {row['of']:,} ({row['changed'] / row['of']:.1%})",
                " → ".join(shorten(row["example"][side], 40) for side in ("live", "candidate")),
            )
            for row in report["fields"][:_SHOWN]
        )
        terminal.table(("destination", "field", "changes in", "for example"), rows)
    if len(report["fields"]) > _SHOWN:
        terminal.say((f"{len(report['fields']) - _SHOWN:,} more fields; --json lists them", "dim"))
