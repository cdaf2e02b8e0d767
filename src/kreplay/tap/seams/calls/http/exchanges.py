"""One HTTP request and its answer, the same for every library.

    operation  the method
    request    {"url": …}, and "body": "streamed" where the body could not be seen
    sent       the request's body
    answer     {"status": …, "reason": …, "headers": [[name, value], …]}
               "cut": why the body stops short: a failure, UNREAD or LARGE
               "encoded": the body is still as its Content-Encoding says
    received   the body, without chunks, gzip or deflate
    error      {"failure": one of the failures below, "message": …}, and "type", "errno" and "cause" where known

Request headers are not stored: they hold credentials and trace ids, and seldom what is asked.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ....core import limits, wire
from ....core.base import Request
from ....core.masking import MASK
from .. import callers
from ..writer import CallWriter, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

SEAM = "http"
# Failures. The first four come before anything is sent.
REFUSED, NO_SUCH_HOST, CONNECT_TIMEOUT, TLS = NOT_CONNECTED = "refused", "no_such_host", "connect_timeout", "tls"
TIMEOUT, RESET, CLOSED, GARBLED, CANCELLED = "timeout", "reset", "closed", "garbled", "cancelled"
UNREAD, LARGE = "unread", "large"
STREAMED: Any = object()
WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}

_NAME = itemgetter(0)
_plain_headers: set[str] = set()  # names that are stored as they are
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SCHEMA_BY_ID = re.compile(r"/schemas/(ids|guids)/[^/?]+(\?|$)")


def origin(scheme: str, host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host and host[0] != "[" else host
    return f"{scheme}://{host}" if port in (None, 443 if scheme == "https" else 80) else f"{scheme}://{host}:{port}"


def header(headers: Any, wanted: str) -> str:
    for name, value in headers:
        if name.lower() == wanted:
            return str(value)
    return ""


def describe(tap: Tap, method: str, url: str, body: Any) -> Request | None:
    """The request as it is stored and matched. None for telemetry, which is neither recorded nor answered."""
    caller = callers.caller(tap.code)
    if caller is callers.TELEMETRY:
        return None
    arguments, sent = {"url": tap.masker.url(url)}, None
    if isinstance(body, (str, bytes, bytearray, memoryview)):
        sent = _stored_body(tap, body.encode(errors="replace") if isinstance(body, str) else bytes(body))
    elif body is not None:
        arguments["body"] = "streamed"
    # Registering a schema is a look-up to its client, which does it once in its life, in whichever step.
    lasting = method in ("GET", "POST") and (
        caller is callers.REGISTRY or ("/schemas/" in url and _SCHEMA_BY_ID.search(url) is not None)
    )
    return Request(SEAM, method, arguments, effect=not (lasting or method in _SAFE_METHODS), lasting=lasting, sent=sent)


def _stored_body(tap: Tap, body: bytes) -> bytes | None:
    if body[:2] == b"--" and (end := body.find(b"\r\n", 0, 80)) > 0 and body.endswith(body[:end] + b"--\r\n"):
        body = body.replace(body[:end], b"--boundary")  # libraries draw it at random
    body = tap.masker.body(body)
    return digest(body).encode() if len(body) > limits.CALL_REQUEST_BYTES else body or None


def cause_of(error: BaseException) -> OSError | None:
    """The system's error under a library's."""
    link: Any = error
    for _ in range(8):
        if isinstance(link, OSError) and type(link).__module__ in ("builtins", "socket", "ssl", "http.client"):
            return link
        if not isinstance(link, BaseException):
            break
        link = link.__cause__ or link.__context__
    return None


def failure_of(error: BaseException, connected: bool) -> str:
    if not isinstance(error, Exception):
        return CANCELLED
    cause = cause_of(error)
    name = type(cause).__name__
    if isinstance(cause, TimeoutError) or type(error).__name__.endswith(("Timeout", "TimeoutError")):
        return TIMEOUT if connected else CONNECT_TIMEOUT
    if not connected:
        return NO_SUCH_HOST if name == "gaierror" else TLS if name.startswith("SSL") else REFUSED
    if name == "RemoteDisconnected" or (cause is None and re.search(r"disconnect|closed|not completed", str(error))):
        return CLOSED
    return GARBLED if cause is None else RESET


class Exchange:
    """A call under way. It is written down once, when its body has ended or its step does. Never raises."""

    __slots__ = ("_book", "_parts", "_size", "answer", "decoded", "done", "reading", "request", "rest")

    def __init__(self, book: CallWriter, request: Request) -> None:
        self._book, self.request = book, request
        self._parts: list[bytes] = []
        self._size = 0
        self.answer: dict[str, Any] = {}
        self.done = self.reading = self.decoded = False
        self.rest: Any = None  # a function that ends the exchange with as much of the body as has arrived

    @classmethod
    def begin(cls, book: CallWriter, parts_of: Callable[..., Any], *arguments: Any) -> Exchange | None:
        """`parts_of` gives the method, the URL and the body, or None for what is not recorded."""
        try:
            parts = None if book.recorder.sink.stopped else parts_of(*arguments)
            request = parts and describe(book.recorder, *parts)
        except Exception:
            return None
        return None if request is None else cls(book, request)

    def safely(self, follow: Callable[..., None], *arguments: Any) -> None:
        """With a version of the library that is built otherwise, the call goes unrecorded and the service on."""
        try:
            follow(self, *arguments)
        except Exception:
            self.done = True

    def fail(self, error: BaseException, connected: bool) -> None:
        if self.done or not (isinstance(error, Exception) or type(error).__name__ == "CancelledError"):
            return None
        try:
            failure = failure_of(error, connected)
            if self.answer:
                return self.end(failure)
            self.done, mask = True, self._book.recorder.masker.text
            facts = {"failure": failure, "type": type(error).__name__, "message": mask(str(error)[:1_000])}
            if (cause := cause_of(error)) is not None:
                facts |= {"errno": cause.errno, "cause": mask(str(cause.strerror or cause)[:1_000])}  # type: ignore[dict-item]
            self._book.recorder.sink.put(self._record(None, facts, None, False))
        except Exception:
            pass

    def head(self, status: int, reason: str | None, headers: Any) -> None:
        self.answer = {"status": status, "reason": reason or "", "headers": headers}

    def await_body(self, rest: Any = None) -> None:
        self.rest = rest
        self._book.await_end(self)

    def add(self, part: bytes) -> None:
        if not self.done:
            self._size += len(part)
            if self._size > limits.CALL_BODY_BYTES:
                self._parts = []
                return self.end(LARGE)
            self._parts.append(part)
        return None

    def body(self) -> bytes:
        body = b"".join(self._parts)
        self._parts = [body]
        return body

    def settle(self) -> None:
        if not self.reading:
            try:
                if self.rest is not None:
                    self.rest()
            finally:
                self.end(UNREAD)

    def end(self, cut: str = "", body: bytes | None = None) -> None:
        if self.done:
            return
        self.done, self.rest = True, None
        self._book.recorder.unfinished.pop(self, None)
        try:
            self._write(cut, b"".join(self._parts) if body is None else body)
        except Exception:
            pass
        self._parts = []

    def _write(self, cut: str, body: bytes) -> None:
        book, answer, request = self._book, self.answer, self.request
        masker, coding = book.recorder.masker, ""
        if not _plain_headers.issuperset(map(_NAME, answer["headers"])):
            coding = self._mask_headers(cut)
        if coding and body and not self.decoded:
            body, cut = _decode(answer, coding, body, cut)
        if cut:
            answer["cut"] = cut
        if cut == LARGE:
            book.omit("answer", f"a body from {self._place()}", f"it is larger than {limits.CALL_BODY_BYTES:,} bytes")
        if "body" in request.arguments:  # type: ignore[operator]
            book.omit("request", f"a body sent to {self._place()}", "it is streamed, so it is not compared")
        # A schema is no secret, whatever its fields are called; the token that lets a client fetch it is.
        stored = body if request.lasting and b"access_token" not in body else masker.body(body, learn=True)
        if stored != body:
            book.omit("secret", f"a field in an answer from {self._place()}", "its value is masked")
        status, url = answer["status"], request.arguments["url"]  # type: ignore[index]
        # Clients also remember that a subject has nothing, but they ask again for an id that was not found.
        if request.lasting and not cut and (status < 300 or (status == 404 and not _SCHEMA_BY_ID.search(url))):
            book.keep(self._record(answer, None, stored, True), (status, stored))
        else:
            book.recorder.sink.put(self._record(answer, None, stored, False))

    def _mask_headers(self, cut: str) -> str:
        """Returns the body's Content-Encoding."""
        masker, coding, headers = self._book.recorder.masker, "", []
        for name, value in self.answer["headers"]:
            lower = name.lower()
            if lower == "content-encoding":
                coding = value.strip().lower()
                if self.decoded and (cut or coding not in WINDOW_BITS):
                    continue  # a replay could not encode it again
            elif lower == "location":
                value = masker.url(value)
            elif masker.is_secret_header(name):
                value = re.sub(r"=[^;]*", "=" + MASK, value, count=1) if lower == "set-cookie" else MASK
            elif len(_plain_headers) < limits.REMEMBERED_TEXTS:
                _plain_headers.add(name)
            headers.append((name, value))
        self.answer["headers"] = headers
        return coding

    def _place(self) -> str:
        return "/".join(self.request.arguments["url"].split("/", 3)[:3])  # type: ignore[index]

    def _record(self, answer: Any, error: Any, body: bytes | None, lasting: bool) -> wire.Record:
        it = self.request
        return wire.CALL, SEAM, it.operation, it.arguments, answer, error, it.effect, lasting, it.sent, body


def _decode(answer: dict[str, Any], coding: str, body: bytes, cut: str) -> tuple[bytes, str]:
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
