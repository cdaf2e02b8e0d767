"""aiokafka. Its classes are patched in place. In replay they are constructed as usual, but never connect.

This package may import `kafka`'s shared modules and `tap.core`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ....core.values.shapes import LIBRARY_CLASSES, class_name
from ...runtime.unsupported import is_too_old
from ..common import allow_clients_in_state
from ..python_clients import allow_named_tuples

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, library: Any) -> None:
    from . import recording

    if is_too_old("aiokafka", getattr(library, "__version__", "")):
        return
    _allow_values(library)
    allow_clients_in_state(library.AIOKafkaConsumer, library.AIOKafkaProducer)
    recording.install(recorder, recorder.guard("aiokafka"), library)


def replay(player: Replaying, library: Any) -> None:
    from ..replaying.session import Session
    from .replaying import admin, consumer, producer

    _allow_values(library)
    allow_clients_in_state(library.AIOKafkaConsumer, library.AIOKafkaProducer, find=player.session(Session).instance_of)
    consumer.install(player, library)
    producer.install(player, library)
    admin.install(player)


def _allow_values(library: Any) -> None:
    allow_named_tuples("aiokafka", sys.modules["aiokafka.structs"])
    LIBRARY_CLASSES.add(class_name(library.ConsumerRecord))
