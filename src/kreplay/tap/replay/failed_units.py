"""Follows the units of work that failed in the recording. A fix of such a unit is proven only once the unit ends."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.recorded import Read, Record
from ..core.units import FAILED, OVER, Unit


class FailedUnits:
    def __init__(self) -> None:
        self._failed: set[object] = set()  # their numbers
        self._submitted: list[tuple[str, Unit]] = []  # each with the site of its function

    def note_records(self, records: Sequence[Record]) -> None:
        self._failed.update(it.value for it in records if type(it) is Read and (it.source, it.site) == (OVER, FAILED))

    def note_submission(self, site: str, unit: Unit) -> None:
        self._submitted.append((site, unit))

    def still_running(self) -> str | None:
        """The function of one that has not ended. One that has never ended for any unit may be a worker's loop."""
        ending = {site for site, unit in self._submitted if unit.is_over}
        running = (site for site, unit in self._submitted if not unit.is_over and unit.number in self._failed)
        return next((site.partition("#")[0] for site in running if site in ending), None)
