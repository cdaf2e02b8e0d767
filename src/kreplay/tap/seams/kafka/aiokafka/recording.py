"""Records aiokafka's consumer, producer and admin client. Each `getone` and `getmany` is a poll."""

from __future__ import annotations

import itertools
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ..common import Arguments, Function, Keywords, request_for
from ..python_clients import Batch
from ..recording import python_clients
from ..recording.calls import record_calls, record_method
from ..recording.credentials import leave_unrecorded
from ..recording.producer import NO_TIMESTAMP, RecordedProducer
from ..recording.task_contexts import TaskContexts
from .common import ADMIN_COMMANDS, ADMIN_QUESTIONS, deserialize, keep_serialized_bytes

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording


def install(recorder: Recording, guard: Guard, library: Any) -> None:
    _record_consumer(recorder, guard, library)
    _record_producer(recorder, guard, library.AIOKafkaProducer)
    leave_unrecorded(recorder, guard, sys.modules["aiokafka.conn"].OAuthAuthenticator, "step")
    patching.on_import("aiokafka.admin.client", partial(_record_admin, recorder, guard))


def _record_consumer(recorder: Recording, guard: Guard, library: Any) -> None:
    cls, contexts = library.AIOKafkaConsumer, recorder.session(TaskContexts)
    python_clients.record_subscriptions(recorder, guard, cls, (library.ConsumerRebalanceListener,))

    def begin_poll(consumer: Any) -> None:
        contexts.note_poller()
        consumer._kreplay.begin_poll()

    def finish_poll(consumer: Any, batch: Batch) -> Batch:
        guard.run(lambda: consumer._kreplay.note_batch(batch))
        fetcher = consumer._fetcher
        deserializers = fetcher._kreplay_deserializers
        return deserialize(batch, fetcher.seek_to, **deserializers) if deserializers else batch

    async def poll(original: Function, self: Any, /, *arguments: object, **keywords: object) -> object:
        guard.run(begin_poll, self)
        guard.run(recorder.tasks.polling, self)
        try:
            fetched = await original(self, *arguments, **keywords)
        except BaseException as error:
            guard.run(python_clients.note_poll_error, self, error)
            raise
        if type(fetched) is dict:
            return finish_poll(self, fetched)
        # `getone` gives one record. A plain pair is as good a key to the client as its own `TopicPartition`.
        finish_poll(self, {(fetched.topic, fetched.partition): [fetched]})
        return fetched

    patching.wrap(cls, "getone")(poll)
    patching.wrap(cls, "getmany")(poll)

    @patching.wrap(cls, "stop", guard)
    async def _(original: Function, self: Any) -> None:
        recorder.tasks.stopping(self)
        self._kreplay.note_close()
        await original(self)

    record_calls(recorder, guard, cls)
    python_clients.take_over_deserializers(guard, sys.modules["aiokafka.consumer.fetcher"].Fetcher)


def _record_producer(recorder: Recording, guard: Guard, cls: type) -> None:
    """The real `send` runs with its checks and serializers, and the output is recorded once the client has taken it."""
    errors, serialized = sys.modules["aiokafka.errors"], keep_serialized_bytes(cls, guard)
    python_clients.record_producer_settings(recorder, guard, cls)

    def note_error(client: RecordedProducer, topic: str, error: Exception) -> None:
        is_kafka_error = isinstance(error, errors.KafkaError | errors.IllegalOperation)
        if is_kafka_error and not isinstance(error, errors.MessageSizeTooLargeError):
            client.note_refusal(topic, error)

    @patching.wrap(cls, "send", guard)
    async def _(
        original: Function,
        self: Any,
        topic: Any,
        value: Any = None,
        key: Any = None,
        partition: Any = None,
        timestamp_ms: Any = None,
        headers: Any = None,
    ) -> object:
        client: RecordedProducer = self._kreplay
        try:
            future = await original(self, topic, value, key, partition, timestamp_ms, headers)
        except Exception as error:
            guard.run(note_error, client, topic, error)
            raise
        key, value = serialized.get((key, value))
        ticket = client.new_ticket(future, topic, key, value)
        client.note_output(topic, key, value, headers, partition, timestamp_ms, ticket)
        future.add_done_callback(partial(guard.run, _note_delivery, client, ticket))
        return future

    @patching.wrap(cls, "send_batch", guard)
    async def _(original: Function, self: Any, batch: object, topic: Any, *, partition: Any) -> object:
        client: RecordedProducer = self._kreplay
        try:
            future = await original(self, batch, topic, partition=partition)
        except Exception as error:
            guard.run(note_error, client, topic, error)
            raise
        for index, entry in enumerate(getattr(batch, "_kreplay", ())):
            # The batch has one future, so only its first message has listeners to save in a snapshot.
            ticket = client.new_ticket(None if index else future, topic, entry.key, entry.value)
            client.note_output(topic, entry.key, entry.value, entry.headers, partition, entry.timestamp, ticket)
            future.add_done_callback(partial(guard.run, _note_delivery, client, ticket))
        return future

    record_calls(recorder, guard, cls)


def _note_delivery(client: RecordedProducer, ticket: int, future: Any) -> None:
    # Calling `future.exception()` would silence asyncio's warning about an error that the service never looked at.
    sent = None if future.cancelled() or future._exception else future.result()
    if sent is None:  # also with acks=0
        client.note_delivery(ticket, None, None, NO_TIMESTAMP, future._exception)
    else:
        timestamp = NO_TIMESTAMP if sent.timestamp is None else (sent.timestamp_type + 1, sent.timestamp)
        client.note_delivery(ticket, sent.partition, sent.offset, timestamp)


def _record_admin(recorder: Recording, guard: Guard, module: Any) -> None:
    cls, commands_given = module.AIOKafkaAdminClient, itertools.count(1)

    def note(name: str, arguments: Arguments, keywords: Keywords, answer: Any, error: Exception | None) -> None:
        # A framework makes topics for its second subscriber while the first one already polls, so commands are kept
        # for the whole run while there is room.
        lasting = name in ADMIN_COMMANDS and next(commands_given) <= limits.LASTING_CALLS_PER_CLIENT
        plain = answer.to_object() if hasattr(answer, "to_object") else answer
        recorder.note_call(request_for(name, arguments, keywords, lasting), plain, error)

    for name in ADMIN_QUESTIONS + ADMIN_COMMANDS:
        if hasattr(cls, name):
            record_method(guard, cls, name, partial(note, name))
