"""Takes a visitor through a call. The call's kind, in `kreplay.formats.calls`, knows where its fields are."""

import json
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from kreplay.formats.calls import kind_of
from kreplay.formats.calls.base import Verbatim, as_json_like, with_json
from kreplay.model.records import Call
from kreplay.privacy import stores
from kreplay.privacy.locations import ERROR_TEXT, STATE, Location, most_covered
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.sql import Sql
from kreplay.privacy.values import Values


@dataclass(frozen=True)
class _Place:
    """Implements `formats.calls.base.Visitor` for one location."""

    payloads: Payloads
    values: Values
    sql: Sql
    location: Location

    def inside(self, *names: str) -> "_Place":
        return replace(self, location=most_covered([self.payloads.inside(self.location, name) for name in names]))

    def value(self, data: Any) -> Any:
        return self.values.value(data, self.location)

    def payload(self, payload: bytes | None, strict: bool = True) -> bytes | None:
        return self.payloads.payload(payload, self.location, {}, strict)

    def word(self, word: str) -> str:
        return self.payloads.visitor.leaf(word, self.location)

    def numeral(self, numeral: str) -> str:
        return self.payloads.visitor.numeral(numeral, self.location)

    def header(self, name: str, value: str) -> str:
        return self.payloads.text(value, self.payloads.header(name, self.location))

    def form(self, query: str) -> str:
        return self.payloads.form(query, self.location)

    def statement(self, request: dict[str, Any]) -> None:
        self.sql.statement(request, self.location)

    def rows(self, result: dict[str, Any]) -> None:
        self.sql.rows(result, self.location)


class Calls:
    def __init__(self, payloads: Payloads, values: Values) -> None:
        self._payloads, self._values = payloads, values
        self.sql = Sql(payloads, values)

    def call(self, call: Call) -> Call:
        if isinstance(kind := kind_of(call), Verbatim):
            return call
        if call.seam == "rocksdb":
            return self._store(call)
        asked, told = self._place(call.seam, from_service=True), self._place(call.seam, from_service=False)
        if call.seam == "file":  # its path must stay, and it need not be in a format with named fields
            visited = structs.replace(call, received=told.payload(call.received, strict=False))
        elif call.seam == "environment":
            visited = with_json(call, json.loads(call.request_json), told.value(json.loads(call.answer_json)))
        else:
            visited = kind.visit(call, asked, told)
        if call.error_json is None:
            return visited
        return structs.replace(visited, error_json=as_json_like(self._error(call.error_json), call.error_json))

    def _place(self, scope: str, from_service: bool) -> _Place:
        return _Place(self._payloads, self._values, self.sql, Location(scope, from_service))

    def _store(self, call: Call) -> Call:
        """A read of a Quix Streams store. It holds state that the snapshot had no room for."""
        place = self._place(STATE, from_service=True)
        request, answer = (place.value(json.loads(text)) for text in (call.request_json, call.answer_json))
        received = call.received and stores.entries(self._payloads, call.received, place.location)
        return structs.replace(with_json(call, request, answer), received=received)

    def _error(self, error_json: str) -> Any:
        error = json.loads(error_json)
        if isinstance(error, dict) and "type" in error:
            return {
                name: part if name in ("type", "failure") else self._values.value(part, ERROR_TEXT)
                for name, part in error.items()
            }
        return self._values.value(error, ERROR_TEXT)
