"""kafka-python. Its classes are patched in place. In replay their constructors stop short of making a connection.

This package may import `kafka`'s shared modules and `tap.core`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ...runtime.unsupported import is_too_old
from ..common import allow_clients_in_state
from ..python_clients import allow_named_tuples

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_MODULES_WITH_VALUES = ("kafka.structs", "kafka.consumer.fetcher", "kafka.producer.future")


def record(recorder: Recording, library: Any) -> None:
    if _is_the_client() and not is_too_old("kafka", getattr(library, "__version__", "")):
        from . import admin, recording

        _allow_values()
        allow_clients_in_state(library.KafkaConsumer, library.KafkaProducer)
        recording.install(recorder, recorder.guard("kafka_python"), library)
        admin.record(recorder, recorder.guard("kafka_python"), library.KafkaAdminClient)


def replay(player: Replaying, library: Any) -> None:
    if _is_the_client():
        from ..replaying.session import Session
        from . import admin
        from .replaying import consumer, producer

        _allow_values()
        allow_clients_in_state(library.KafkaConsumer, library.KafkaProducer, find=player.session(Session).instance_of)
        consumer.install(player, library)
        producer.install(player, library)
        admin.replay(player, library.KafkaAdminClient)


def _is_the_client() -> bool:
    """A module of the service's own may happen to be called `kafka`."""
    return all(name in sys.modules for name in _MODULES_WITH_VALUES)


def _allow_values() -> None:
    allow_named_tuples("kafka", *(sys.modules[name] for name in _MODULES_WITH_VALUES))
