"""Runs the service's deserializers as kafka-python does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ..python_clients import Batch, deserialize_batch


def deserialize(
    batch: Batch, seek: Callable[[Any, int], None], key_deserializer: Any = None, value_deserializer: Any = None
) -> Batch:
    def deserialize_record(record: Any) -> object:
        key = _apply(key_deserializer, record, record.key)
        return record._replace(key=key, value=_apply(value_deserializer, record, record.value))

    return deserialize_batch(batch, deserialize_record, seek, keep_earlier=True)


def _apply(deserializer: Any, record: Any, data: bytes | None) -> object:
    """A deserializer is a function, or an object whose method has taken the headers too since 3.0."""
    if deserializer is None:
        return data
    module = sys.modules["kafka.serializer"]
    if not isinstance(deserializer, module.Deserializer):
        return deserializer(data)
    if hasattr(module, "DeserializeWrapper"):
        try:
            return deserializer.deserialize(record.topic, record.headers, data)
        except TypeError:  # the client, too, then tries the older signature
            pass
    return deserializer.deserialize(record.topic, data)
