"""Finds the recorded answer to an HTTP request, and puts it back into the form that it had on the wire."""

from __future__ import annotations

import errno
import json
import os
import re
import zlib
from typing import TYPE_CHECKING, NoReturn

from .....core.recorded import Call
from ...common import LARGE, UNREAD
from ...matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher, await_cancellation
from .. import common
from ..common import Headers, HttpAnswer, HttpError, RequestParts

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_PASSING_STATUSES = (408, 429, 502, 503, 504)  # they say nothing about the request


def _path_url(call: Call) -> str:
    """The URL without its query."""
    return str(json.loads(call.request)["url"]).partition("?")[0]


def _header(headers: Headers, wanted: str) -> str:
    return next((value.strip().lower() for name, value in headers if name.lower() == wanted), "")


class HttpMatcher(Matcher):
    def shape(self, call: Call) -> str:
        parts = _path_url(call).split("/")
        path = ["*" if re.search(r"[\d%@]", part) and not re.fullmatch(r"v\d+", part) else part for part in parts[3:]]
        return f"{call.operation} {'/'.join(parts[:3] + path)}"

    def outcome(self, call: Call) -> str:
        if call.error or (status := json.loads(call.answer)["status"]) in _PASSING_STATUSES:
            return UNAVAILABLE
        return ACCEPTED if status < 400 or (status == 404 and not call.effect) else REFUSED

    def disturbs(self, write: Call, read: Call) -> bool:
        written, wanted = _path_url(write).rstrip("/") + "/", _path_url(read).rstrip("/") + "/"
        return written.startswith(wanted) or wanted.startswith(written)

    def answer_to(self, parts: RequestParts) -> Answer | None:
        """None for telemetry, whose connection the network seam then refuses."""
        request = common.describe(self.player, *parts)
        if request is None:
            return None
        call = self.find(request)
        try:
            return Answer(self.player, call)
        except (ValueError, LookupError, TypeError, AttributeError):
            self.player.incomplete(f"the answer to {self.shape(call)}, which is malformed")

    async def answer_in_turn_to(self, parts: RequestParts) -> Answer | None:
        """As `answer_to`, but first lets the tasks run whose calls ended earlier in the recording."""
        if (request := common.describe(self.player, *parts)) is not None:
            await self.await_turn(request)
        return self.answer_to(parts)


class Answer:
    """Either a `failure` with its `error`, or a response, whose body may be `cut` short."""

    def __init__(self, player: Replaying, call: Call) -> None:
        self._player, self._subject = player, f"{call.operation} {_path_url(call)[:300]}"
        self.error: HttpError = json.loads(call.error or "{}")
        self.failure = self.error["failure"] if call.error else ""
        self.message = str(self.error.get("message", self.failure))
        answer: HttpAnswer = {"status": 0, "headers": []} if self.failure else json.loads(call.answer)
        self.status, self.reason, self.cut = int(answer["status"]), str(answer.get("reason", "")), answer.get("cut", "")
        self.headers = [(str(name), str(value)) for name, value in answer["headers"]]
        self._has_body = call.operation != "HEAD" and self.status not in (204, 304)
        self.body = (call.received or b"") if self._has_body else b""
        window_bits = common.WINDOW_BITS.get(_header(self.headers, "content-encoding"))
        if window_bits and self.body and not answer.get("encoded"):
            deflater = zlib.compressobj(wbits=window_bits)
            self.body = deflater.compress(self.body) + deflater.flush()
        if self._has_body:  # masking or a variant may have changed the body's length
            self.headers = [
                (name, self._length(value) if name.lower() == "content-length" else value)
                for name, value in self.headers
            ]

    def _length(self, recorded: str) -> str:
        """A body that was cut short must still seem to have more to come."""
        if not self.cut:
            return str(len(self.body))
        return recorded if recorded.isdigit() and int(recorded) > len(self.body) else str(len(self.body) + 1)

    def on_the_wire(self) -> bytes:
        if self.failure:
            return b"not HTTP\r\n\r\n" if self.failure == common.GARBLED else b""
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *(f"{name}: {value}" for name, value in self.headers)]
        body = self.body
        if self._has_body and "chunked" in _header(self.headers, "transfer-encoding"):
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + (b"" if self.cut else b"0\r\n\r\n")
        return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace") + body

    def read_past_the_end(self) -> str:
        """Called when the build reads on after the recorded bytes. Returns the failure that it meets, if any."""
        if self.cut in (UNREAD, LARGE):
            why = "the recorded run did not read" if self.cut == UNREAD else "was too large to record"
            self._player.incomplete(f"a body that {why}, from {self._subject}")
        return self.failure or self.cut

    def system_error(self) -> OSError:
        """What the socket raised."""
        failure, number, text = self.failure or self.cut, self.error.get("errno"), self.error.get("cause")
        if failure == common.NO_SUCH_HOST:
            import socket

            return socket.gaierror(number or -2, text or "Name or service not known")
        if failure == common.TLS:
            import ssl

            cls = ssl.SSLCertVerificationError if "CERTIFICATE_VERIFY_FAILED" in str(text) else ssl.SSLError
            return cls(number or 1, text or "the handshake failed")
        if failure in (common.TIMEOUT, common.CONNECT_TIMEOUT, common.CANCELLED) and not number:
            return TimeoutError(text or "timed out")
        number = number or (errno.ECONNREFUSED if failure == common.REFUSED else errno.ECONNRESET)
        return OSError(number, text or os.strerror(number))

    async def await_cancellation(self) -> NoReturn:
        await await_cancellation(self._player, self._subject)
