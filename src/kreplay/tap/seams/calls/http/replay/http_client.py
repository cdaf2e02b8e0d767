"""A stand-in for the socket under `http.client`, through which both urllib and urllib3 talk."""

from __future__ import annotations

import io
from typing import Any

from ..common import CLOSED, GARBLED
from .answers import Answer


class StandInSocket(io.RawIOBase):
    """The socket of one call. It discards the request, and gives the recorded answer to whoever reads from it."""

    def __init__(self, answer: Answer, connection: Any) -> None:
        self._answer, self._connection = answer, connection
        self._data = io.BytesIO(answer.on_the_wire())

    def sendall(self, data: object) -> None:
        pass

    def settimeout(self, seconds: float | None) -> None:
        pass

    def shutdown(self, how: int) -> None:
        pass

    def close(self) -> None:
        pass

    def makefile(self, *_: object) -> io.BufferedReader:
        self._connection.sock = None  # so that no pool takes the connection for a live one
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._data.readinto(buffer)
        if not count and self._answer.read_past_the_end() not in ("", CLOSED, GARBLED):
            raise self._answer.system_error()
        return count
