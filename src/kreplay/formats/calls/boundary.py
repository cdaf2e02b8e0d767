"""Calls to the functions that `--boundary` names. Nothing is known of them but their values."""

from collections.abc import Sequence
from typing import Any

from kreplay.formats.calls.base import CallKind, Visitor, answered, parsed, with_json
from kreplay.formats.calls.tags import retagged, tag_of, untagged
from kreplay.model.payloads import parse_json
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_STREAM, _HANDLE = "$stream", "$handle"


class NamedBoundary(CallKind):
    def content_of(self, call: Call) -> bytes | None:
        answer = parsed(call.answer_json)
        if tag_of(answer) == _STREAM:
            answer = answer[_STREAM][0]
        return None if answer is None or tag_of(answer) in (_HANDLE, "$other") else as_text(untagged(answer)).encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        answer, new = parsed(call.answer_json), parse_json(content)
        if tag_of(answer) != _STREAM:
            return answered(call, retagged(new, answer))
        items, *rest = answer[_STREAM]
        return answered(call, {_STREAM: [retagged(new, items), *rest]}) if isinstance(new, list) else call

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        if isinstance(request, dict):
            if "arguments" in request:
                request["arguments"] = asked.value(request["arguments"])
            if "of" in request:
                request["of"][1] = asked.value(request["of"][1])
        if isinstance(answer, dict) and tag_of(answer.get("value")) == _HANDLE:  # a lasting answer
            return request, answer
        return request, _visit_result(answer, told)

    def readable(self, call: Call) -> Call:
        return with_json(call, untagged(parsed(call.request_json)), untagged(parsed(call.answer_json)))


def _visit_result(result: Any, told: Visitor) -> Any:
    if tag_of(result) == _STREAM:
        items, cut, is_async = result[_STREAM]
        return {_STREAM: [told.value(items), cut if isinstance(cut, str) else told.value(cut), is_async]}
    return result if tag_of(result) == _HANDLE else told.value(result)
