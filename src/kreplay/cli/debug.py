import socket
import sys
from contextlib import ExitStack
from importlib import import_module, util
from pathlib import Path
from typing import Any

import click

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.model import describe, failures
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.payloads import printable, shorten
from kreplay.replay.builds import open_build
from kreplay.replay.host_client import Probe
from kreplay.replay.probing import play_probed, step_at
from kreplay.storage.store import catalog
from kreplay.tap.core import channel

# These leave no exception to stand in, so the debugger stops before their step.
_WITHOUT_A_PLACE = ("killed", "hang", "lost", "manual")


class _Quit(Exception):
    pass


@options.command(
    "debug", "kreplay debug 3f9a1c", "kreplay debug 3f9a1c --at 31", "kreplay debug 3f9a1c --listen --port 5678"
)
@options.fixture
@options.build
@option("--at", type=click.IntRange(0), metavar="SEQ", help="Stop before the step that holds this record.")
@option("--listen", is_flag=True, help="Wait on 127.0.0.1 for an editor to attach through debugpy.")
@option("--port", type=click.IntRange(0, 65535), default=5678, metavar="PORT", help="For --listen; 0 takes any.")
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
    """Replay a fixture in pdb, and stop at the failure. The sandbox stays in force, also for what you type."""
    fixture = catalog.open_fixture(reference, store)
    step = None if at is None else step_at(fixture, at)
    if step is None and fixture.failure.kind in _WITHOUT_A_PLACE and fixture.steps:
        step = max(fixture.header.failing_step, 0)
    with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as opened, ExitStack() as stack:
        settings: dict[str, Any] = {"kind": "pdb", "step": step}
        session = _Session(fixture)
        if listen:
            settings |= {"kind": "editor", "debugpy": _debugpy_folder()}
            session.listener = stack.enter_context(_listen(port))
        elif sys.stdin.isatty() and util.find_spec("readline"):
            import_module("readline")  # gives input() its line editing
        try:
            judgement = play_probed(fixture, opened, Probe(settings, session.hear), patient=True)
        except _Quit:
            return
    seen = judgement.seen
    # No verdict: whoever sat at the debugger may have changed anything.
    if seen is not None:
        where = describe.failure_place(fixture, seen.step)
        terminal.say(f"The replay ended. It failed at {where}: {shorten(failures.summary(seen.failure), 200)}")
    elif judgement.trace.incomplete:
        terminal.say(f"The replay ended for want of {judgement.trace.incomplete}.")
    else:
        terminal.say("The replay ended with no failure.", " To stop at a step, give --at." * (not session.stops))


def _debugpy_folder() -> str:
    spec = util.find_spec("debugpy")
    if spec is None or spec.origin is None:
        raise UsageError("--listen needs debugpy", "Install it with `pip install 'kreplay[debug]'`.")
    return str(Path(spec.origin).parents[1])


def _listen(port: int) -> socket.socket:
    """Loopback only: the protocol has no password, and whoever attaches can read this user's files."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}", "Choose another with --port.") from None


class _Session:
    listener: socket.socket

    def __init__(self, fixture: Fixture) -> None:
        self._fixture = fixture
        self.stops = 0

    def hear(self, topic: str, content: Any, link: socket.socket) -> None:
        if topic == "stop":
            self.stops += 1
            where = describe.failure_place(self._fixture, int(content[0]))
            terminal.say(("stopped", "bold"), f" at {where}: {shorten(str(content[1]), 300)}")
        elif topic == "line":
            channel.send(link.fileno(), self._read_line(bytes(content).decode(errors="replace")))
        elif topic == "editor":
            terminal.say(f"Waiting for an editor to attach at 127.0.0.1:{self.listener.getsockname()[1]}")
            with self.listener, self.listener.accept()[0] as editor:
                editor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                socket.send_fds(link, [b"."], [editor.fileno()])
        elif topic == "quit":
            raise _Quit

    def _read_line(self, written: str) -> str:
        text, newline, prompt = printable(written, keep="\n\t").rpartition("\n")
        click.echo(text + newline, nl=False)
        while True:
            try:
                line = input(prompt)
            except KeyboardInterrupt:
                click.echo()
                continue
            except EOFError:
                click.echo()
                raise _Quit from None
            if not sys.stdin.isatty():
                click.echo(printable(line))  # so that a piped session reads like a typed one
            return line[:100_000]
