"""kafka-python takes a function, or an object whose method has had two signatures."""

from __future__ import annotations

import sys
from typing import Any


def deserialize(given: Any, topic: str, headers: Any, data: bytes | None) -> Any:
    if given is None:
        return data
    module = sys.modules["kafka.serializer"]
    if not isinstance(given, module.Deserializer):
        return given(data)
    if hasattr(module, "DeserializeWrapper"):  # from 3.0
        try:
            return given.deserialize(topic, headers, data)
        except TypeError:
            pass
    return given.deserialize(topic, data)


def as_the_producer_keeps(given: Any) -> Any:
    module = sys.modules["kafka.serializer"]
    is_bare = given is not None and not isinstance(given, module.Serializer)
    return module.SerializeWrapper(given) if is_bare and hasattr(module, "SerializeWrapper") else given
