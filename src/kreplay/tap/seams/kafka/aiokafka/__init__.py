"""aiokafka. Its classes are patched in place. In replay they are made as ever, and never started."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.values.shapes import LIBRARY_CLASSES, class_name
from .. import clients, contexts, fetched
from . import admin, consumer, producer

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, library: Any) -> None:
    _allow_values(library)
    contexts.tell_tasks_apart(recorder)
    consumer.record(recorder, library)
    producer.record(recorder, library)
    patching.on_import("aiokafka.admin.client", lambda module: admin.record(recorder, module))


def replay(player: Replaying, library: Any) -> None:
    _allow_values(library)
    consumer.replay(player, library)
    producer.replay(player, library)
    patching.on_import("aiokafka.admin.client", lambda module: admin.replay(player, module))

    async def no_broker(*_: Any, **__: Any) -> None:
        pass

    # For tracers, which ask the connection about the cluster.
    connection = sys.modules["aiokafka.client"].AIOKafkaClient
    connection._wait_on_metadata = connection.force_metadata_update = no_broker
    connection.get_random_node = lambda _: None


def _allow_values(library: Any) -> None:
    fetched.allow_values("aiokafka", sys.modules["aiokafka.structs"])
    LIBRARY_CLASSES.add(class_name(library.ConsumerRecord))
    clients.allow_in_state(library.AIOKafkaConsumer, library.AIOKafkaProducer)
