"""Collects one HTTP request and its response while the service reads it, and writes the CALL record."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import TYPE_CHECKING

from .....core import limits
from .....core.masking import MASK
from ...common import LARGE, UNREAD, EncodedRequest, is_answer
from ...writer import CallWriter, guarded
from .. import common
from ..common import SCHEMA_BY_ID, WINDOW_BITS, Headers, HttpAnswer, HttpError, HttpRequest, RequestParts

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording

_header_name = itemgetter(0)
_LINKS_FOLLOWED = 8  # in a chain of exceptions
_MESSAGE_CHARS = 1_000


class HttpWriter(CallWriter):
    def __init__(self, recorder: Recording) -> None:
        super().__init__(recorder, common.SEAM)
        self.plain_headers: set[str] = set()  # names of response headers that are known to need no masking

    def begin(self, parts: RequestParts | None) -> Exchange | None:
        """None if this request is not recorded."""
        sink = self.recorder.sink
        if parts is None or sink.stopped or sink.inside_call:
            return None
        request = common.describe(self.recorder, *parts)
        return None if request is None else Exchange(self, request)


class Exchange:
    """A call under way. It is written once: when its body ends, or else when its step does.

    `add`, `fail`, `end` and `settle` never raise, because they run inside the service's reads of the body.
    """

    __slots__ = ("_answer", "_parts", "_request", "_size", "_writer", "decoded", "done", "drain", "guard", "reading")

    def __init__(self, writer: HttpWriter, request: EncodedRequest[HttpRequest]) -> None:
        self._writer, self.guard, self._request = writer, writer.guard, request
        self._answer: HttpAnswer = {}
        self._parts: list[bytes] = []
        self._size = 0
        self.done = False
        self.reading = False  # a task is waiting for more of the body, so the end of a step must not cut it
        self.decoded = False  # the library has already undone the Content-Encoding
        self.drain: Callable[[], object] | None = None  # ends the exchange with as much of the body as has arrived

    def set_head(self, status: int, reason: str | None, headers: Headers) -> None:
        self._answer = {"status": status, "reason": reason or "", "headers": headers}

    def await_body(self, drain: Callable[[], object] | None = None) -> None:
        self.drain = drain
        self._writer.settle_at_step_end(self)

    def body(self) -> bytes:
        body = b"".join(self._parts)
        self._parts = [body]
        return body

    @guarded
    def add(self, part: bytes | bytearray | memoryview) -> None:
        if self.done:
            return
        self._size += len(part)
        if self._size > limits.CALL_BODY_BYTES:
            self._parts = []
            self.end(LARGE)
        else:
            self._parts.append(bytes(part))

    @guarded
    def fail(self, error: BaseException, connected: bool) -> None:
        if self.done or not is_answer(error):
            return
        failure = failure_of(error, connected)
        if self._answer:
            self.end(failure)
            return
        self.done, mask = True, self._writer.recorder.masker.text
        stored: HttpError = {"failure": failure, "type": type(error).__name__}
        stored["message"] = mask(str(error)[:_MESSAGE_CHARS])
        if (cause := _system_error_behind(error)) is not None:
            stored["errno"], stored["cause"] = cause.errno, mask(str(cause.strerror or cause)[:_MESSAGE_CHARS])
        self._writer.write(self._request, None, stored)

    def settle(self) -> None:
        if not self.reading:
            if self.drain is not None:
                self.guard.run(self.drain)
            self.end(UNREAD)

    def end(self, cut: str = "", body: bytes | None = None) -> None:
        """`cut` says why the body stops short. `body` replaces what was added."""
        if not self.done:
            self.done, self.drain = True, None
            self._writer.forget(self)
            self._write(cut, body)
            self._parts = []

    @guarded
    def _write(self, cut: str, body: bytes | None) -> None:
        writer, answer, request = self._writer, self._answer, self._request
        body = self.body() if body is None else body
        if not writer.plain_headers.issuperset(map(_header_name, answer["headers"])):
            coding = self._mask_headers(cut)
            if coding and body and not self.decoded:
                body, cut = _decompress(answer, coding, body, cut)
        if cut:
            answer["cut"] = cut
        if cut == LARGE:
            writer.omit(
                "answer", f"a body from {self._origin()}", f"it is larger than {limits.CALL_BODY_BYTES:,} bytes"
            )
        if "body" in request.data:
            writer.omit("request", f"a body sent to {self._origin()}", "it is streamed, so it is not compared")
        # A schema is no secret, whatever its fields are called. The token that lets a client fetch it is one.
        is_schema = request.lasting and b"access_token" not in body
        stored = body if is_schema else writer.recorder.masker.body(body, learn=True)
        if stored != body:
            writer.omit("secret", f"a field in an answer from {self._origin()}", "its value is masked")
        # A registry client also remembers that a subject was not found, but it asks again for an id that was not.
        status = answer["status"]
        remembered = request.lasting and (
            status < 300 or (status == 404 and not SCHEMA_BY_ID.search(request.data["url"]))
        )
        if remembered and not cut:
            writer.write_lasting(request, answer, stored, essence=(status, stored))
        else:
            writer.write(request, answer, None, stored)

    def _mask_headers(self, cut: str) -> str:
        """Returns the body's Content-Encoding."""
        masker, plain_headers = self._writer.recorder.masker, self._writer.plain_headers
        coding, headers = "", []
        for name, value in self._answer["headers"]:
            lower = name.lower()
            if lower == "content-encoding":
                coding = value.strip().lower()
                if self.decoded and (cut or coding not in WINDOW_BITS):
                    continue  # a replay could not compress the body again
            elif lower == "location":
                value = masker.url(value)
            elif masker.is_secret_header(name):
                value = re.sub(r"=[^;]*", "=" + MASK, value, count=1) if lower == "set-cookie" else MASK
            elif len(plain_headers) < limits.REMEMBERED_TEXTS:
                plain_headers.add(name)
            headers.append((name, value))
        self._answer["headers"] = headers
        return coding

    def _origin(self) -> str:
        return "/".join(self._request.data["url"].split("/", 3)[:3])


