"""Follows a response of `http.client`, through which both urllib and urllib3 read theirs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...common import UNREAD
from ...writer import guarded
from ..common import CLOSED
from .exchange import Exchange, failure_of


def follow(exchange: Exchange, response: Any) -> None:
    """Record the head of an `HTTPResponse` now, and its body as the service reads it."""
    exchange.set_head(response.status, response.reason, response.headers._headers)
    if response.fp is None or response.length == 0:
        exchange.end()
        return
    response.fp = tee = _Tee(response.fp, exchange, response.length, response.chunked)
    exchange.await_body(tee.drain)


class _Tee:
    """Stands between a response and its socket's file, and copies what is read. It reads nothing ahead."""

    def __init__(self, file: Any, exchange: Exchange, length: int | None, chunked: bool) -> None:
        self._real_file, self._exchange, self.guard = file, exchange, exchange.guard
        self._length, self._chunked = length, chunked
        self._at_end = False  # the server has closed the connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real_file, name)

    def read(self, size: int | None = -1) -> Any:
        data = self._read(self._real_file.read, size)
        self._note(data, size, fills=True)
        return data

    def read1(self, size: int = -1) -> Any:
        data = self._read(self._real_file.read1, size)
        self._note(data, size)
        return data

    def readline(self, size: int = -1) -> Any:
        data = self._read(self._real_file.readline, size)
        self._note(data, size)
        return data

    def readinto(self, buffer: Any) -> Any:
        count = self._read(self._real_file.readinto, buffer)
        self._note_buffer(buffer, count)
        return count

    def close(self) -> None:
        self.drain()
        self._real_file.close()

    def _read(self, real_read: Callable[[Any], Any], argument: object) -> Any:
        try:
            return real_read(argument)
        except BaseException as error:
            self._note_failure(error)
            raise

    @guarded
    def _note(self, data: bytes, wanted: int | None, fills: bool = False) -> None:
        """A read that `fills` returns less than was wanted only at the end. Any other returns nothing there."""
        if fills:
            self._at_end = wanted is None or wanted < 0 or len(data) < wanted
        else:
            self._at_end = not data and wanted != 0
        self._exchange.add(data)

    @guarded
    def _note_buffer(self, buffer: Any, count: int | None) -> None:
        if not self._exchange.done:
            self._note(bytes(memoryview(buffer).cast("B")[: count or 0]), len(buffer))

    @guarded
    def _note_failure(self, error: BaseException) -> None:
        self._exchange.end(failure_of(error, connected=True), self._body()[0])

    @guarded
    def drain(self) -> None:
        """End the exchange, since the service reads no further."""
        if self._exchange.done:
            return
        body, is_whole = self._body()
        if not is_whole and not self._at_end:
            self._exchange.add(self._peek())  # a fix may well read the error page that this build ignores
            body, is_whole = self._body()
        if is_whole:
            self._exchange.end(body=body)
        else:
            self._exchange.end(CLOSED if self._at_end else UNREAD, body)

    def _peek(self) -> bytes:
        """What has arrived and has not been read. Does not block, and leaves it for the service."""
        real_socket = getattr(getattr(self._real_file, "raw", None), "_sock", None)
        if real_socket is None:
            return b""
        try:
            timeout = real_socket.gettimeout()
            real_socket.settimeout(0)
            try:
                return bytes(self._real_file.peek())
            finally:
                real_socket.settimeout(timeout)
        except (OSError, ValueError):  # nothing has arrived, or the socket or the file is closed
            return b""

    def _body(self) -> tuple[bytes, bool]:
        """The body so far, and whether that is all of it."""
        data = self._exchange.body()
        if self._chunked:
            return unchunk(data)
        if self._length is None:
            return data, self._at_end
        return data[: self._length], len(data) >= self._length


def unchunk(data: bytes) -> tuple[bytes, bool]:
    """Undo the chunked transfer encoding. Returns the body, and whether the last chunk was there."""
    parts, position, size = [], 0, -1
    while size and (end := data.find(b"\n", position)) >= 0:
        try:
            size = int(data[position:end].partition(b";")[0], 16)
        except ValueError:
            break
        if size < 0:
            break
        parts.append(data[end + 1 : end + 1 + size])
        position = end + size + 3
    return b"".join(parts), size == 0
