"""Counts the faults that the tap reports in its own code. After one, the tap has stopped recording that seam."""

import re

from kreplay.infra import metrics as table
from kreplay.infra.logs import log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.records import SEAM_FAULT
from kreplay.sidecar.notes import Note
from kreplay.tap.core import wire

_SEAM_NAME = re.compile(r"[a-z][a-z0-9_.-]{0,39}")
_OTHER = "other"


class TapFaults:
    """A seam's name comes from the ring, which is untrusted. Odd names, and names past a limit, count as `other`."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._labels: set[str] = set()

    def count(self, service: str, run: str, notes: list[Note]) -> None:
        for note in notes:
            if note.fields[:2] == [wire.OMISSION, SEAM_FAULT] and len(note.fields) > 2:
                seam = self._label_for(note.fields[2])
                self._metrics.of(table.TAP_FAULTS, service, seam).inc()
                log.warning("the tap failed, and records a run only in part", service=service, run=run, seam=seam)

    def _label_for(self, name: object) -> str:
        if not isinstance(name, str) or not _SEAM_NAME.fullmatch(name):
            return _OTHER
        if len(self._labels) < limits.FAULT_METRIC_SEAMS:
            self._labels.add(name)
        return name if name in self._labels else _OTHER