def decode_headers(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]


def failure_of(error: BaseException, connected: bool) -> str:
    """Which of the failures in `common.py` a library's exception stands for."""
    if not isinstance(error, Exception):
        return common.CANCELLED
    cause = _system_error_behind(error)
    name = type(cause).__name__
    if isinstance(cause, TimeoutError) or type(error).__name__.endswith(("Timeout", "TimeoutError")):
        return common.TIMEOUT if connected else common.CONNECT_TIMEOUT
    if not connected:
        if name == "gaierror":
            return common.NO_SUCH_HOST
        return common.TLS if name.startswith("SSL") else common.REFUSED
    if name == "RemoteDisconnected" or (cause is None and re.search(r"disconnect|closed|not completed", str(error))):
        return common.CLOSED
    return common.GARBLED if cause is None else common.RESET


def _system_error_behind(error: BaseException) -> OSError | None:
    link: BaseException | None = error
    for _ in range(_LINKS_FOLLOWED):
        if link is None:
            break
        if isinstance(link, OSError) and type(link).__module__ in ("builtins", "socket", "ssl", "http.client"):
            return link
        link = link.__cause__ or link.__context__
    return None


def _decompress(answer: HttpAnswer, coding: str, body: bytes, cut: str) -> tuple[bytes, str]:
    """Returns the body and its `cut`. A body that cannot be decompressed stays as it is, and `answer` says so."""
    if coding in WINDOW_BITS and not cut:
        inflater = zlib.decompressobj(WINDOW_BITS[coding])
        try:
            plain = inflater.decompress(body, limits.CALL_BODY_BYTES + 1)
        except zlib.error:
            plain = b""
        if len(plain) > limits.CALL_BODY_BYTES:
            return b"", LARGE
        if inflater.eof and not inflater.unused_data:
            return plain, cut
    answer["encoded"] = True
    return body, cut
