"""`kreplay demo`: run the demo and describe each step."""

import os
import shlex
import shutil
import sys
import webbrowser
from pathlib import Path
from typing import Any

import click

from kreplay.cli import daemons, options, terminal
from kreplay.cli import serve as serve_command
from kreplay.cli.options import option
from kreplay.infra import logs
from kreplay.model import describe
from kreplay.model.verdicts import PASSING
from kreplay.server.studio.server import Server, open_studio
from kreplay.storage.store.objects import Store
from kreplay.tools.demo import scenario
from kreplay.tools.demo.scenario import Outcome

_JOURNALS = {"redis": "a real redis-server", "local": "a local folder (no redis-server is on PATH)"}


@options.command("demo", "kreplay demo", "kreplay demo --serve")
@option("--folder", type=click.Path(path_type=Path), default="kreplay-demo", help="Where to leave builds and fixture.")
@option("--serve", is_flag=True, help="Then open Studio on the demo's incident and replays.")
@serve_command.listen
@options.as_json
def command(folder: Path, serve: bool, listen: str, as_json: bool) -> None:
    """Record an example service as it crashes, then replay the crash and check two fixes.

    Everything runs on this machine, on loopback.
    """
    server = Server(listen) if serve else None
    outcome = scenario.run_demo(folder, (lambda *_: None) if as_json else _print_phase)
    if as_json:
        options.print_json(vars(outcome) | {"folder": str(folder)} | ({"studio": server.url} if server else {}))
    else:
        _print_next_steps(outcome)
    if server:
        _serve_studio(server, folder, quietly=as_json)


def _serve_studio(server: Server, folder: Path, quietly: bool) -> None:
    logs.configure()
    stop = daemons.stop_on_signals()
    if not quietly:
        terminal.say()
        terminal.say(("Studio is at ", "bold"), (server.url, "bold cyan"), "  Ctrl-C ends it.")
        # Without a display, this would start a text browser that takes over the terminal.
        if sys.stdout.isatty() and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}):
            webbrowser.open(server.url)
    server.serve(open_studio(Store(str(folder / "fixtures")), scenario.builds_in(folder)), stop)


def _heading(words: str) -> None:
    terminal.say()
    terminal.say((words, "bold"))


def _print_phase(phase: scenario.Phase, outcome: Outcome) -> None:
    if phase == "started":
        terminal.say(("kreplay records an example service, a wallet ledger", "bold"))
        store = str(outcome.folder / "fixtures")
        terminal.facts(
            [("broker", "librdkafka's mock cluster"), ("journal", _JOURNALS[outcome.journal]), ("store", store)]
        )
    elif phase == "incident":
        incident, failure = outcome.incident, outcome.incident["failure"]
        _heading(
            f"The ledger handles {len(outcome.events) - 1} events, then crashes (exit status {outcome.exit_status})"
        )
        terminal.facts(
            [
                ("message", outcome.events[failure["at"]["offset"]]),
                ("from", describe.place(failure["at"])),
                ("failure", f"{failure['type']}: {failure['message']}"),
                ("where", failure["where"]),
                ("fixture", f"{incident['id']}, {Path(incident['uri']).stat().st_size:,} bytes"),
            ]
        )
        _heading("The worker replays the recording (a fixture) on the build that crashed, and on a fix")
    else:
        if sum("variants" in result for result in outcome.results) == 1 and "variants" in outcome.results[-1]:
            _heading("A fix must also survive variants: copies of the incident with something changed")
        _print_result(outcome.results[-1])


def _print_result(result: dict[str, Any]) -> None:
    style = "bold green" if result["verdict"] in PASSING else "bold red"
    outputs, variants = result.get("outputs"), result.get("variants")
    detail = f"{outputs['identical']} of {outputs['compared']} outputs identical" if outputs else ""
    if variants:
        detail = f"passes {variants['passing']} of the {variants['reproducing']} variants that crash the old build"
    terminal.say(f"  {result['build']:<15}", (f"{result['text']:<22}", style), detail)
    for failed in variants["failed"][:3] if variants else ():
        terminal.say((f"    {failed['number'] or failed['find']:>3}  {failed['change']}", "dim"))


def _print_next_steps(outcome: Outcome) -> None:
    terminal.say()
    added = outcome.outputs_after - outcome.outputs_before
    terminal.say((f"The replays put {terminal.count(added, 'message')} on the ledger's topics.", "dim"))
    _heading("Try it yourself")
    fixture, program = outcome.incident["id"][:8], Path(sys.argv[0]).absolute()
    terminal.say(f"  cd {shlex.quote(str(outcome.folder))}")
    if program.name == "kreplay" and shutil.which("kreplay") != str(program):
        terminal.say(f"  export PATH={shlex.quote(str(program.parent))}:$PATH")
    for words in (
        "list",
        f"inspect {fixture}",
        f"replay {fixture} --build {scenario.CRASHING}",
        f"diff {fixture} --old {scenario.CRASHING} --new {scenario.PARTIAL}",
        f"shrink {fixture} --build {scenario.CRASHING} --output small.kreplay",
    ):
        terminal.say(f"  kreplay {words}")
