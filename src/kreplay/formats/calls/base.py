"""The interface of a kind of call, and helpers that all kinds use."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import structs

from kreplay.model import text
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text


@dataclass(frozen=True)
class ChangedAnswer:
    call: Call
    words: str
    outright: bool  # the dependency is down, so the service may be right to stop


class Visitor(Protocol):
    """Is shown the data at one place in a call, and returns what to keep there. Redaction implements it."""

    def inside(self, *names: str) -> "Visitor":
        """The visitor of a field of this place. Give several names if the value may belong to any of them."""

    def value(self, data: Any) -> Any:
        """A Python value, as `kreplay.tap.core.values` stores it."""

    def payload(self, payload: bytes | None, strict: bool = True) -> bytes | None:
        """Bytes in any format. With `strict`, all of them are replaced if their fields have no names to go by."""

    def word(self, word: str) -> str:
        """Text that is known to hold no fields."""

    def numeral(self, numeral: str) -> str:
        """A number that is written as text."""

    def header(self, name: str, value: str) -> str: ...

    def form(self, query: str) -> str: ...

    def statement(self, request: dict[str, Any]) -> None:
        """Changes an SQL statement and its parameters in place."""

    def rows(self, result: dict[str, Any]) -> None:
        """Changes an SQL result in place."""


class CallKind:
    """Calls whose request and answer are plain values, such as those of `@kreplay.effect`. The base of all kinds."""

    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        """Other answers as a whole, such as "not found". Only those that the dependency can really give."""
        return iter(())

    def content_of(self, call: Call) -> bytes | None:
        if call.received is not None:
            return call.received
        return None if call.answer_json == "null" else call.answer_json.encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        """May raise ValueError, LookupError or TypeError if the dependency could not have answered so."""
        if call.received is not None:
            return structs.replace(call, received=content)
        return structs.replace(call, answer_json=text.decode(content or b"null"))

    def visit(self, call: Call, asked: Visitor, told: Visitor) -> Call:
        """Show the request to `asked` and the answer to `told`, leaving out what replay needs as it is."""
        request, answer = self.visit_json(call, parsed(call.request_json), parsed(call.answer_json), asked, told)
        return structs.replace(
            with_json(call, request, answer), sent=asked.payload(call.sent), received=told.payload(call.received)
        )

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        return asked.value(request), told.value(answer)

    def readable(self, call: Call) -> Call:
        """The call as a person would want to read it. It is for showing, never for replay."""
        return call


class Verbatim(CallKind):
    """Calls that hold settings and offsets, and none of the service's data."""

    def visit(self, call: Call, asked: Visitor, told: Visitor) -> Call:
        return call


def parsed(json_text: str | None) -> Any:
    try:
        return json.loads(json_text or "null")
    except (ValueError, RecursionError):
        return None


def mapping(json_text: str | None) -> dict[str, Any]:
    return data if isinstance(data := parsed(json_text), dict) else {}


def as_json_like(data: Any, before: str) -> str:
    """The text from before if the data is unchanged, since replay matches requests by their text."""
    after = as_text(data)
    return before if after == before or after == as_text(json.loads(before)) else after


def with_json(call: Call, request: Any, answer: Any) -> Call:
    return structs.replace(
        call, request_json=as_json_like(request, call.request_json), answer_json=as_json_like(answer, call.answer_json)
    )


def answered(call: Call, answer: Any, received: bytes | None = None) -> Call:
    return structs.replace(call, answer_json=as_text(answer), error_json=None, received=received)


def failed(call: Call, error: Any) -> Call:
    return structs.replace(call, answer_json="null", error_json=as_text(error), received=None)


def raised(call: Call, class_name: str, message: str, **attributes: Any) -> Call:
    """`class_name` is "module:Class", of an exception that the service has imported."""
    return failed(call, {"$error": [class_name, [message], attributes]})
