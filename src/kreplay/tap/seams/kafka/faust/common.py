"""What recording and replay of Faust must agree on."""

from __future__ import annotations

from typing import Any

# These are stored in fixtures.
TABLES_HOOK, UNACKNOWLEDGED_HOOK = "Faust's tables", "Faust's streams"
ASSIGNMENT = "Faust's assignment"


def metadata_questions(driver: Any) -> list[tuple[type, str]]:
    """The methods that answer from the cluster's metadata, which a replay does not have."""
    thread = driver.AIOKafkaConsumerThread
    return [(thread, "topic_partitions"), (thread, "key_partition"), (driver.Producer, "key_partition")]


def operation(cls: type, name: str) -> str:
    return f"{cls.__name__}.{name}"
