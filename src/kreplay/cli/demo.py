"""`kreplay demo`: run the demo and describe each step."""

import os
import shlex
import shutil
import sys
import webbrowser
from pathlib import Path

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
    """Record an example service as it crashes, replay the crash, check two fixes, and use the archive.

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
    printers = {
        "started": _print_parts,
        "incident": _print_incident,
        "result": _print_result,
        "found": _print_found,
        "shadow": _print_shadow,
    }
    printers[phase](outcome)


def _print_parts(outcome: Outcome) -> None:
    terminal.say(("kreplay records an example service, a wallet ledger", "bold"))
    store = str(outcome.folder / "fixtures")
    terminal.facts([("broker", "librdkafka's mock cluster"), ("journal", _JOURNALS[outcome.journal]), ("store", store)])


def _print_incident(outcome: Outcome) -> None:
    incident, failure = outcome.incident, outcome.incident["failure"]
    _heading(
        f"1. The ledger handles {len(outcome.events) - 1} events, then crashes (exit status {outcome.exit_status})"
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
    _heading("2. Replay the recording (a fixture) on the build that crashed, and on a fix")


def _print_verdict(build: str, verdict: str, text: str, detail: str) -> None:
    terminal.say(f"  {build:<16}", (f"{text:<21} ", "bold green" if verdict in PASSING else "bold red"), detail)


def _print_detail(text: str) -> None:
    terminal.say((f"    {text}", "dim"))


def _print_result(outcome: Outcome) -> None:
    result = outcome.results[-1]
    verdict = result["build"], result["verdict"], result["text"]
    if "variants" not in result:
        outputs = result["outputs"]
        _print_verdict(*verdict, f"{outputs['identical']} of {outputs['compared']} outputs identical")
        return
    if result["build"] == scenario.PARTIAL:
        _heading("3. Find the cause, then search for a variant of the incident that still breaks each fix")
        terminal.say(f"  Cause: {result['cause']['text']}")
    variants = result["variants"]
    tried, failed = terminal.count(variants["generated"], "variant"), variants["failed"]
    if failed:
        _print_verdict(*verdict, f"{tried} tried; it still fails on {len(failed):,}")
    else:
        _print_verdict(*verdict, f"{tried} tried; it passes {variants['passing']:,} that crash the old build")
    for variant in failed[:2]:
        _print_detail(f"variant {variant['number'] or variant['find']}, {variant['change']}")


def _print_found(outcome: Outcome) -> None:
    _heading(f"4. Healthy traffic is archived too. Which message led to the output {scenario.QUESTION}?")
    for hit in outcome.found:
        terminal.facts([("message", outcome.events[hit["offset"]]), ("from", describe.place(hit))])


def _print_shadow(outcome: Outcome) -> None:
    _heading("5. Before merging a change, replay the archive on it")
    verdict, outputs = outcome.shadow["verdict"], outcome.shadow["outputs"]
    _print_verdict(
        scenario.CHANGE, verdict, verdict, f"{outputs['changed']} of {outputs['compared']} outputs would change"
    )
    for row in outcome.shadow["fields"]:
        _print_detail(f"{row['destination']} {row['field']}: {row['example']['live']} → {row['example']['candidate']}")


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
        f"find --output {scenario.QUESTION}",
        f"shadow --since 7d --build {scenario.CHANGE}",
    ):
        terminal.say(f"  kreplay {words}")
