"""Records kafka-python's consumer and producer. Iterating over a consumer polls for a batch, which is one step."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import patching
from ..common import Function, request_for
from ..recording import python_clients
from ..recording.calls import record_calls
from ..recording.credentials import leave_unrecorded
from ..recording.producer import NO_TIMESTAMP, RecordedProducer
from .common import deserialize

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

_CREATE_TIME = 1  # this client does not say which type a delivery report's timestamp has
# Where each version calls the service's token provider: a module, a class and a method.
_LOGINS = (
    ("kafka.net.sasl.oauth", "SaslMechanismOAuth", "auth_bytes"),
    ("kafka.sasl.oauth", "SaslMechanismOAuth", "auth_bytes"),
    ("kafka.conn", "BrokerConnection", "_build_oauth_client_request"),
)


def install(recorder: Recording, guard: Guard, library: Any) -> None:
    _record_consumer(recorder, guard, library.KafkaConsumer)
    _record_producer(recorder, guard, library)
    for module, name, method in _LOGINS:
        cls: Any = getattr(sys.modules.get(module), name, None)
        if hasattr(cls, method):
            leave_unrecorded(recorder, guard, cls, method)


def _record_consumer(recorder: Recording, guard: Guard, cls: type) -> None:
    names = vars(sys.modules["kafka.consumer.subscription_state"])
    listener_classes = tuple(value for name, value in names.items() if name.endswith("ConsumerRebalanceListener"))
    python_clients.record_subscriptions(recorder, guard, cls, listener_classes)

    @patching.wrap(cls, "poll")
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> object:
        guard.run(lambda: self._kreplay.begin_poll())
        try:
            batch = original(self, *arguments, **keywords)
        except BaseException as error:
            guard.run(python_clients.note_poll_error, self, error)
            raise
        guard.run(lambda: self._kreplay.note_batch(batch))
        deserializers = self._fetcher._kreplay_deserializers
        return deserialize(batch, self._subscription.seek, **deserializers) if deserializers else batch

    @patching.wrap(cls, "commit_async", guard)
    def _(original: Function, self: object, offsets: object = None, callback: object = None) -> object:
        future = original(self, offsets, callback)
        recorder.note_call(request_for("commit", (offsets,), {}))
        return future

    @patching.wrap(cls, "close", guard)
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> None:
        self._kreplay.note_close()
        original(self, *arguments, **keywords)

    record_calls(recorder, guard, cls)
    python_clients.take_over_deserializers(guard, sys.modules["kafka.consumer.fetcher"].Fetcher)


def _record_producer(recorder: Recording, guard: Guard, library: Any) -> None:
    """The real `send` runs with its checks and serializers, and the output is recorded once the client has taken it."""
    cls, errors = library.KafkaProducer, sys.modules["kafka.errors"]
    serialized: ContextVar[tuple[Any, Any] | None] = ContextVar("kreplay_serialized", default=None)
    python_clients.record_producer_settings(recorder, guard, cls)

    @patching.wrap(sys.modules["kafka.producer.record_accumulator"].RecordAccumulator, "append", guard)
    def _(original: Function, /, *arguments: object, **keywords: object) -> object:
        _accumulator, _partition, _timestamp, key, value, *_ = arguments
        serialized.set((key, value))
        return original(*arguments, **keywords)

    def note_error(client: RecordedProducer, topic: str, error: BaseException | None) -> None:
        if isinstance(error, errors.KafkaError) and not isinstance(error, errors.MessageSizeTooLargeError):
            client.note_refusal(topic, error)

    @patching.wrap(cls, "send", guard)
    def _(
        original: Function,
        self: Any,
        topic: Any,
        value: Any = None,
        key: Any = None,
        headers: Any = None,
        partition: Any = None,
        timestamp_ms: Any = None,
    ) -> object:
        client: RecordedProducer = self._kreplay
        serialized.set(None)
        try:
            future = original(self, topic, value, key, headers, partition, timestamp_ms)
        except Exception as error:
            if not self._closed:  # the real `send` refuses that in replay too
                guard.run(note_error, client, topic, error)
            raise
        if (key_and_value := serialized.get()) is None:  # the client returns a broker's refusal as a failed future
            note_error(client, topic, future.exception)
            return future
        key, value = key_and_value
        ticket = client.new_ticket(future, topic, key, value)
        client.note_output(topic, key, value, headers, partition, timestamp_ms, ticket)
        future.add_both(partial(guard.run, _note_delivery, client, ticket))
        return future

    record_calls(recorder, guard, cls)


def _note_delivery(client: RecordedProducer, ticket: int, outcome: Any) -> None:
    if isinstance(outcome, BaseException):
        client.note_delivery(ticket, None, None, NO_TIMESTAMP, outcome)
    else:
        timestamp = NO_TIMESTAMP if outcome.timestamp is None else (_CREATE_TIME, outcome.timestamp)
        client.note_delivery(ticket, outcome.partition, outcome.offset, timestamp)
