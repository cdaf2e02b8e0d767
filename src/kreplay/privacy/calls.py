"""Takes a visitor through a call. Each seam keeps the names of its fields in a place of its own."""

import json
import re
from typing import Any

from msgspec import structs

from kreplay.model.records import Call
from kreplay.privacy import stores
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.spots import SAID, STATE, STRUCTURE, Spot
from kreplay.privacy.values import Values
from kreplay.tap.core.recorded import as_text as as_json

_FRAMING_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding", "connection")
_URL = re.compile(r"(\w+://[^/?]*|)([^?]*)(\??)(.*)", re.DOTALL)
_DOCUMENT = re.compile(rb"\s*[{\[<]|.*[\x00-\x08]", re.DOTALL)
_SQL_VALUE = re.compile(r"'(?:[^']|'')*'|\?|%[sbt]|\$(\d+)|%\((\w+)\)[sbt]|(?<!:):(\w+)|(?<![\w.])\d+(?:\.\d+)?\b")
_SQL_COMPARED = re.compile(r"(\w+)[\"`)]*\s*(?:[=<>!]+|\bI?LIKE|\bIN\s*\([^()]*)\s*$", re.IGNORECASE)
_SQL_INSERT = re.compile(r"\(([^()]*)\)\s*VALUES\s*(?=\()", re.IGNORECASE)
_POSTGRESQL_BOOLEAN = 16


