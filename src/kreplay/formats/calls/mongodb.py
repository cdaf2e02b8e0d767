"""pymongo's calls: a document that is missing or has other fields, a write that matches nothing, and an outage."""

from collections.abc import Iterator, Sequence
from typing import Any

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, mapping, parsed, raised, with_json
from kreplay.formats.calls.tags import retagged, tag_of, untagged
from kreplay.model.payloads import parse_json
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_ATTRIBUTES = {"_error_labels": {"$object": ["builtins:set", {}, None, []]}, "errors": [], "details": []}
_OUTAGES = {
    "times out": ("NetworkTimeout", "timed out"),
    "loses its connection": ("AutoReconnect", "connection closed"),
}


def _is_batch(answer: Any) -> bool:
    return isinstance(answer, dict) and answer.keys() == {"documents", "more"}


def _first_document(call: Call) -> Any:
    answer = parsed(call.answer_json)
    if call.operation.startswith("find_one"):
        return answer
    return answer["documents"][0] if _is_batch(answer) and answer["documents"] else None


class MongoDb(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        request, answer = mapping(call.request_json), parsed(call.answer_json)
        subject, may_miss = request.get("on") or "the server", not request.get("upsert")
        if _is_batch(answer):
            yield ChangedAnswer(answered(call, {"documents": [], "more": False}), f"{subject} finds nothing", False)
        elif call.operation.startswith("find_one") and may_miss:
            yield ChangedAnswer(answered(call, None), f"{subject} finds nothing", False)
        elif call.operation == "count_documents":
            yield ChangedAnswer(answered(call, 0), f"{subject} finds nothing", False)
        elif (tag := tag_of(answer)) in ("$mongodb_UpdateResult", "$mongodb_DeleteResult") and may_miss:
            nothing = {tag: [{"n": 0, "nModified": 0, "ok": 1.0}, True]}
            yield ChangedAnswer(answered(call, nothing), f"{subject} matches no document", False)
        for words, (name, message) in _OUTAGES.items():
            changed = raised(call, f"pymongo.errors:{name}", message, _message=message, **_ATTRIBUTES)
            yield ChangedAnswer(changed, f"{subject} {words}", True)

    def content_of(self, call: Call) -> bytes | None:
        """The first document, without its id, which is never missing."""
        document = untagged(_first_document(call))
        if not isinstance(document, dict):
            return None
        return as_text({name: value for name, value in document.items() if name != "_id"}).encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        old, new, answer = _first_document(call), parse_json(content), parsed(call.answer_json)
        if not isinstance(new, dict):
            return call
        document = retagged({"_id": untagged(old["_id"])} | new if "_id" in old else new, old)
        if call.operation.startswith("find_one"):
            return answered(call, document)
        return answered(call, answer | {"documents": [document, *answer["documents"][1:]]})

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        if isinstance(request, dict):
            unchanged = ("on", "batch", "projection", "ordering", "sort", "keys", "skip", "limit")  # names and numbers
            request = {name: it if name in unchanged else _visit(it, asked) for name, it in request.items()}
        if call.operation == "distinct" and isinstance(request, dict):
            told = _field(told, str(request.get("key")))
        if _is_batch(answer):
            return request, answer | {"documents": _visit(answer["documents"], told)}
        return request, _visit(answer, told)

    def readable(self, call: Call) -> Call:
        return with_json(call, untagged(parsed(call.request_json)), untagged(parsed(call.answer_json)))


def _field(visitor: Visitor, name: str) -> Visitor:
    """An operator such as `$in` is about the field around it, and a name with dots is a path."""
    for part in () if name.startswith("$") else name.split("."):
        visitor = visitor.inside(part)
    return visitor


def _visit(data: Any, visitor: Visitor) -> Any:
    """As `Visitor.value`, but a document's keys are always names, and never data."""
    match tag := tag_of(data), data.get(tag) if isinstance(data, dict) else data:
        case "", _ if isinstance(data, dict):
            return {name: _visit(value, _field(visitor, name)) for name, value in data.items()}
        case "", list():
            return [_visit(item, visitor.inside("*")) for item in data]
        case "$object", ["builtins:dict", _, list(keys), list(values)]:
            visited = [_visit(value, _field(visitor, str(key))) for key, value in zip(keys, values, strict=False)]
            return {tag: ["builtins:dict", {}, keys, visited]}
        case "$objectid", str(digits):  # a pseudonym must be hexadecimal too
            word = visitor.word(digits)
            return data if word == digits else {tag: word.encode().hex()[-len(digits) :].zfill(len(digits))}
        case _, parts if tag.startswith("$mongodb_") or tag == "$son":
            return {tag: _visit(parts, visitor)}
    return visitor.value(data)
