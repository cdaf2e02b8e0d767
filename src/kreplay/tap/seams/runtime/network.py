"""Replay only: keeps Python's sockets from reaching the network, where no other seam has answered the call.

A connection that the service needs ends the replay as incomplete. Telemetry connections are refused and datagrams are
dropped, because a service is built to carry on without those. A server in the service starts, but gets no connections.
"""

from __future__ import annotations

import errno
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import callers, patching

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying

_planned_error: ContextVar[OSError | None] = ContextVar("kreplay_planned_error", default=None)


def replay(player: Replaying) -> None:
    patching.on_import("socket", lambda module: _isolate(player, module))
    patching.on_import("ssl", _ignore_missing_certificates)


def _ignore_missing_certificates(ssl: ModuleType) -> None:
    """A replay makes no TLS handshake, and its machine seldom has the service's certificates and keys."""

    def load(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        try:
            original(*arguments, **keywords)
        except OSError:
            pass

    for name in ("load_verify_locations", "load_cert_chain"):
        patching.wrap(ssl.SSLContext, name)(load)


@contextmanager
def failing_with(error: OSError) -> Iterator[None]:
    """Let a connection fail as the recorded one did, so that the library raises its own error for it."""
    token = _planned_error.set(error)
    try:
        yield
    finally:
        _planned_error.reset(token)


def _format_address(address: object) -> str:
    return f"{address[0]}:{address[1]}" if isinstance(address, tuple) and len(address) > 1 else str(address)


def _isolate(player: Replaying, socket: ModuleType) -> None:
    def refuse(what: str) -> None:
        if (planned := _planned_error.get()) is not None:
            raise planned
        player.blocked(what)
        if callers.caller(player.code) != callers.TELEMETRY:
            player.incomplete(f"{what}, which kreplay does not record")
        raise ConnectionRefusedError(errno.ECONNREFUSED, "kreplay: a replay has no network")

    def connect(self: Any, address: Any) -> Any:
        if self.type != socket.SOCK_DGRAM:
            refuse(f"a connection to {_format_address(address)}")
        player.blocked(f"datagrams to {_format_address(address)}")

    def send(original: Callable[..., Any], self: Any, data: Any, *rest: Any) -> Any:
        return len(data) if self.type == socket.SOCK_DGRAM else original(self, data, *rest)

    def sendto(self: Any, data: Any, *rest: Any) -> int:
        connect(self, rest[-1])
        return len(data)

    def bind(original: Callable[..., None], self: Any, address: Any) -> None:
        loopback = {socket.AF_INET: ("127.0.0.1", 0), socket.AF_INET6: ("::1", 0)}
        original(self, loopback.get(self.family, ""))  # any free port, so as not to clash with the live service

    def accept(self: Any) -> None:
        if self.gettimeout() is None:
            threading.Event().wait()
        threading.Event().wait(self.gettimeout())
        raise TimeoutError("timed out") if self.gettimeout() else BlockingIOError(errno.EAGAIN, "no connection")

    cls = socket.socket
    cls.connect, cls.sendto, cls.accept = connect, sendto, accept
    cls.connect_ex = lambda self, address: connect(self, address) or 0
    patching.wrap(cls, "bind")(bind)
    for name in ("send", "sendall"):
        patching.wrap(cls, name)(send)

    @patching.wrap(socket, "getaddrinfo")
    def _(original: Callable[..., Any], host: Any, port: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("family", "type", "proto", "flags"), arguments, strict=False)) | keywords
        given["flags"] = given.get("flags", 0) | socket.AI_NUMERICHOST
        try:
            return original("127.0.0.1" if host == "localhost" else host, port, **given)
        except socket.gaierror:
            if given.get("type") == socket.SOCK_DGRAM:
                return original("127.0.0.1", port, **given)
        return refuse(f"a connection to {host}:{port}")

    def unknown_host(address: str) -> None:
        raise socket.herror(1, "Unknown host")

    patching.replace(socket, "gethostbyaddr", unknown_host)
    patching.replace(socket, "gethostbyname", lambda name: "127.0.0.1")
