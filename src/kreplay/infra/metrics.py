"""Every metric, in one table. The code, the docs, the dashboards and the alerts all take their names from here."""

from dataclasses import dataclass
from typing import Any, Literal

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)

from kreplay.infra.addresses import host_to_bind
from kreplay.model.errors import UsageError

Program = Literal["sidecar", "worker", "sidecar, worker", "shadow"]
_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


@dataclass(frozen=True)
class Metric:
    program: Program
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str


TABLE: list[Metric] = []


def _metric(program: Program, name: str, kind: Any, labels: str, help: str) -> Metric:
    TABLE.append(Metric(program, f"kreplay_{name}", kind, tuple(labels.split()), help))
    return TABLE[-1]


RUNS = _metric("sidecar", "runs", "gauge", "service", "Processes that are being recorded.")
MESSAGES = _metric("sidecar", "recorded_messages_total", "counter", "service", "Input messages recorded.")
BYTES = _metric("sidecar", "recorded_bytes_total", "counter", "service", "Bytes of records drained from the rings.")
DROPPED = _metric("sidecar", "dropped_records_total", "counter", "service", "Records that found a ring full.")
GAPS = _metric("sidecar", "gaps_total", "counter", "service", "Times that a window lost records.")
RING_FILL = _metric("sidecar", "ring_fill_ratio", "gauge", "service", "How full the fullest ring was when drained.")
WINDOW_MESSAGES = _metric("sidecar", "window_messages", "gauge", "service", "Messages in the shortest window.")
WINDOW_SECONDS = _metric("sidecar", "window_seconds", "gauge", "service", "How far back the shortest window reaches.")
WINDOW_BYTES = _metric("sidecar", "window_bytes", "gauge", "service", "Bytes in the windows, before compression.")
SNAPSHOTS = _metric("sidecar", "snapshots_total", "counter", "service", "Snapshots taken.")
UNSUPPORTED = _metric(
    "sidecar", "unsupported_clients", "gauge", "service client", "Processes with an unsupported client or runtime."
)
TAP_FAULTS = _metric(
    "sidecar", "tap_faults_total", "counter", "service seam", "Errors in the tap that stopped it recording a seam."
)
JOURNAL_LAG = _metric("sidecar", "journal_lag_seconds", "gauge", "", "Time since Redis last had all that was drained.")
FAILURES = _metric("sidecar", "failures_total", "counter", "service kind", "Failures, repeats included.")
INCIDENTS = _metric("sidecar", "incidents_total", "counter", "service kind", "New incidents.")
UPLOADS = _metric("sidecar", "uploads_total", "counter", "outcome", "Fixtures: stored, failed, or refused by a limit.")
UPLOAD_SECONDS = _metric("sidecar", "upload_duration_seconds", "histogram", "", "From a failure to its stored fixture.")
OUTBOX = _metric("sidecar", "outbox_items", "gauge", "", "Failures and triggers waiting for the store or the broker.")
TRIGGERS = _metric("sidecar", "triggers_total", "counter", "outcome", "Triggers: sent or failed.")
ARCHIVED_MESSAGES = _metric("sidecar", "archived_messages_total", "counter", "service", "Messages stored in segments.")
ARCHIVED_BYTES = _metric("sidecar", "archived_bytes_total", "counter", "service", "Bytes of the stored segments.")
ARCHIVE_DROPPED = _metric(
    "sidecar", "archive_dropped_bytes_total", "counter", "service cause", "Bytes of records that the archive lost."
)
ARCHIVE_BACKLOG = _metric("sidecar", "archive_backlog_bytes", "gauge", "", "Traffic that waits in the spool.")
UNMATCHED_RULES = _metric(
    "sidecar", "unmatched_redaction_rules", "gauge", "", "Redaction rules that have matched nothing so far."
)
WEBHOOKS = _metric(
    "sidecar, worker", "webhooks_total", "counter", "event outcome", "Notices: sent, retried, or failed for good."
)
TRIGGER_LAG = _metric("worker", "trigger_lag", "gauge", "", "Triggers that this worker has yet to answer.")
WORKER_IN_GROUP = _metric("worker", "worker_in_group", "gauge", "", "1 while the worker is in its consumer group.")
RESULTS = _metric("worker", "results_total", "counter", "form", "Results published: whole, summary or none.")
REPLAYS = _metric("worker", "replays_total", "counter", "service verdict", "Answered triggers, by verdict or error.")
REPLAY_SECONDS = _metric("worker", "replay_duration_seconds", "histogram", "", "Time to answer a trigger.")
LOST_RUNS = _metric("worker", "lost_runs_total", "counter", "service", "Runs whose heartbeat stopped with no end.")
SHADOW_TASKS = _metric(
    "worker", "shadow_tasks_total", "counter", "outcome", "Shadows' tasks: played, skipped or error."
)
SHADOW_TASK_LAG = _metric("worker", "shadow_task_lag", "gauge", "", "Shadows' tasks that this worker has yet to play.")
SHADOW_MESSAGES = _metric("shadow", "shadow_messages_total", "counter", "service outcome", "Compared, or unreached.")
SHADOW_OUTPUTS = _metric("shadow", "shadow_outputs_total", "counter", "service destination outcome", "Same or changed.")
SHADOW_FAILURES = _metric("shadow", "shadow_failures_total", "counter", "service", "Steps that the candidate fails.")


class Metrics:
    """One program's metrics: `metrics.of(RUNS, "ledger").set(1)`."""

    def __init__(self, program: Program) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they would double every pod's series
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._collectors = {metric: self._make(metric) for metric in TABLE if program in metric.program}

    def _make(self, metric: Metric) -> Any:
        if metric.kind == "histogram":
            return Histogram(metric.name, metric.help, metric.labels, registry=self.registry, buckets=_BUCKETS)
        cls = Counter if metric.kind == "counter" else Gauge
        return cls(metric.name, metric.help, metric.labels, registry=self.registry)

    def of(self, metric: Metric, *labels: str) -> Any:
        collector = self._collectors[metric]
        return collector.labels(*labels) if labels else collector

    def serve(self, address: str) -> None:
        host, _, port = address.strip().rpartition(":")
        try:
            start_http_server(int(port), host_to_bind(host), self.registry)
        except (ValueError, OverflowError):
            raise UsageError(f"{address!r} is not an address for metrics", "Write HOST:PORT.") from None
        except OSError as error:
            raise UsageError(f"cannot serve metrics on {address}: {error.strerror}", "Choose another port.") from None
