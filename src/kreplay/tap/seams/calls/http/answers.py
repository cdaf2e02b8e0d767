"""Replay only: finds the answer to an HTTP request, and puts it back into the form that it had on the wire."""

from __future__ import annotations

import errno
import json
import os
import re
import zlib
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from ....core.recorded import Call
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher, await_cancellation
from . import exchanges
from .exchanges import header

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


def _place(call: Call) -> str:
    return str(json.loads(call.request)["url"]).partition("?")[0]


class Answers(Matcher):
    def shape(self, call: Call) -> str:
        parts = _place(call).split("/")
        path = ["*" if re.search(r"[\d%@]", part) and not re.fullmatch(r"v\d+", part) else part for part in parts[3:]]
        return f"{call.operation} {'/'.join(parts[:3] + path)}"

    def outcome(self, call: Call) -> str:
        status = 503 if call.error else json.loads(call.answer)["status"]
        if status in (408, 429, 502, 503, 504):
            return UNAVAILABLE
        return ACCEPTED if status < 400 or (status == 404 and not call.effect) else REFUSED

    def disturbs(self, write: Call, read: Call) -> bool:
        one, other = _place(write).rstrip("/") + "/", _place(read).rstrip("/") + "/"
        return one.startswith(other) or other.startswith(one)

    async def in_turn_to(self, method: str, url: str, body: Any) -> Answer | None:
        if (request := exchanges.describe(self.player, method, url, body)) is not None:
            await self.await_turn(request)
        return self.to(method, url, body)

    def to(self, method: str, url: str, body: Any) -> Answer | None:
        """None for telemetry, which the network seam turns away."""
        request = exchanges.describe(self.player, method, url, body)
        if request is None:
            return None
        call = self.find(request)
        try:
            return Answer(self.player, call, method)
        except (ValueError, LookupError, TypeError, AttributeError):
            self.player.incomplete(f"the answer to {self.shape(call)}, which is malformed")


class Answer:
    """Either a `failure` with its `facts`, or a response, whose body may be `cut` short."""

    def __init__(self, player: Replaying, call: Call, method: str) -> None:
        self._player, self._call = player, call
        self.facts: dict[str, Any] = json.loads(call.error or "{}")
        self.failure: str = self.facts["failure"] if call.error else ""
        self.message = str(self.facts.get("message", self.failure))
        answer: Any = {"status": 0, "headers": []} if self.failure else json.loads(call.answer)
        self.status, self.reason, self.cut = int(answer["status"]), str(answer.get("reason", "")), answer.get("cut", "")
        self.headers = [(str(name), str(value)) for name, value in answer["headers"]]
        self.has_body = method != "HEAD" and self.status not in (204, 304)
        self.body = (call.received or b"") if self.has_body else b""
        bits = exchanges.WINDOW_BITS.get(header(self.headers, "content-encoding").strip().lower())
        if bits and self.body and not answer.get("encoded"):
            deflater = zlib.compressobj(wbits=bits)
            self.body = deflater.compress(self.body) + deflater.flush()
        if self.has_body:  # a mask or a variant may have changed the length
            self.headers = [(name, self._length(name, value)) for name, value in self.headers]

    def _length(self, name: str, value: str) -> str:
        if name.lower() != "content-length" or (self.cut and value.isdigit() and int(value) > len(self.body)):
            return value
        return str(len(self.body) + bool(self.cut))

    def on_the_wire(self) -> bytes:
        if self.failure:
            return b"not HTTP\r\n\r\n" if self.failure == exchanges.GARBLED else b""
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *(f"{name}: {value}" for name, value in self.headers)]
        body = self.body
        if self.has_body and "chunked" in header(self.headers, "transfer-encoding").lower():
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + (b"" if self.cut else b"0\r\n\r\n")
        return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace") + body

    def past_the_end(self) -> str:
        """The build reads on where the recorded bytes stop. Returns the failure that it meets there, if any."""
        if self.cut in (exchanges.UNREAD, exchanges.LARGE):
            why = "the recorded run did not read" if self.cut == exchanges.UNREAD else "was too large to record"
            self._player.incomplete(f"a body that {why}, from {self._call.operation} {_place(self._call)[:300]}")
        return str(self.failure or self.cut)

    def system_error(self) -> OSError:
        """What the socket raised."""
        failure, number, text = self.failure or self.cut, self.facts.get("errno"), self.facts.get("cause")
        if failure == exchanges.NO_SUCH_HOST:
            return import_module("socket").gaierror(number or -2, text or "Name or service not known")  # type: ignore[no-any-return]
        if failure == exchanges.TLS:
            ssl = import_module("ssl")
            cls = ssl.SSLCertVerificationError if "CERTIFICATE_VERIFY_FAILED" in str(text) else ssl.SSLError
            return cls(number or 1, text or "the handshake failed")  # type: ignore[no-any-return]
        if failure in (exchanges.TIMEOUT, exchanges.CONNECT_TIMEOUT, exchanges.CANCELLED) and not number:
            return TimeoutError(text or "timed out")
        number = number or (errno.ECONNREFUSED if failure == exchanges.REFUSED else errno.ECONNRESET)
        return OSError(number, text or os.strerror(number))

    async def await_cancellation(self) -> NoReturn:
        await await_cancellation(self._player, f"{self._call.operation} {_place(self._call)[:300]}")
