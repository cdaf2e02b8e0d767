"""HTTP calls: other statuses, empty and malformed bodies, and no answer at all."""

import json
import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from msgspec import structs

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, failed, mapping
from kreplay.model.payloads import NOT_JSON, parse_json
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_JSON, _HTML = "application/json", "text/html"
_FRAMING_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding", "connection")
_URL = re.compile(r"(\w+://[^/?]*|)([^?]*)(\??)(.*)", re.DOTALL)
_CLIENT_ERRORS = (404, 400, 422, 403, 410, 409)
_OUTAGES = (500, 503, 429, 502)
_NO_ANSWER = {
    "timeout": ("times out", "timed out"),
    "refused": ("finds nobody listening", "[Errno 111] Connection refused"),
    "closed": ("is cut off", "Server disconnected without sending a response."),
}


def _status(call: Call) -> int:
    return status if isinstance(status := mapping(call.answer_json).get("status"), int) else 0


def _url(call: Call) -> str:
    return str(mapping(call.request_json).get("url")).partition("?")[0]


def _response(call: Call, status: int, body: bytes, content_type: str | None = None) -> Call:
    """The recorded headers stay, unless they describe the recorded body. Replay corrects the length."""
    dropped = {"content-encoding", "location", *(["content-type"] if content_type else [])}
    dropped |= {"transfer-encoding", "content-length"} if status == 204 else set()
    recorded = mapping(call.answer_json).get("headers") or [["Content-Length", "0"]]
    headers = [pair for pair in recorded if str(pair[0]).lower() not in dropped]
    headers += [["Content-Type", content_type]] if content_type else []
    reason = next((known.phrase for known in HTTPStatus if known == status), "")
    return answered(call, {"status": status, "reason": reason, "headers": headers}, body)


def _error_response(call: Call, status: int, neighbours: Sequence[Call]) -> Call:
    """With the body of a recorded error from this server, if there is one. 502 and 503 get a gateway's HTML page."""
    phrase = HTTPStatus(status).phrase
    if status in (502, 503):
        return _response(call, status, f"<html><body><h1>{status} {phrase}</h1></body></html>".encode(), _HTML)
    errors = [it for it in (call, *neighbours) if _status(it) >= 400 and not mapping(it.answer_json).get("cut")]
    model = min(errors, key=lambda it: abs(_status(it) - status), default=None)
    if model is None or _status(model) // 100 != status // 100:
        return _response(call, status, json.dumps({"error": phrase}).encode(), _JSON)
    return _response(structs.replace(call, answer_json=model.answer_json), status, model.received or b"")


class Http(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        url, status = _url(call), _status(call)
        neighbours = [it for it in others if _url(it).split("/")[:3] == url.split("/")[:3]]

        def statuses(wanted: Sequence[int]) -> Iterator[ChangedAnswer]:
            for other in wanted:
                if other != status:
                    changed = _error_response(call, other, neighbours)
                    yield ChangedAnswer(changed, f"{url} answers {other}", other in _OUTAGES)

        def no_answer() -> Iterator[ChangedAnswer]:
            for failure, (words, message) in _NO_ANSWER.items():
                if failure != mapping(call.error_json).get("failure"):
                    yield ChangedAnswer(failed(call, {"failure": failure, "message": message}), f"{url} {words}", True)

        def bodies() -> Iterator[ChangedAnswer]:
            body = call.received or b""
            broken: list[tuple[str, bytes, str | None]] = [("an empty body", b"", None)]
            if (data := parse_json(body)) is not NOT_JSON:
                empty = type(data)()
                broken.insert(0, (as_text(empty), as_text(empty).encode(), None))
            broken += [("half of its body", body[: len(body) // 2], None)]
            broken += [("a page of HTML", b"<html><body>Please try again later.</body></html>", _HTML)]
            for words, other, content_type in broken if status and body else ():
                changed = _response(call, status, other, content_type)
                yield ChangedAnswer(changed, f"{url} answers {status} with {words}", status >= 500)
            if 200 <= status < 300 and body:
                yield ChangedAnswer(_response(call, 204, b""), f"{url} answers 204, with no body", False)

        # Answers like the recorded one come first, since they are the likeliest to get past a partial fix.
        if not status:
            order = no_answer(), statuses(_OUTAGES), statuses(_CLIENT_ERRORS), bodies()
        elif status >= 500 or status == 429:
            order = statuses(_OUTAGES), bodies(), no_answer(), statuses(_CLIENT_ERRORS)
        elif status >= 400:
            order = statuses(_CLIENT_ERRORS), bodies(), statuses(_OUTAGES), no_answer()
        else:
            order = bodies(), statuses(_CLIENT_ERRORS), statuses(_OUTAGES), no_answer()
        for answers in order:
            yield from answers

    def visit(self, call: Call, asked: Visitor, told: Visitor) -> Call:
        return call if call.lasting else super().visit(call, asked, told)  # a lasting answer is a schema

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        request["url"] = _visit_url(request["url"], asked)
        for pair in answer["headers"] if answer else ():
            if pair[0].lower() == "location":
                pair[1] = _visit_url(pair[1], asked)
            elif pair[0].lower() not in _FRAMING_HEADERS:
                pair[1] = told.header(*pair)
        return request, answer


def _visit_url(url: str, visitor: Visitor) -> str:
    parts: Any = _URL.fullmatch(url)
    origin, path, mark, query = parts.groups()
    return f"{origin}{'/'.join(map(visitor.word, path.split('/')))}{mark}{visitor.form(query)}"
