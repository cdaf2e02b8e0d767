"""`kreplay doctor`: check that a service can be recorded and replayed."""

import logging
import shlex
import signal
import sys
from pathlib import Path

import click

from kreplay.cli import connections, options, terminal
from kreplay.cli.options import option
from kreplay.cli.run import check_boundaries
from kreplay.infra import kafka, logs
from kreplay.model.describe import STARTS
from kreplay.model.errors import UsageError
from kreplay.replay.config import read_config
from kreplay.tap.core.settings import warn
from kreplay.tools.doctor.examination import RUNS, examine, record_briefly
from kreplay.tools.doctor.infrastructure import check_all
from kreplay.tools.doctor.recording import Plan
from kreplay.tools.doctor.report import MEANINGS, Report

_STYLES = {"ok": "green", "ready": "green", "skipped": "dim", "problem": "red", "not_ready": "red"}


@options.command(
    "doctor",
    "kreplay doctor -- python service.py",
    "kreplay doctor --journal redis://redis:6379/0 --store s3://incidents/kreplay --bootstrap kafka:9092 \\",
    "    -- python -m ledger",
    context_settings={"allow_interspersed_args": False},
)
@option(
    "--messages", type=click.IntRange(2, 100_000), default=100, metavar="N", help="Stop the service after N messages."
)
@option("--seconds", type=options.SECONDS, default=30, metavar="SECONDS", help="Or this long after its first poll.")
@option("--grace", type=options.SECONDS, default=30, metavar="SECONDS", help="Kill it this long after SIGTERM.")
@option("--package", multiple=True, metavar="NAME", help="As for `kreplay run`. Repeatable.")
@option("--boundary", multiple=True, metavar="MODULE:NAME", callback=check_boundaries, help="As for `kreplay run`.")
@option("--unmask", multiple=True, metavar="NAME", help="As for `kreplay run`. Repeatable.")
@options.allow
@option("--journal", metavar="URL", help="Check this Redis.")
@option("--store", metavar="URL", help="Check this store.")
@option("--bootstrap", metavar="HOST:PORT", help="Check the two topics on this broker.")
@connections.kafka_settings
@options.as_json
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    messages: int,
    seconds: float,
    grace: float,
    package: tuple[str, ...],
    boundary: tuple[str, ...],
    unmask: tuple[str, ...],
    allow: tuple[str, ...],
    journal: str | None,
    store: str | None,
    bootstrap: str | None,
    kafka_config: Path | None,
    kafka_option: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...],
) -> int:
    """Check, before any incident, that a service will replay, and say what to change if it will not.

    The service REALLY RUNS: it consumes, commits, produces and calls its dependencies, until it gets
    SIGTERM. Point it at an environment where that is safe.
    """
    own = {name for parameter in click.get_current_context().command.params for name in parameter.opts}
    if "--" not in sys.argv and (misplaced := [word for word in words if word.partition("=")[0] in own - {"words"}]):
        raise UsageError(
            f"{misplaced[0]} would go to the service", "Put the doctor's options first, and -- before COMMAND."
        )
    logs.configure(level=logging.ERROR)
    rules = read_config(Path.cwd()).rules(allow)
    settings = kafka.settings_from(bootstrap, kafka_config, kafka_option) if bootstrap else None
    checks = check_all(journal, store, settings)
    for_tap = {"KREPLAY_PACKAGE": " ".join(package), "KREPLAY_UNMASK": " ".join(unmask)}
    for_tap["KREPLAY_BOUNDARY"] = " ".join(boundary)
    plan = Plan(words, for_tap, messages, seconds, grace)
    for number in (signal.SIGTERM, signal.SIGHUP):  # treat these like Ctrl-C, so that the service is never left running
        signal.signal(number, signal.default_int_handler)
    warn(
        "starting the service for real: it will consume, commit and produce. "
        f"It gets SIGTERM once {messages:,} messages are recorded, or {seconds:g} s after its first poll."
    )
    with terminal.progress("recording") as progress:
        recording = record_briefly(plan, progress)
    with terminal.progress("replaying") as progress:
        report = examine(plan, recording, rules, progress)
    report.checks = checks
    if as_json:
        options.print_json(report.as_json())
    else:
        _print(report)
        _print_next_run(report, boundary, words)
    return int(report.verdict != "ready")


def _styled(word: str, width: int = 0) -> terminal.Part:
    return f"{word:<{width}}", f"bold {_STYLES.get(word, 'yellow')}"


def _print(report: Report) -> None:
    terminal.say(_styled(report.verdict), f"  {MEANINGS[report.verdict]}")
    rows = [("recorded", f"{terminal.count(report.messages, 'message')}; the service {report.ending}")]
    for replay in report.replays:
        outputs = f"{replay.outputs_identical:,} of {replay.outputs_compared:,} outputs identical"
        rows.append(
            (
                f"replayed from {STARTS[replay.start]}",
                f"{replay.text} in {RUNS} replays: {terminal.count(replay.messages, 'message')}, {outputs}",
            )
        )
    terminal.facts(rows)
    for finding in report.findings:
        terminal.say()
        terminal.say(_styled(finding.level, 9), (finding.place and f"{finding.place}  ", "cyan"), finding.what)
        terminal.say(" " * 9, finding.remedy)
    terminal.say()
    for check in report.checks:
        terminal.say(_styled(check.outcome, 9), f"{check.name}: {check.detail}")
        if check.remedy:
            terminal.say(" " * 9, check.remedy)


def _print_next_run(report: Report, given: tuple[str, ...], words: tuple[str, ...]) -> None:
    if suggested := [name for finding in report.findings for name in finding.boundaries if name not in given]:
        flags = [word for name in dict.fromkeys([*given, *suggested]) for word in ("--boundary", name)]
        terminal.say()
        terminal.say(("Next: ", "dim"), shlex.join(["kreplay", "doctor", *flags, "--", *words]))
