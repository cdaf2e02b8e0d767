import math
import threading
import time
from pathlib import Path
from typing import Any

import click

from kreplay.cli import daemons, options, terminal
from kreplay.cli.options import option
from kreplay.infra import logs
from kreplay.infra import metrics as table
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import NotFound, Unreachable, UsageError
from kreplay.model.payloads import shorten
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.server.shadow import Findings, Shadow
from kreplay.storage.journal.base import Journal
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.journal.streams import RedisJournal

_SHOWN = 20
_MEANINGS = {
    "ok": "the candidate does as the live build did",
    "diverged": "the candidate would change outputs",
    "new_failure": "the candidate fails on healthy traffic",
    "incomplete": "what was recorded is not enough to judge all the traffic",
    "unverified": "there was no healthy message to try",
}


@options.command("shadow", "kreplay shadow --service ledger --build . --journal redis://redis:6379/0 --for 600")
@option("--service", required=True, metavar="NAME")
@options.build
@option("--journal", metavar="URL", help="The Redis that the service's sidecar writes to.")
@option("--spool", type=click.Path(path_type=Path), metavar="DIR", help="Or, beside the service, its spool.")
@option("--for", "seconds", type=click.FloatRange(0), metavar="SECONDS", help="End after this long; 0 for one round.")
@option("--messages", type=click.IntRange(1), metavar="COUNT", help="End once this many have been seen.")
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
    logs.configure()
    stop, measures, source = daemons.stop_on_signals(), Metrics("shadow"), _open_journal(journal, spool)
    with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as candidate:
        shadow = Shadow(source, service, candidate, read_config(Path.cwd()).rules(allow))
        if not shadow.runs():
            others = ", ".join(sorted({it.service for it in source.runs() if not it.ended})[:20])
            hint = f"It has runs of: {others}." if others else "Is a sidecar writing to this journal?"
            raise NotFound(f"the journal has no live run of {service}", hint)
        if metrics:
            measures.serve(metrics)
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        _follow(shadow, _Exporter(measures, service), stop, deadline, messages or math.inf, every)
    report = shadow.findings.as_json() | {"service": service, "build": build}
    options.print_json(report) if as_json else _print(report)
    return int(report["verdict"] != "ok")


def _open_journal(url: str | None, spool: Path | None) -> Journal:
    if not (url or spool):
        raise UsageError("shadow needs a journal to follow", "Give --journal redis://… or --spool DIR.")
    return RedisJournal(url) if url else LocalJournal(Path(str(spool), "journal"))


class _Exporter:
    """Field names stay out of the metrics and the log: the keys of a payload can be data."""

    def __init__(self, measures: Metrics, service: str) -> None:
        self._measures, self._service = measures, service
        self._exported: dict[tuple[Any, ...], int] = {}

    def export(self, found: Findings) -> None:
        failed = found.failures.total()
        totals: dict[tuple[Any, ...], int] = {
            (table.SHADOW_MESSAGES, "compared"): found.messages,
            (table.SHADOW_MESSAGES, "unreached"): found.unreached,
            (table.SHADOW_FAILURES,): failed,
        }
        for where, count in found.outputs.items():
            totals[table.SHADOW_OUTPUTS, where, "changed"] = found.changed[where]
            totals[table.SHADOW_OUTPUTS, where, "same"] = count - found.changed[where]
        if totals != self._exported:
            logs.log.info("so far", messages=found.messages, changed_outputs=found.changed.total(), failures=failed)
        for key, total in totals.items():
            self._measures.of(key[0], self._service, *key[1:]).inc(max(0, total - self._exported.get(key, 0)))
        self._exported = totals


def _follow(
    shadow: Shadow, exporter: _Exporter, stop: threading.Event, deadline: float, enough: float, every: float
) -> None:
    found, outage = shadow.findings, logs.Outage("the journal")
    while True:
        try:
            for info in shadow.runs():
                if not stop.is_set():
                    shadow.look(info)
                    exporter.export(found)
            outage.over()
        except Unreachable as error:
            outage.note(error.message)
            found.note("The journal was unreachable for a time.")
        left = deadline - time.monotonic()
        if left <= 0 or found.messages + found.unreached >= enough or stop.wait(min(every, left)):
            return


def _print(report: dict[str, Any]) -> None:
    verdict, outputs = report["verdict"], report["outputs"]
    terminal.say((verdict, "bold green" if verdict == "ok" else "bold red"), "  ", (_MEANINGS[verdict], "dim"))
    unreached = f"; {report['unreached_messages']:,} more came after it had stopped" * bool(
        report["unreached_messages"]
    )
    terminal.facts(
        [
            ("messages", f"{report['messages']:,} in {terminal.count(report['windows'], 'window')}{unreached}"),
            ("outputs", f"{outputs['changed']:,} of {outputs['compared']:,} would change"),
            *(("fails", f"{it['failure']}, {terminal.count(it['count'], 'time')}") for it in report["failures"]),
            *(("note", note) for note in report["notes"]),
        ]
    )
    if report["fields"]:
        terminal.say()
        rows = (
            (
                it["destination"],
                shorten(it["field"], 60),
                f"{it['changed']:,} of {it['of']:,} ({it['changed'] / it['of']:.1%})",
                " → ".join(shorten(it["example"][side], 40) for side in ("live", "candidate")),
            )
            for it in report["fields"][:_SHOWN]
        )
        terminal.table(("destination", "field", "changes in", "for example"), rows)
    if len(report["fields"]) > _SHOWN:
        terminal.say((f"{len(report['fields']) - _SHOWN:,} more fields; --json lists them", "dim"))