class Calls:
    def __init__(self, payloads: Payloads, values: Values) -> None:
        self._payloads, self._value, self._inside = payloads, values.value, payloads.inside
        self._leaf = payloads.visitor.leaf

    def call(self, call: Call) -> Call:
        if call.seam == "kafka" or (call.seam == "http" and call.lasting):  # settings, offsets and schemas
            return call
        if call.seam == "rocksdb":
            return self._store(call)
        asked, told = Spot(call.seam, made=True), Spot(call.seam, made=False)
        request, answer, error = (
            json.loads(it or "null") for it in (call.request_json, call.answer_json, call.error_json)
        )
        is_strict = call.seam != "file"
        if call.seam == "http":
            self._http(request, answer, asked, told)
        elif call.seam == "environment":
            answer = self._value(answer, told)
        elif call.seam == "redis":
            request, answer, told = self._redis(call, request, answer, asked, told)
            is_strict = _DOCUMENT.match(call.received or b"") is not None  # a bare word has no fields to miss
        elif isinstance(request, dict) and "sql" in request:
            self._statement(request, asked)
            for result in [answer, *answer.get("more", ())] if answer else ():
                self._rows(result, told)
        elif call.seam != "file":
            request, answer = self._value(request, asked), self._value(answer, told)
        return structs.replace(
            call,
            request_json=_spelled(request, call.request_json),
            answer_json=_spelled(answer, call.answer_json),
            error_json=call.error_json and _spelled(self._error(error), call.error_json),
            sent=self._payloads.payload(call.sent, asked, {}),
            received=self._payloads.payload(call.received, told, {}, is_strict),
        )

    def _store(self, call: Call) -> Call:
        """These are pieces of the state that a snapshot had no room for."""
        spot = Spot(STATE, made=True)
        request, answer = (
            _spelled(self._value(json.loads(it), spot), it) for it in (call.request_json, call.answer_json)
        )
        received = call.received and stores.entries(self._payloads, call.received, spot)
        return structs.replace(call, request_json=request, answer_json=answer, received=received)

    def _error(self, error: Any) -> Any:
        if isinstance(error, dict) and "type" in error:
            return {name: it if name in ("type", "failure") else self._value(it, SAID) for name, it in error.items()}
        return self._value(error, SAID)

    def _http(self, request: Any, answer: Any, asked: Spot, told: Spot) -> None:
        request["url"] = self._url(request["url"], asked)
        for pair in answer["headers"] if answer else ():
            if pair[0].lower() == "location":
                pair[1] = self._url(pair[1], asked)
            elif pair[0].lower() not in _FRAMING_HEADERS:
                pair[1] = self._payloads.text(pair[1], self._payloads.header(pair[0], told))

    def _url(self, url: str, spot: Spot) -> str:
        match: Any = _URL.fullmatch(url)
        origin, path, mark, query = match.groups()
        segments = [self._leaf(segment, spot) for segment in path.split("/")]
        return str(origin + "/".join(segments) + mark + self._payloads.form(query, spot))

    def _redis(self, call: Call, request: list[Any], answer: Any, asked: Spot, told: Spot) -> tuple[Any, Any, Spot]:
        """The commands of hashes name their fields. The spot that it returns is that of the reply."""
        spots = [asked] * len(request)
        if call.operation in ("HSET", "HMSET", "HSETNX"):
            for at in range(2, len(request), 2):
                spots[at] = self._inside(asked, str(request[at - 1]))
        elif call.operation == "HGET" and len(request) == 2:
            told = self._inside(told, str(request[1]))
        if call.operation == "HMGET" and isinstance(answer, list):
            answer = [
                self._value(it, self._inside(told, str(name))) for it, name in zip(answer, request[1:], strict=False)
            ]
        elif call.received is None:
            answer = self._value(answer, told)
        return list(map(self._value, request, spots)), answer, told

    def _statement(self, request: dict[str, Any], asked: Spot) -> None:
        """A value goes by the column that it is inserted into or compared with."""
        sql, insert = request["sql"], _SQL_INSERT.search(request["sql"])
        columns = [name.strip().strip('"`') for name in insert[1].split(",")] if insert else []
        spots: dict[int | str, Spot] = {}
        parts, end, depth, column = [], 0, 0, 0
        for match in _SQL_VALUE.finditer(sql):
            if insert and match.start() > insert.end():
                for mark in re.findall(r"[(),]", sql[max(end, insert.end()) : match.start()]):
                    depth += (mark == "(") - (mark == ")")
                    column = column + (mark == "," and depth == 1) if depth else 0
            compared = _SQL_COMPARED.search(sql, max(0, match.start() - 200), match.start())
            name = compared[1] if compared else columns[column] if depth and column < len(columns) else ""
            spot, value = self._inside(asked, name), match[0]
            if value[0] == "'":
                value = f"'{self._payloads.text(value[1:-1], spot)}'"
            elif value[0].isdigit():
                value = self._payloads.visitor.numeral(value, spot)
            else:
                spots[int(match[1]) - 1 if match[1] else match[2] or match[3] or len(spots)] = spot
            parts += [sql[end : match.start()], value]
            end = match.end()
        request["sql"] = "".join(parts) + sql[end:]

        def parameters(given: Any) -> Any:
            if isinstance(given, list):
                return [self._value(it, spots.get(at, asked)) for at, it in enumerate(given)]
            if isinstance(given, dict) and not next(iter(given), "").startswith("$"):
                return {name: self._value(it, self._inside(spots.get(name, asked), name)) for name, it in given.items()}
            return self._value(given, asked)

        if "parameters" in request:
            request["parameters"] = parameters(request["parameters"])
        if isinstance(request.get("many"), list):
            request["many"] = list(map(parameters, request["many"]))

    def _rows(self, result: dict[str, Any], told: Spot) -> None:
        spots = [self._inside(told, name) for name in result.get("columns", ())]
        for at, (kind, *_) in enumerate(result.get("types", ())):
            if kind == _POSTGRESQL_BOOLEAN:
                spots[at] = STRUCTURE
        if "rows" in result:
            result["rows"] = [
                [self._value(cell, spots[at] if at < len(spots) else told) for at, cell in enumerate(row)]
                for row in result["rows"]
            ]


def _spelled(data: Any, before: str) -> str:
    text = as_json(data)
    return before if text == before or text == as_json(json.loads(before)) else text
