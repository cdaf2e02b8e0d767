"""Redis commands: the key is missing or holds something else, or the server cannot be reached."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, parsed, raised, with_json
from kreplay.formats.text import looks_structured
from kreplay.model.payloads import parse_json, shorten
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

# What each command answers when its key is not there.
_WHEN_MISSING: dict[str, Any] = {
    **dict.fromkeys(("GET", "GETDEL", "GETEX", "GETSET", "HGET", "JSON.GET", "LINDEX", "LPOP", "RPOP")),
    **dict.fromkeys(("ZSCORE", "ZRANK", "ZREVRANK")),
    **dict.fromkeys(("EXISTS", "HLEN", "LLEN", "SCARD", "SISMEMBER", "STRLEN", "ZCARD", "ZCOUNT", "DEL"), 0),
    **{name: [] for name in ("HKEYS", "HVALS", "KEYS", "LRANGE", "XRANGE", "XREVRANGE")},
    **{name: [] for name in ("ZRANGE", "ZRANGEBYSCORE", "ZREVRANGE", "ZREVRANGEBYSCORE")},
    "HEXISTS": False,
    "HGETALL": {},
    "SMEMBERS": {"$object": ["builtins:set", {}, None, []]},
    "TTL": -2,
    "PTTL": -2,
}
_OUTAGES = {
    "times out": ("TimeoutError", "Timeout reading from socket"),
    "loses its connection": ("ConnectionError", "Connection closed by server."),
}


def _hash(call: Call) -> tuple[dict[str, str], bool] | None:
    """The fields of a hash, and whether the client returns them as bytes."""
    reply = parsed(call.answer_json)
    if call.operation != "HGETALL" or not isinstance(reply, dict) or not reply:
        return None
    if "$object" not in reply:
        return (reply, False) if all(isinstance(value, str) for value in reply.values()) else None
    try:
        names, values = ([it["$bytes"] for it in part] for part in reply["$object"][2:])
    except (LookupError, TypeError, ValueError):
        return None
    return dict(zip(names, values, strict=False)), True


class Redis(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        arguments, reply = parsed(call.request_json) or [""], parsed(call.answer_json)
        key = shorten(str(arguments[0]), 60)

        def change(words: str, answer: Any, received: bytes | None = None) -> ChangedAnswer:
            return ChangedAnswer(answered(call, answer, received), f"{key} {words}", False)

        if call.operation in _WHEN_MISSING:
            yield change("is missing", _WHEN_MISSING[call.operation])
        if call.operation in ("MGET", "HMGET") and isinstance(reply, list):
            yield change("lacks its first value", [None, *reply[1:]])
            yield change("lacks every value", [None] * len(reply))
        if call.operation == "SETNX" or (
            call.operation == "SET" and "NX" in arguments[2:] and "GET" not in arguments[2:]
        ):
            taken = False if call.operation == "SETNX" else None
            yield change("is already there", taken) if reply else change("is not there yet", True)
        if not call.effect and call.operation in _WHEN_MISSING:
            # Only a recorded answer shows whether this client returns bytes or text.
            stored = next((it for it in (call, *others) if it.received is not None), None)
            if stored is not None and stored.received is not None:
                yield change("is empty", parsed(stored.answer_json), b"")
                if call.received and isinstance(parse_json(call.received), dict | list):
                    # A client that returns text could not decode half of a character, so that is cut off too.
                    half = call.received[: len(call.received) // 2].decode(errors="ignore").encode()
                    yield change("holds half of its value", reply, half)
        for words, (name, message) in _OUTAGES.items():
            yield ChangedAnswer(raised(call, f"redis.exceptions:{name}", message), f"{key} {words}", True)

    def content_of(self, call: Call) -> bytes | None:
        fields = _hash(call)
        return call.received if fields is None else as_text(fields[0]).encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        if call.received is not None:
            return structs.replace(call, received=content)
        recorded, fields = _hash(call), parse_json(content)
        if recorded is None or not isinstance(fields, dict) or not all(isinstance(it, str) for it in fields.values()):
            return call
        if not recorded[1]:
            return answered(call, fields)
        parts = ([{"$bytes": text} for text in part] for part in (fields, fields.values()))
        return answered(call, {"$object": ["builtins:dict", {}, *parts]} if fields else {})

    def visit(self, call: Call, asked: Visitor, told: Visitor) -> Call:
        """Only commands on hashes have names for their values."""
        request, answer = parsed(call.request_json), parsed(call.answer_json)
        visitors = [asked] * len(request)
        if call.operation in ("HSET", "HMSET", "HSETNX"):
            for at in range(2, len(request), 2):
                visitors[at] = asked.inside(str(request[at - 1]))
        elif call.operation == "HGET" and len(request) == 2:
            told = told.inside(str(request[1]))
        if call.operation == "HMGET" and isinstance(answer, list):
            answer = [told.inside(str(name)).value(item) for item, name in zip(answer, request[1:], strict=False)]
        elif call.received is None:
            answer = told.value(answer)
        request = [visitor.value(argument) for visitor, argument in zip(visitors, request, strict=True)]
        # A single word or number has no field that a rule could miss.
        received = told.payload(call.received, strict=looks_structured(call.received or b""))
        return structs.replace(with_json(call, request, answer), received=received)
