"""What the forms of all supplied answers share."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from kreplay.model import text

BLANK = "<fill in>"


class RecordedForm(NamedTuple):
    answer: object
    received: bytes | None = None
    adds_columns: bool = False


def body_bytes(body: object) -> bytes:
    """A body is written as text, or as any other JSON value."""
    return text.encode_exactly(body if isinstance(body, str) else json.dumps(body))


def tag_of(value: object) -> str | None:
    return next(iter(value)) if isinstance(value, dict) and len(value) == 1 and next(iter(value))[:1] == "$" else None


def time_in(value: Any) -> datetime | None:
    if tag_of(value) != "$datetime":
        return None
    return datetime.fromisoformat(str(value["$datetime"]).replace("Z", "+00:00"))


def as_stored(value: object) -> object:
    """A person writes a time as ISO 8601 text, and a recording keeps its zone apart."""
    if (time := time_in(value)) is not None:
        offset = time.utcoffset()
        zone = None if offset is None else {"$timezone": [{"$timedelta": [offset.days, offset.seconds, 0]}]}
        return {"$datetime": [time.replace(tzinfo=None).isoformat(), zone, 0]}
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    return {name: as_stored(item) for name, item in value.items()} if isinstance(value, dict) else value
