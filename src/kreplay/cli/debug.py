"""`kreplay debug`: replay a fixture in a debugger."""

import sys
from importlib import import_module, util

import click

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.model import describe, failures
from kreplay.model.fixture import Fixture
from kreplay.model.payloads import printable, shorten
from kreplay.replay.builds import open_build
from kreplay.storage.store import catalog
from kreplay.tools.debugger import debug


@options.command(
    "debug", "kreplay debug 3f9a1c", "kreplay debug 3f9a1c --at 31", "kreplay debug 3f9a1c --listen --port 5678"
)
@options.fixture
@options.build
@option("--at", type=click.IntRange(0), metavar="SEQ", help="Stop before the step that holds this record.")
@option("--listen", is_flag=True, help="Wait on 127.0.0.1 for an editor to attach through debugpy.")
@option(
    "--port", type=click.IntRange(0, 65535), default=5678, metavar="PORT", help="For --listen; 0 picks a free port."
)
@options.environment
@options.words
def command(
    reference: str,
    store: str,
    build: str,
    at: int | None,
    listen: bool,
    port: int,
    env: tuple[str, ...],
    words: tuple[str, ...],
) -> None:
    """Replay a fixture in pdb, and stop at the failure. The sandbox also applies to what you type."""
    fixture = catalog.open_fixture(reference, store)
    if not listen and sys.stdin.isatty() and util.find_spec("readline"):
        import_module("readline")  # gives input() its line editing
    console = _TerminalConsole(fixture)
    with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as opened:
        judgement = debug(fixture, opened, console, at, port if listen else None)
    if judgement is None:
        return
    # No verdict is printed, because the user may have changed anything from the debugger.
    if (seen := judgement.seen) is not None:
        where = describe.failure_place(fixture, seen.step)
        terminal.say(f"The replay ended. It failed at {where}: {shorten(failures.summary(seen.failure), 200)}")
    elif judgement.trace.incomplete:
        terminal.say(f"The replay ended early, because it needs {judgement.trace.incomplete}.")
    else:
        terminal.say(
            "The replay ended with no failure.", "" if console.has_stopped else " To stop at a step, give --at."
        )


class _TerminalConsole:
    """Implements `tools.debugger.Console`."""

    def __init__(self, fixture: Fixture) -> None:
        self._fixture = fixture
        self.has_stopped = False

    def stopped(self, step: int, reason: str) -> None:
        self.has_stopped = True
        terminal.say(("stopped", "bold"), f" at {describe.failure_place(self._fixture, step)}: {shorten(reason, 300)}")

    def waiting_for_editor(self, port: int) -> None:
        terminal.say(f"Waiting for an editor to attach at 127.0.0.1:{port}")

    def read_command(self, output: str) -> str | None:
        text, newline, prompt = printable(output, keep="\n\t").rpartition("\n")
        click.echo(text + newline, nl=False)
        while True:
            try:
                line = input(prompt)
            except KeyboardInterrupt:
                click.echo()
                continue
            except EOFError:
                click.echo()
                return None
            if not sys.stdin.isatty():
                click.echo(printable(line))  # so that a piped session reads like a typed one
            return line
