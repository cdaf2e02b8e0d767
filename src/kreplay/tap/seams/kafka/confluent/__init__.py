"""confluent-kafka. Its C types are immutable, so they are replaced in `cimpl`, where everything else takes them from.

While recording they are subclassed, never proxied. In replay they are stand-ins that hold no librdkafka handle.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .. import clients
from . import admin, consumer, messages, producer

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, cimpl: Any) -> None:
    if hasattr(sys.modules.get("confluent_kafka"), "Consumer"):
        raise RuntimeError("it was imported before the tap; put the tap's folder first on PYTHONPATH")
    messages.allow_values(recorder, cimpl)
    _rebind(
        cimpl,
        Consumer=consumer.recording(recorder, cimpl),
        Producer=producer.recording(recorder, cimpl),
        _AdminClientImpl=admin.recording(recorder, cimpl),
    )


def replay(player: Replaying, cimpl: Any) -> None:
    messages.allow_values(player, cimpl)
    _rebind(
        cimpl,
        Consumer=consumer.replaying(player, cimpl),
        Producer=producer.replaying(player, cimpl),
        _AdminClientImpl=admin.replaying(player, cimpl),
    )


def _rebind(cimpl: Any, **classes: type) -> None:
    for name, cls in classes.items():
        real = getattr(cimpl, name)
        cls.__module__, cls.__name__, cls.__qualname__, cls.__doc__ = real.__module__, name, name, real.__doc__
        setattr(cimpl, name, cls)
    clients.allow_in_state(cimpl.Consumer, cimpl.Producer)
