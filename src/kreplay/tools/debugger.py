"""`kreplay debug`: replays a fixture under pdb, or under an editor that attaches through debugpy.

The debugger runs inside the sandboxed build, which has neither a terminal nor a network. This module is its link to the
user: it passes on pdb's prompts and the user's commands, or hands over the editor's connection.
"""

import socket
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.verdicts import Judgement
from kreplay.replay.builds import Build
from kreplay.replay.host_connection import ProbeRequest
from kreplay.replay.probing import play_probed, step_at
from kreplay.tap.core import channel
from kreplay.tap.core.host_protocol import ProbeSettings

# These failures raise no exception to stop at, so the debugger stops before their step.
_WITHOUT_EXCEPTION = ("killed", "hang", "lost", "manual")
_MAX_COMMAND_CHARS = 100_000


class Console(Protocol):
    """The user's side of a debugging session."""

    def stopped(self, step: int, reason: str) -> None: ...

    def waiting_for_editor(self, port: int) -> None: ...

    def read_command(self, output: str) -> str | None:
        """Shows pdb's output, which ends with its prompt, and blocks for a command. None ends the session."""


class _Quit(Exception):
    pass


def debug(
    fixture: Fixture, build: Build, console: Console, seq: int | None = None, editor_port: int | None = None
) -> Judgement | None:
    """Stops at the failure, or before the step that contains `seq`. Returns None if the user quit.

    With `editor_port`, waits on that port for an editor instead of running pdb.
    """
    step = None if seq is None else step_at(fixture, seq)
    if step is None and fixture.failure.kind in _WITHOUT_EXCEPTION and fixture.steps:
        step = max(fixture.header.failing_step, 0)
    with ExitStack() as stack:
        settings: ProbeSettings = {"kind": "pdb", "step": step}
        session = _Session(console)
        if editor_port is not None:
            settings |= {"kind": "editor", "debugpy": _debugpy_folder()}
            session.listener = stack.enter_context(_listen(editor_port))
        try:
            return play_probed(fixture, build, ProbeRequest(settings, session.handle), patient=True)
        except _Quit:
            return None


def _debugpy_folder() -> str:
    spec = find_spec("debugpy")
    if spec is None or spec.origin is None:
        raise UsageError("--listen needs debugpy", "Install it with `pip install 'kreplay[debug]'`.")
    return str(Path(spec.origin).parents[1])


def _listen(port: int) -> socket.socket:
    """Listens on loopback only: the protocol has no password, and whoever attaches can read this user's files."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}", "Choose another with --port.") from None


class _Session:
    listener: socket.socket

    def __init__(self, console: Console) -> None:
        self._console = console

    def handle(self, topic: str, content: Any, link: socket.socket) -> None:
        """Handles one message from the debugger in the build. A reply goes back over `link`."""
        if topic == "stop":
            self._console.stopped(int(content[0]), str(content[1]))
        elif topic == "line":
            command = self._console.read_command(bytes(content).decode(errors="replace"))
            if command is None:
                raise _Quit
            channel.send(link.fileno(), command[:_MAX_COMMAND_CHARS])
        elif topic == "editor":
            self._console.waiting_for_editor(self.listener.getsockname()[1])
            with self.listener, self.listener.accept()[0] as editor:
                editor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                socket.send_fds(link, [b"."], [editor.fileno()])
        elif topic == "quit":
            raise _Quit
