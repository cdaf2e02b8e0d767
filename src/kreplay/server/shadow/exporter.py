"""Publishes a shadow replay's totals as Prometheus metrics and as log lines."""

from typing import Any

from kreplay.infra import logs
from kreplay.infra import metrics as definitions
from kreplay.infra.metrics import Metrics
from kreplay.server.shadow.findings import Findings


class Exporter:
    """Field names are never exported, because the keys of a payload can themselves be private data."""

    def __init__(self, metrics: Metrics, service: str) -> None:
        self._metrics, self._service = metrics, service
        self._exported: dict[tuple[Any, ...], int] = {}

    def export(self, found: Findings) -> None:
        failed = found.failures.total()
        totals: dict[tuple[Any, ...], int] = {
            (definitions.SHADOW_MESSAGES, "compared"): found.messages,
            (definitions.SHADOW_MESSAGES, "unreached"): found.unreached,
            (definitions.SHADOW_FAILURES,): failed,
        }
        for where, count in found.outputs.items():
            totals[definitions.SHADOW_OUTPUTS, where, "changed"] = found.changed[where]
            totals[definitions.SHADOW_OUTPUTS, where, "same"] = count - found.changed[where]
        if totals != self._exported:
            logs.log.info("so far", messages=found.messages, changed_outputs=found.changed.total(), failures=failed)
        for key, total in totals.items():
            self._metrics.of(key[0], self._service, *key[1:]).inc(max(0, total - self._exported.get(key, 0)))
        self._exported = totals
