"""The worker's loop for the tasks of `kreplay shadow --bootstrap`.

It has its own topic, consumer group and thread. So a trigger never waits behind a long shadow, and a worker of the
first release, which knows no shadows, never meets one.
"""

import time
from collections.abc import Callable

from kreplay.infra import kafka
from kreplay.infra import metrics as definitions
from kreplay.infra.logs import Outage
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import Unreachable
from kreplay.server.shadow.group import TOPIC
from kreplay.server.worker.consumer import DEFAULT_GROUP
from kreplay.server.worker.loop import TopicLoop

_RETRY_SECONDS = 1.0
_TOPIC_REFRESH_MS = 10_000  # the topic may first appear with the first shadow


def shadow_loop(settings: kafka.Settings, answer: Callable[[bytes | None], str], metrics: Metrics) -> TopicLoop:
    """`answer` plays one task, and returns the outcome."""

    def handle(data: bytes | None, origin: str) -> None:
        outage = Outage("the store or a build")
        while True:
            try:
                metrics.of(definitions.SHADOW_TASKS, answer(data)).inc()
                return outage.over()
            except Unreachable as error:
                outage.note(error.message)
                time.sleep(_RETRY_SECONDS)

    for outcome in ("played", "skipped", "error"):
        metrics.of(definitions.SHADOW_TASKS, outcome)
    own = {"topic.metadata.refresh.interval.ms": str(_TOPIC_REFRESH_MS), **settings}
    own["group.id"] = f"{settings.get('group.id', DEFAULT_GROUP)}-shadows"
    return TopicLoop(own, TOPIC, handle, metrics.of(definitions.SHADOW_TASK_LAG).set)
