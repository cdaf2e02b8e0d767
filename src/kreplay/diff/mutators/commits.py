"""A mutator for offset commits: the commit raises each error that the service's Kafka client can raise there."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.editing import Steps
from kreplay.diff.mutators.candidate import WORLD, Candidate, Stream
from kreplay.formats.calls.base import failed, mapping, parsed
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Call, Callback, Record
from kreplay.tap.core.recorded import as_text

# Errors of a rebalance come first. confluent-kafka raises KafkaException with a code, its name and a message.
_CONFLUENT_ERRORS = (
    (27, "REBALANCE_IN_PROGRESS", "Broker: Group rebalance in progress"),
    (22, "ILLEGAL_GENERATION", "Broker: Specified group generation id is not valid"),
    (25, "UNKNOWN_MEMBER_ID", "Broker: Unknown member"),
    (-142, "_ASSIGNMENT_LOST", "Local: Group partition assignment lost"),
    (-168, "_NO_OFFSET", "Local: No offset stored"),
    (16, "NOT_COORDINATOR", "Broker: Not coordinator"),
    (7, "REQUEST_TIMED_OUT", "Broker: Request timed out"),
    (-180, "_WAIT_COORD", "Local: Waiting for coordinator"),
    (30, "GROUP_AUTHORIZATION_FAILED", "Broker: Group authorization failed"),
)
_CONFLUENT_STORE_ERRORS = ((-172, "_STATE", "Local: Erroneous state"),)  # the partition is no longer assigned
_REBALANCED = "Commit cannot be completed since the group has already rebalanced"
# aiokafka and kafka-python raise a class for each error, and retry the retriable ones themselves.
_ERROR_CLASSES = {
    "aiokafka": (
        ("CommitFailedError", _REBALANCED),
        ("IllegalStateError", "No partitions assigned"),
        ("GroupAuthorizationFailedError", "group"),
    ),
    "kafka": (
        ("CommitFailedError", _REBALANCED),
        ("RebalanceInProgressError", "Offset commit cannot be completed since the consumer is undergoing a rebalance"),
        ("KafkaTimeoutError", "Failed to commit offsets"),
        ("GroupAuthorizationFailedError", "group"),
    ),
}
_CONFLUENT = "confluent_kafka"


def client_library(fixture: Fixture) -> str:
    """The module of the consumer's Kafka client. Only confluent-kafka has dots in the names of its settings."""
    calls = (record for record in fixture.prologue if isinstance(record, Call))
    consumers = [call for call in calls if (call.seam, call.operation) == ("kafka", "consumer")]
    if not consumers or any("." in name for call in consumers for name in mapping(call.request_json)):
        return _CONFLUENT
    return "aiokafka" if any(name.lower() == "aiokafka" for name, _ in fixture.code.packages) else "kafka"


def _kafka_error(code: int, message: str) -> dict[str, Any]:
    return {"$kafka_error": [code, message, False, False, False]}


def _waits_for_the_broker(commit: Call) -> bool:
    """confluent-kafka commits in the background unless told otherwise, and then raises nothing of the broker's."""
    arguments = parsed(commit.request_json) or [None]
    keywords = arguments[-1] if isinstance(arguments[-1], dict) else {}
    flags = [keywords.get("asynchronous"), keywords.get("async"), *arguments[2:3]]
    return commit.error_json is not None or commit.answer_json != "null" or False in flags


def _failures_of(record: Record, library: str) -> Iterator[tuple[str, Record]]:
    """Each way for a commit or its callback to fail, with a description. Nothing for any other record."""
    if isinstance(record, Callback) and record.name == "on_commit":
        for code, name, message in _CONFLUENT_ERRORS:
            arguments = [_kafka_error(code, message), *(parsed(record.arguments_json) or ())[1:]]
            yield f"on_commit is told of {name}", structs.replace(record, arguments_json=as_text(arguments))
    if not isinstance(record, Call) or record.seam != "kafka":
        return
    if library != _CONFLUENT:
        for name, message in _ERROR_CLASSES[library] if record.operation == "commit" else ():
            yield f"commit raises {name}", failed(record, {"$error": [f"{library}.errors:{name}", [message], {}]})
    elif record.operation == "store_offsets" or (record.operation == "commit" and _waits_for_the_broker(record)):
        for code, name, message in _CONFLUENT_ERRORS if record.operation == "commit" else _CONFLUENT_STORE_ERRORS:
            error = {"$kafka_exception": [_kafka_error(code, f"Commit failed: {message}")]}
            yield f"{record.operation} raises {name}", failed(record, error)


def commit_errors(steps: Steps, failing_step: int, library: str) -> Stream:
    """The failing step's last commit fails in each way.

    A step that failed before its commit has none recorded. It gets the latest earlier one, which answers the commit of
    a build that gets that far.
    """

    def last_commit(step: Step) -> Record | None:
        records = reversed((step.opener, *step.records))
        return next((record for record in records if any(_failures_of(record, library))), None)

    step = steps[failing_step]
    own = last_commit(step)
    earlier = (last_commit(other) for other in reversed(steps[:failing_step]))
    commit = own or next((record for record in earlier if isinstance(record, Call)), None)
    if commit is None:
        return
    for words, failure in _failures_of(commit, library):
        if failure == own:
            continue
        if own is step.opener and isinstance(failure, Callback):
            changed = Step(failure, step.records)
        elif own is not None:
            changed = Step(step.opener, tuple(failure if record is own else record for record in step.records))
        else:
            changed = Step(step.opener, (*step.records, failure))
        window = editing.replacing(steps, failing_step, changed)
        # Every consumer in a group meets rebalances and time-outs. Losing its permission is another matter.
        for_good = "authorization" in words.lower()
        yield Candidate(WORLD, words, window, failing_step, fails_a_dependency=True, fails_for_good=for_good)
