"""The controller's end of a connection to an agent, the process that starts a build in another container.

See `kreplay.tap.replay.agent` for the other end.
"""

import socket
import time
from typing import TypeVar

import msgspec

from kreplay.model import limits
from kreplay.model.errors import BuildDidNotStart, one_line
from kreplay.tap.replay.agent import PROTOCOL

Answer = TypeVar("Answer")
_ANSWER_BYTES = 8 * limits.AGENT_SCHEMA_BYTES  # JSON spends up to six bytes on one
_HINT = "Read the log of the build's container."


class Description(msgspec.Struct):
    command: list[str]
    environment: dict[str, str]
    digest: str
    schemas: dict[str, str]  # by path in the build: its bytes, as Latin-1


class Started(msgspec.Struct):
    root: str
    scratch: str


class Log(msgspec.Struct):
    log: str


class _Refusal(msgspec.Struct):
    error: str = ""


class Connection:
    """Waits for an agent whose container is still starting. Any failure raises BuildDidNotStart."""

    def __init__(self, path: str, timeout_seconds: float = limits.BUILD_START_SECONDS) -> None:
        self._path = path
        self.descriptors: list[int] = []  # those that came with answers; the caller owns them
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(limits.BUILD_START_SECONDS)
        deadline = time.monotonic() + timeout_seconds
        while True:
            try:
                self._socket.connect(path)
                break
            except OSError as error:
                if time.monotonic() > deadline or not isinstance(error, FileNotFoundError | ConnectionRefusedError):
                    self.close()
                    raise BuildDidNotStart(f"no agent answers at {path}: {error.strerror or error}", _HINT) from None
                time.sleep(0.1)

    def ask(self, what: str, shape: type[Answer], **details: object) -> Answer:
        try:
            self._socket.sendall(msgspec.json.encode({"protocol": PROTOCOL, "ask": what, **details}) + b"\n")
            line = self._line()
            cause = msgspec.json.decode(line, type=_Refusal).error
            if not cause:
                return msgspec.json.decode(line, type=shape)
        except (OSError, msgspec.DecodeError) as error:
            cause = str(error)
        raise BuildDidNotStart(f"the agent at {self._path} failed: {one_line(cause)}", _HINT)

    def _line(self) -> bytearray:
        line = bytearray()
        while not line.endswith(b"\n"):
            data, descriptors, _, _ = socket.recv_fds(self._socket, limits.MIB, 1)
            self.descriptors += descriptors
            line += data
            if not data or len(line) > _ANSWER_BYTES:
                raise OSError("its answer is too long" if data else "it has ended")
        return line

    def close(self) -> None:
        self._socket.close()
