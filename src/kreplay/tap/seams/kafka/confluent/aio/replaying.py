"""`AIOProducer` in replay: `produce` reports the output at once, and returns a future for its delivery report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from .....core import patching
from ...common import Function, named_as
from ...in_flight import Listeners
from ...replaying.futures import future_for
from ...replaying.producer import Report, Sent
from ..common import is_too_large
from ..replaying.producer import ConfluentProducer, as_bytes

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_ENTRY_OPTIONS = {"partition", "timestamp"}


def install(player: Replaying, cls: Any) -> None:
    real_produce = cls.produce

    @patching.wrap(cls, "__init__")
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> None:
        original(self, *arguments, **keywords)
        self._buffer_timeout_manager.stop_timeout_monitoring()
        client = self._producer._kreplay
        client.await_report = partial(_future_for, client, None)
        player.at_step_end.append(partial(player.deliveries.serve, client, True))

    async def produce(self: Any, topic: Any, value: Any = None, key: Any = None, *rest: Any, **options: Any) -> Any:
        if "headers" in options:
            return await real_produce(self, topic, value, key, *rest, **options)  # which refuses them
        client: ConfluentProducer = self._producer._kreplay
        entry = {"key": key, "value": value} | {name: options[name] for name in options.keys() & _ENTRY_OPTIONS}
        if "timestamp" in entry or not client.is_surely_valid(topic, key, value):
            client.ask_real_client("produce_batch", topic, [entry])
        sent = client.emit(topic, as_bytes(key), as_bytes(value), None, options.get("partition"), None)
        return _future_for(client, entry.get("_error"), sent)

    cls.produce = named_as(produce, real_produce)


def _future_for(client: ConfluentProducer, refusal: object, sent: Sent, listeners: Listeners = ()) -> object:
    """The real class learns of a message that is too large only when it hands its buffer on, so the future tells."""

    def outcome(report: Report) -> object:
        if refusal is not None:
            return client.cimpl.KafkaException(refusal)
        if report.error is not None and not is_too_large(report.error):
            return report.error
        return client.delivered_message(sent, report._replace(error=None))

    return future_for(client, sent, outcome, listeners)
