"""Helpers for changing a recorded call's answer, whatever the dependency."""

import json
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text


@dataclass(frozen=True)
class ChangedAnswer:
    call: Call
    words: str
    outright: bool  # the dependency is down, so the service may be right to stop


def parsed(text: str | None) -> Any:
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        return None


def mapping(text: str | None) -> dict[str, Any]:
    return data if isinstance(data := parsed(text), dict) else {}


def answered(call: Call, answer: Any, received: bytes | None = None) -> Call:
    return structs.replace(call, answer_json=as_text(answer), error_json=None, received=received)


def failed(call: Call, error: Any) -> Call:
    return structs.replace(call, answer_json="null", error_json=as_text(error), received=None)
