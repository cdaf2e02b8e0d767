import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from kreplay.cli import options, terminal
from kreplay.cli import serve as serve_command
from kreplay.cli.options import option
from kreplay.model import describe
from kreplay.model.verdicts import PASSING
from kreplay.server.studio.server import Server
from kreplay.tools.demo import story
from kreplay.tools.demo.story import Outcome

_JOURNALS = {"redis": "a real redis-server", "local": "a local folder (no redis-server is on PATH)"}


@options.command("demo", "kreplay demo", "kreplay demo --serve")
@option("--folder", type=click.Path(path_type=Path), default="kreplay-demo", help="Where to leave builds and fixture.")
@option("--serve", is_flag=True, help="Then open Studio on the demo's incident and replays.")
@serve_command.listen
@options.as_json
def command(folder: Path, serve: bool, listen: str, as_json: bool) -> None:
    """Crash a wallet ledger, record it, and have the replay consumer judge the build and its fixes.

    Everything runs on this machine, on loopback.
    """
    server = Server(listen) if serve else None
    outcome = story.tell(folder, (lambda *_: None) if as_json else _narrate)
    if as_json:
        options.print_json(vars(outcome) | {"folder": str(folder)} | ({"studio": server.url} if server else {}))
    else:
        _close(outcome)
    if server:
        serve_command.serve_demo(server, folder, quietly=as_json)


def _heading(words: str) -> None:
    terminal.say()
    terminal.say((words, "bold"))


def _narrate(scene: str, outcome: Outcome) -> None:
    if scene == "parts":
        terminal.say(("A wallet ledger runs under the tap, with a sidecar and a worker beside it", "bold"))
        store = str(outcome.folder / "fixtures")
        terminal.facts(
            [("broker", "librdkafka's mock cluster"), ("journal", _JOURNALS[outcome.journal]), ("store", store)]
        )
    elif scene == "incident":
        incident, failure = outcome.incident, outcome.incident["failure"]
        _heading(
            f"It handles {len(outcome.events) - 1} events, and exits with status {outcome.exit_status} on the next"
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
        _heading("The worker replays the fixture against each build that a trigger names")
    else:
        if sum("variants" in result for result in outcome.results) == 1 and "variants" in outcome.results[-1]:
            _heading("A fix counts only when it also survives variants of the incident")
        _print_result(outcome.results[-1])


def _print_result(result: dict[str, Any]) -> None:
    style = "bold green" if result["verdict"] in PASSING else "bold red"
    outputs, variants = result.get("outputs"), result.get("variants")
    detail = f"{outputs['identical']} of {outputs['compared']} outputs identical" if outputs else ""
    if variants:
        detail = f"passes {variants['passing']} of the {variants['reproducing']} variants that crash the old build"
    terminal.say(f"  {result['build']:<15}", (f"{result['text']:<22}", style), detail)
    for failed in variants["failed"][:3] if variants else ():
        terminal.say((f"    {failed['number']:>3}  {failed['change']}", "dim"))


def _close(outcome: Outcome) -> None:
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
        f"replay {fixture} --build {story.CRASHING}",
        f"diff {fixture} --old {story.CRASHING} --new {story.PARTIAL}",
        f"shrink {fixture} --build {story.CRASHING} --output small.kreplay",
    ):
        terminal.say(f"  kreplay {words}")
