"""Takes a visitor through a call. HTTP, Redis and SQL each keep the names of their fields in different places."""

import json
import re
from typing import Any

from msgspec import structs

from kreplay.formats.text import looks_structured
from kreplay.model.records import Call
from kreplay.privacy import stores
from kreplay.privacy.locations import ERROR_TEXT, STATE, Location
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.sql import Sql
from kreplay.privacy.values import Values
from kreplay.tap.core.recorded import as_text as as_json

_FRAMING_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding", "connection")
_URL = re.compile(r"(\w+://[^/?]*|)([^?]*)(\??)(.*)", re.DOTALL)


class Calls:
    def __init__(self, payloads: Payloads, values: Values) -> None:
        self._payloads, self._value, self._inside = payloads, values.value, payloads.inside
        self._leaf = payloads.visitor.leaf
        self.sql = Sql(payloads, values)

    def call(self, call: Call) -> Call:
        if call.seam == "kafka" or (call.seam == "http" and call.lasting):  # settings, offsets and schemas
            return call
        if call.seam == "rocksdb":
            return self._store(call)
        in_request, in_answer = Location(call.seam, from_service=True), Location(call.seam, from_service=False)
        request, answer, error = (
            json.loads(text or "null") for text in (call.request_json, call.answer_json, call.error_json)
        )
        is_strict = call.seam != "file"
        if call.seam == "http":
            self._http(request, answer, in_request, in_answer)
        elif call.seam == "environment":
            answer = self._value(answer, in_answer)
        elif call.seam == "redis":
            request, answer, in_answer = self._redis(call, request, answer, in_request, in_answer)
            is_strict = looks_structured(call.received or b"")  # a single word or number has no field to miss
        elif isinstance(request, dict) and "sql" in request:
            self.sql.statement(request, in_request)
            for result in [answer, *answer.get("more", ())] if answer else ():
                self.sql.rows(result, in_answer)
        elif call.seam != "file":
            request, answer = self._value(request, in_request), self._value(answer, in_answer)
        return structs.replace(
            call,
            request_json=_as_json_like(request, call.request_json),
            answer_json=_as_json_like(answer, call.answer_json),
            error_json=call.error_json and _as_json_like(self._error(error), call.error_json),
            sent=self._payloads.payload(call.sent, in_request, {}),
            received=self._payloads.payload(call.received, in_answer, {}, is_strict),
        )

    def _store(self, call: Call) -> Call:
        """A read of a Quix Streams store. It holds state that the snapshot had no room for."""
        location = Location(STATE, from_service=True)
        request, answer = (
            _as_json_like(self._value(json.loads(text), location), text)
            for text in (call.request_json, call.answer_json)
        )
        received = call.received and stores.entries(self._payloads, call.received, location)
        return structs.replace(call, request_json=request, answer_json=answer, received=received)

    def _error(self, error: Any) -> Any:
        if isinstance(error, dict) and "type" in error:
            return {
                name: part if name in ("type", "failure") else self._value(part, ERROR_TEXT)
                for name, part in error.items()
            }
        return self._value(error, ERROR_TEXT)

    def _http(self, request: Any, answer: Any, in_request: Location, in_answer: Location) -> None:
        request["url"] = self._url(request["url"], in_request)
        for pair in answer["headers"] if answer else ():
            if pair[0].lower() == "location":
                pair[1] = self._url(pair[1], in_request)
            elif pair[0].lower() not in _FRAMING_HEADERS:
                pair[1] = self._payloads.text(pair[1], self._payloads.header(pair[0], in_answer))

    def _url(self, url: str, location: Location) -> str:
        match: Any = _URL.fullmatch(url)
        origin, path, mark, query = match.groups()
        segments = [self._leaf(segment, location) for segment in path.split("/")]
        return str(origin + "/".join(segments) + mark + self._payloads.form(query, location))

    def _redis(
        self, call: Call, request: list[Any], answer: Any, in_request: Location, in_answer: Location
    ) -> tuple[Any, Any, Location]:
        """The request, the answer and the location of the reply. Only commands on hashes have field names."""
        locations = [in_request] * len(request)
        if call.operation in ("HSET", "HMSET", "HSETNX"):
            for at in range(2, len(request), 2):
                locations[at] = self._inside(in_request, str(request[at - 1]))
        elif call.operation == "HGET" and len(request) == 2:
            in_answer = self._inside(in_answer, str(request[1]))
        if call.operation == "HMGET" and isinstance(answer, list):
            answer = [
                self._value(item, self._inside(in_answer, str(name)))
                for item, name in zip(answer, request[1:], strict=False)
            ]
        elif call.received is None:
            answer = self._value(answer, in_answer)
        return list(map(self._value, request, locations)), answer, in_answer


def _as_json_like(data: Any, before: str) -> str:
    """The text from before if the data is unchanged, since replay matches requests by their text."""
    text = as_json(data)
    return before if text == before or text == as_json(json.loads(before)) else text
