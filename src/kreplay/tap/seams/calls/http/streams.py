"""What urllib and urllib3 share: both read their answers through `http.client`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from .exchanges import CLOSED, GARBLED, UNREAD, Exchange, failure_of

if TYPE_CHECKING:
    from .answers import Answer


def follow(exchange: Exchange, response: Any) -> None:
    """Note an `http.client.HTTPResponse`, and its body as the service reads it."""
    exchange.head(response.status, response.reason, response.headers._headers)
    if response.fp is None or response.length == 0:
        return exchange.end()
    response.fp = tee = _Tee(response.fp, exchange, response.length, response.chunked)
    return exchange.await_body(tee.end)


class _Tee:
    """Stands between a response and its socket's file. It reads nothing ahead while the service may still read."""

    def __init__(self, file: Any, exchange: Exchange, length: int | None, chunked: bool) -> None:
        self._file, self._exchange, self._length, self._chunked = file, exchange, length, chunked
        self._at_end = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def _through(self, read: Any, *arguments: Any) -> Any:
        try:
            return read(*arguments)
        except BaseException as error:
            self._exchange.end(failure_of(error, connected=True), self._payload()[0])
            raise

    def read(self, size: int | None = -1) -> Any:
        data = self._through(self._file.read, size)
        self._at_end = size is None or size < 0 or len(data) < size
        self._exchange.add(data)
        return data

    def read1(self, size: int = -1) -> Any:
        return self._note(self._through(self._file.read1, size), size)

    def readline(self, size: int = -1) -> Any:
        return self._note(self._through(self._file.readline, size), size)

    def readinto(self, buffer: Any) -> Any:
        count = self._through(self._file.readinto, buffer)
        if not self._exchange.done:
            self._note(bytes(memoryview(buffer).cast("B")[: count or 0]), len(buffer))
        return count

    def _note(self, data: bytes, wanted: int) -> bytes:
        self._at_end = not data and wanted != 0
        self._exchange.add(data)
        return data

    def close(self) -> None:
        self.end()
        self._file.close()

    def end(self) -> None:
        if self._exchange.done:
            return
        body, whole = self._payload()
        if not whole and not self._at_end:
            self._exchange.add(self._arrived())  # a fix may well read the error page that this build ignores
            body, whole = self._payload()
        self._exchange.end("" if whole else CLOSED if self._at_end else UNREAD, body)

    def _arrived(self) -> bytes:
        try:
            sock = self._file.raw._sock
            patience = sock.gettimeout()
            sock.settimeout(0)
            try:
                return bytes(self._file.peek())
            finally:
                sock.settimeout(patience)
        except Exception:
            return b""

    def _payload(self) -> tuple[bytes, bool]:
        """The body so far, and whether that is all of it."""
        data = self._exchange.body()
        if self._chunked:
            return unchunk(data)
        return (data, self._at_end) if self._length is None else (data[: self._length], len(data) >= self._length)


def unchunk(data: bytes) -> tuple[bytes, bool]:
    parts, at, size = [], 0, -1
    while size and (end := data.find(b"\n", at)) >= 0:
        try:
            size = int(data[at:end].partition(b";")[0], 16)
        except ValueError:
            break
        if size < 0:
            break
        parts.append(data[end + 1 : end + 1 + size])
        at = end + size + 3
    return b"".join(parts), size == 0


class Line(io.RawIOBase):
    """Replay only: the socket of one exchange. It swallows the request and holds the recorded answer."""

    def __init__(self, answer: Answer, connection: Any) -> None:
        self._answer, self._connection = answer, connection
        self._data = io.BytesIO(answer.on_the_wire())

    def sendall(self, data: Any) -> None:
        pass

    def settimeout(self, seconds: float | None) -> None:
        pass

    def shutdown(self, how: int) -> None:
        pass

    def close(self) -> None:
        pass

    def makefile(self, *_: Any) -> io.BufferedReader:
        self._connection.sock = None  # so that no pool takes it for a live connection
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._data.readinto(buffer)
        if not count and self._answer.past_the_end() not in ("", CLOSED, GARBLED):
            raise self._answer.system_error()
        return count
