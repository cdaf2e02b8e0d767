"""What waits in the spool to be archived: a second journal, which is trimmed as segments reach the store.

It is apart from the journal of windows, so that a long backlog makes no incident larger or slower. The main loop calls
`add` and `end`; the archiver's thread calls the rest.
"""

import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from kreplay.infra.files import write_atomically
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.sidecar.archive.planner import Cursor, Outline, RunEnd, Stretch, first_needed
from kreplay.storage.archive.segments import LOOK_AHEAD_BYTES
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.local import LocalJournal

_CURSOR, _END = "cursor.json", "end.json"
_Saved = TypeVar("_Saved")


@dataclass
class WaitingRun:
    info: RunInfo
    entries: list[Outline] = field(default_factory=list)
    cursor: Cursor = field(default_factory=Cursor)
    end: RunEnd | None = None
    last_number: int = 0  # of the entries that were offered
    last_saved: int = 0
    has_prologue: bool = False
    is_described: bool = False
    unsaved_prologue: list[Entry] = field(default_factory=list)  # no segment can do without it, so it is never dropped


class Backlog:
    def __init__(self, folder: Path) -> None:
        """Takes over what an earlier sidecar left."""
        self._folder, self._journal, self._lock = folder, LocalJournal(folder), threading.Lock()
        self._runs: dict[str, WaitingRun] = {}
        self.bytes = 0
        for info in self._journal.runs():
            entries = [Outline.of(entry) for entry in self._journal.entries(info.run)]
            cursor, end = self._load(info, _CURSOR, Cursor), self._load(info, _END, RunEnd)
            prologue = [entry.number for entry in self._journal.prologue(info.run)]
            last = max([0, *prologue, *(entry.number for entry in entries)])
            self._runs[info.run] = WaitingRun(info, entries, cursor or Cursor(), end, last, last, bool(prologue), True)
            self.bytes += sum(entry.stored_bytes for entry in entries)
        for path in folder.glob("*"):
            if path.name not in self._runs:
                shutil.rmtree(path, ignore_errors=True)

    def _load(self, info: RunInfo, name: str, as_type: type[_Saved]) -> _Saved | None:
        try:
            return msgspec.json.decode((self._folder / info.run / name).read_bytes(), type=as_type)
        except (OSError, msgspec.MsgspecError):
            return None

    def runs(self) -> list[WaitingRun]:
        with self._lock:
            return list(self._runs.values())

    def add(self, info: RunInfo, entry: Entry) -> bool:
        """Returns False if the entry had to be dropped. Offering one again changes nothing."""
        with self._lock:
            run = self._runs.get(info.run) or self._runs.setdefault(info.run, WaitingRun(info))
        if entry.number <= run.last_number:
            return True
        run.last_number = entry.number
        if entry.kind == "prologue":
            run.unsaved_prologue.append(entry)
        try:
            if not run.is_described:
                self._journal.describe(info)
                run.is_described = True
            if run.unsaved_prologue:
                self._journal.append(info.run, run.unsaved_prologue)
                run.last_saved, run.has_prologue, run.unsaved_prologue = run.unsaved_prologue[-1].number, True, []
            if entry.kind == "prologue":
                return True
            if not self._has_room_for(len(entry.data)):
                return False
            self._journal.append(info.run, [entry])
        except (Unreachable, OSError):
            return entry.kind == "prologue"
        with self._lock:
            run.last_saved = entry.number
            run.entries.append(Outline.of(entry))
            self.bytes += len(entry.data)
        return True

    def _has_room_for(self, size: int) -> bool:
        """Some of the disk is left for incidents."""
        disk = shutil.disk_usage(self._folder)
        reserve = min(limits.OUTBOX_BYTES, disk.total // 4)
        return self.bytes + size <= limits.ARCHIVE_BACKLOG_BYTES and disk.free - size >= reserve

    def end(self, run_id: str, end: RunEnd) -> None:
        """Nothing more will be added to this run."""
        if (run := self._runs.get(run_id)) is not None and run.end is None:
            with suppress(OSError):  # the next sidecar then ends the run at its last entry
                write_atomically(self._folder / run_id / _END, msgspec.json.encode(end))
            run.end = end

    def outlines(self, run: WaitingRun) -> list[Outline]:
        with self._lock:
            return [*run.entries]

    def read(self, run: WaitingRun, stretch: Stretch) -> tuple[Window, Entry | None]:
        """The prologue with the stretch's chunks, and its snapshot. Raises Unreachable."""
        chunks = (it for it in self.outlines(run) if not it.is_snapshot and it.number <= stretch.last_entry)
        end = stretch.end + LOOK_AHEAD_BYTES
        numbers = {it.number for it in chunks if it.end > stretch.snapshot.position and it.position < end}
        numbers |= {stretch.snapshot.number} - {0}
        in_range = self._journal.entries(run.info.run, min(numbers, default=0), max(numbers, default=0))
        entries = [entry for entry in in_range if entry.number in numbers]
        if len(entries) < len(numbers):
            raise FileNotFoundError("the backlog has lost entries")
        prologue = [entry for entry in self._journal.prologue(run.info.run) if entry.number <= stretch.last_entry]
        return Window(run.info, prologue + entries), next((it for it in entries if it.kind == "snapshot"), None)

    def advance(self, run: WaitingRun, cursor: Cursor) -> None:
        """Saves the cursor, and drops the entries that are no longer needed. Raises OSError or Unreachable."""
        if not run.is_described:
            self._journal.describe(run.info)
        write_atomically(self._folder / run.info.run / _CURSOR, msgspec.json.encode(cursor))
        run.cursor = cursor
        if cursor.under_way is None:
            first = first_needed(cursor, self.outlines(run))
            with self._lock:
                self.bytes -= sum(entry.stored_bytes for entry in run.entries if entry.number < first)
                run.entries = [entry for entry in run.entries if entry.number >= first]
            self._journal.trim(run.info.run, first)

    def remove(self, run: WaitingRun) -> None:
        # Without its info the folder is no run, so a crash cannot leave entries that have lost their cursor.
        (self._folder / run.info.run / "info.json").unlink(missing_ok=True)
        self._journal.remove(run.info.run)
        with self._lock:
            self.bytes -= sum(entry.stored_bytes for entry in self._runs.pop(run.info.run).entries)
