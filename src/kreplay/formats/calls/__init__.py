"""What a recorded call means, with one class for each kind of dependency.

A kind says what else the dependency might have answered (for `diff`), where the data is and what its fields are called
(for redaction), and how to show it (for `inspect`). The tap's seams write these records; each seam's `common.py`
describes its own. This package may import `kreplay.model` and the rest of `kreplay.formats`.
"""

from collections.abc import Iterator, Sequence

from kreplay.formats.calls.aws import Aws
from kreplay.formats.calls.base import CallKind, ChangedAnswer, Verbatim
from kreplay.formats.calls.boundary import NamedBoundary
from kreplay.formats.calls.grpc import Grpc
from kreplay.formats.calls.http import Http
from kreplay.formats.calls.mongodb import MongoDb
from kreplay.formats.calls.redis import Redis
from kreplay.formats.calls.sql import OUTAGES, Sql
from kreplay.model.records import Call

__all__ = ["ChangedAnswer", "changed_answers", "content_of", "kind_of", "with_content"]

_KINDS: dict[str, CallKind] = {
    "http": Http(),
    "redis": Redis(),
    **dict.fromkeys(OUTAGES, Sql()),
    "mongodb": MongoDb(),
    "aws": Aws(),
    "grpc": Grpc(),
    "boundary": NamedBoundary(),
    **dict.fromkeys(("kafka", "background", "boundary_declared", "numpy_seed"), Verbatim()),
}
_ANY_OTHER = CallKind()


def kind_of(call: Call) -> CallKind:
    return _KINDS.get(call.seam, _ANY_OTHER)


def changed_answers(call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
    """Those most like the recorded answer come first. `others` are the window's other calls of this operation.

    Answers that hold for the whole run stay as they are: no service has to survive a schema that changes under its id.
    """
    seen = {_outcome(call)}
    for changed in () if call.lasting else kind_of(call).changes(call, others):
        if _outcome(changed.call) not in seen:
            seen.add(_outcome(changed.call))
            yield changed


def _outcome(call: Call) -> tuple[object, ...]:
    return call.answer_json, call.error_json, call.received


def content_of(call: Call) -> bytes | None:
    """The data in an answer, as a payload whose fields can be varied. None if it has none."""
    return None if call.error_json is not None or call.lasting else kind_of(call).content_of(call)


def with_content(call: Call, content: bytes, others: Sequence[Call] = ()) -> Call:
    """The call with other data in its answer; unchanged if that is impossible, like text in an integer column."""
    try:
        return kind_of(call).with_content(call, content, others)
    except (ValueError, LookupError, TypeError):
        return call
