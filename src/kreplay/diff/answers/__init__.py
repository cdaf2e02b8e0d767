"""Other answers that a dependency might have given to a recorded call. Only those that it can really give."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import structs

from kreplay.diff.answers import http, redis, sql
from kreplay.diff.answers.base import ChangedAnswer
from kreplay.model import text
from kreplay.model.records import Call

__all__ = ["ChangedAnswer", "changed_answers", "content_of", "with_content"]

_SQL = ("sqlite3", "postgresql")
_BY_SEAM: dict[str, Callable[[Call, Sequence[Call]], Iterator[ChangedAnswer]]] = {
    "http": http.changes,
    "redis": redis.changes,
    **dict.fromkeys(_SQL, sql.changes),
}


def changed_answers(call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
    """Those most like the recorded answer come first. `others` are the window's other calls of this operation.

    Answers that hold for the whole run stay as they are: no service has to survive a schema that changes under its id.
    """
    seen = {_outcome(call)}
    if not call.lasting and call.seam in _BY_SEAM:
        for changed in _BY_SEAM[call.seam](call, others):
            if _outcome(changed.call) not in seen:
                seen.add(_outcome(changed.call))
                yield changed


def _outcome(call: Call) -> tuple[Any, ...]:
    return call.answer_json, call.error_json, call.received


def content_of(call: Call) -> bytes | None:
    """The data in an answer, as a payload whose fields can be varied. None if it has none."""
    if call.error_json is not None or call.lasting:
        return None
    if call.seam in _SQL:
        return sql.content_of(call)
    if call.received is not None:
        return call.received
    if call.seam == "redis":
        return redis.content_of(call)
    return None if call.answer_json == "null" else call.answer_json.encode()


def with_content(call: Call, content: bytes, others: Sequence[Call] = ()) -> Call:
    """The call with other data in its answer; unchanged if that is impossible, like text in an integer column."""
    if call.seam in _SQL:
        return sql.with_content(call, content, others)
    if call.received is not None:
        return structs.replace(call, received=content)
    if call.seam == "redis":
        return redis.with_content(call, content)
    return structs.replace(call, answer_json=text.decode(content or b"null"))
