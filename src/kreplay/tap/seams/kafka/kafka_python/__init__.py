"""kafka-python. Its classes are patched in place. In replay they are never initialized, since that would connect."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .. import clients, fetched
from . import consumer, producer

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, library: Any) -> None:
    if _allow_values(library):
        consumer.record(recorder, library)
        producer.record(recorder, library)


def replay(player: Replaying, library: Any) -> None:
    if _allow_values(library):
        consumer.replay(player, library)
        producer.replay(player, library)


def _allow_values(library: Any) -> bool:
    """False for a module of the service's own that happens to be called `kafka`."""
    homes = ("kafka.structs", "kafka.consumer.fetcher", "kafka.producer.future")
    if not all(name in sys.modules for name in homes):
        return False
    fetched.allow_values("kafka", *(sys.modules[name] for name in homes))
    clients.allow_in_state(library.KafkaConsumer, library.KafkaProducer)
    return True
