"""The spool's journal, which carries on in memory while the disk is full."""

import threading
from collections.abc import Sequence
from pathlib import Path

from kreplay.infra.logs import Outage
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.local import LocalJournal


class SpillingJournal(LocalJournal):
    """When its memory limit is reached too, the oldest steps are dropped. A fixture then starts later, or has a gap."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._lock = threading.RLock()  # the mirror reads from its own thread
        self._infos: dict[str, RunInfo] = {}  # these two hold what is not on disk yet
        self._entries: dict[str, list[Entry]] = {}
        self._disk = Outage("the spool's disk")

    def describe(self, info: RunInfo) -> None:
        with self._lock:
            self._infos[info.run] = info
            self.save(info.run)

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        with self._lock:
            waiting = self._entries[run] = [*self._entries.get(run, ()), *entries]
            if self.save(run):
                return
            excess = sum(len(it.data) for held in self._entries.values() for it in held) - limits.SPILL_BYTES
            for entry in [it for it in waiting if it.kind != "prologue"]:
                if excess <= 0:
                    break
                waiting.remove(entry)
                excess -= len(entry.data)

    def save(self, run: str) -> bool:
        """Tries to write what is held in memory. True when all of the run is on disk."""
        with self._lock:
            if run not in self._infos and run not in self._entries:
                return True
            try:
                if run in self._infos:
                    super().describe(self._infos[run])
                    del self._infos[run]
                super().append(run, self._entries.get(run, ()))
            except Unreachable as error:
                self._disk.note(error.message)
                return False
            self._entries.pop(run, None)
            self._disk.over()
            return True

    def has_saved_prologue(self, run: str) -> bool:
        return self.save(run) or not any(entry.kind == "prologue" for entry in self._entries.get(run, ()))

    def trim(self, run: str, first_kept: int) -> None:
        with self._lock:
            if run in self._entries:
                self._entries[run] = [
                    it for it in self._entries[run] if it.number >= first_kept or it.kind == "prologue"
                ]
            super().trim(run, first_kept)

    def read(self, run: str) -> Window | None:
        with self._lock:
            info, unsaved = self._infos.get(run), [*self._entries.get(run, ())]
        saved = super().read(run)
        if (info := info or (saved.info if saved else None)) is None:
            return None
        entries = {entry.number: entry for entry in (*(saved.entries if saved else ()), *unsaved)}
        return Window(info, sorted(entries.values(), key=lambda entry: (entry.kind != "prologue", entry.number)))

    def remove(self, run: str) -> None:
        with self._lock:
            self._infos.pop(run, None)
            self._entries.pop(run, None)
            super().remove(run)
