"""confluent-kafka. Its C types cannot be patched, so they are replaced in `cimpl`, where the rest of it imports them.

While recording they are subclasses of the real types. In replay they are stand-ins that hold no librdkafka handle.
This package may import `kafka`'s shared modules and `tap.core`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ....core import settings
from ...runtime.unsupported import is_too_old
from ..common import allow_clients_in_state
from . import messages

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, cimpl: Any) -> None:
    from .recording import admin, consumer, producer

    if is_too_old("confluent_kafka", _version(cimpl)):
        return
    guard = recorder.guard("confluent")
    if hasattr(sys.modules.get("confluent_kafka"), "Consumer"):
        settings.warn("confluent_kafka was imported before kreplay started; put the tap's folder first on PYTHONPATH")
        raise ImportError("too late to replace the classes")
    messages.allow_values(recorder, cimpl)
    _replace_classes(
        cimpl,
        Consumer=consumer.subclass(recorder, guard, cimpl),
        Producer=producer.subclass(recorder, guard, cimpl),
        _AdminClientImpl=admin.subclass(recorder, guard, cimpl),
    )
    allow_clients_in_state(cimpl.Consumer, cimpl.Producer)


def replay(player: Replaying, cimpl: Any) -> None:
    from ..replaying.session import Session
    from .replaying import admin, consumer, producer

    messages.allow_values(player, cimpl)
    _replace_classes(
        cimpl,
        Consumer=consumer.stand_in(player, cimpl),
        Producer=producer.stand_in(player, cimpl),
        _AdminClientImpl=admin.stand_in(player, cimpl),
    )
    allow_clients_in_state(cimpl.Consumer, cimpl.Producer, find=player.session(Session).instance_of)


def _version(cimpl: Any) -> str:
    """Older versions give a pair of the text and a number."""
    version = cimpl.version()
    return str(version if isinstance(version, str) else version[0])


def _replace_classes(cimpl: Any, **classes: type) -> None:
    for name, cls in classes.items():
        real = getattr(cimpl, name)
        cls.__module__, cls.__name__, cls.__qualname__, cls.__doc__ = real.__module__, name, name, real.__doc__
        setattr(cimpl, name, cls)
