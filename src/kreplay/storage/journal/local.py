"""A journal in a folder: per run, its info, its prologue, and files of steps that each begin at a snapshot."""

import itertools
import math
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from kreplay.infra.files import write_atomically
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.storage.journal.base import FORMAT, Entry, RunInfo, Window

RUN_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")  # it goes into paths and keys
_SEGMENT_BYTES = 4 * limits.MIB
_PROLOGUE = "prologue"


class LocalJournal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last: dict[str, tuple[int, Path | None]] = {}  # run → its last number, and its last segment

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._last.clear()  # a write may have been cut short
            raise Unreachable(f"cannot use the journal {self._folder}: {error.strerror}", "Check its disk.") from None

    def describe(self, info: RunInfo) -> None:
        with self._as_unreachable():
            (self._folder / info.run).mkdir(0o770, parents=True, exist_ok=True)
            write_atomically(self._folder / info.run / "info.json", msgspec.json.encode(info))

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        with self._as_unreachable():
            last, segment = self._last.get(run) or self._recover(run)
            for entry in entries:
                if entry.number <= last:
                    continue
                is_full = segment is None or entry.kind == "snapshot" or segment.stat().st_size > _SEGMENT_BYTES
                if entry.kind != _PROLOGUE and is_full:
                    segment = self._folder / run / f"{entry.number:016}.segment"
                path = self._folder / run / _PROLOGUE if entry.kind == _PROLOGUE or segment is None else segment
                data = msgspec.msgpack.encode(entry)
                with path.open("ab") as file:
                    file.write(len(data).to_bytes(4, "big") + data)
                last = entry.number
            self._last[run] = last, segment

    def _segments(self, run: str) -> list[Path]:
        return sorted((self._folder / run).glob("[0-9]" * 16 + ".segment"))

    def _recover(self, run: str) -> tuple[int, Path | None]:
        """Find the end of a run's files, and cut off what a crash left half written."""
        segment, last = next(reversed(self._segments(run)), None), 0
        for path in (self._folder / run / _PROLOGUE, segment):
            if path is not None and path.exists():
                entries, good_bytes = _read_entries(path)
                with path.open("r+b") as file:
                    file.truncate(good_bytes)
                last = max([last, *(entry.number for entry in entries)])
        return max(last, int(segment.stem) - 1 if segment else 0), segment

    def trim(self, run: str, first_kept: int) -> None:
        with self._as_unreachable():
            segments = self._segments(run)
            for segment, following in itertools.pairwise(segments):
                if int(following.stem) <= first_kept:
                    segment.unlink()

    def read(self, run: str) -> Window | None:
        with self._as_unreachable():
            info = _read_info(self._folder / run)
            paths = [self._folder / run / _PROLOGUE, *self._segments(run)]
            return Window(info, [entry for path in paths for entry in _read_entries(path)[0]]) if info else None

    def prologue(self, run: str) -> list[Entry]:
        with self._as_unreachable():
            return _read_entries(self._folder / run / _PROLOGUE)[0]

    def entries(self, run: str, first: int = 0, last: float = math.inf) -> Iterator[Entry]:
        """The steps and snapshots with numbers from `first` to `last`. Unlike `read`, it holds one file at a time."""
        with self._as_unreachable():
            files = self._segments(run)
            for file, following in itertools.zip_longest(files, files[1:]):
                if int(file.stem) <= last and (following is None or int(following.stem) > first):
                    yield from (entry for entry in _read_entries(file)[0] if first <= entry.number <= last)

    def runs(self) -> list[RunInfo]:
        with self._as_unreachable():
            return [info for folder in sorted(self._folder.glob("*")) if (info := _read_info(folder))]

    def remove(self, run: str) -> None:
        self._last.pop(run, None)
        shutil.rmtree(self._folder / run, ignore_errors=True)


def decode_info(run: str, data: bytes | None) -> RunInfo | None:
    """Returns None unless `data` describes this run, in this release's format."""
    try:
        info = msgspec.json.decode(data or b"", type=RunInfo)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return None
    return info if info.run == run and RUN_ID.fullmatch(run) and info.format == FORMAT else None


def _read_info(folder: Path) -> RunInfo | None:
    try:
        return decode_info(folder.name, (folder / "info.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


def _read_entries(path: Path) -> tuple[list[Entry], int]:
    """The complete entries of a file, and the offset where they end."""
    try:
        data = memoryview(path.read_bytes())
    except FileNotFoundError:  # trimmed meanwhile
        return [], 0
    entries, at = [], 0
    while (end := at + 4 + int.from_bytes(data[at : at + 4], "big")) <= len(data):
        try:
            entries.append(msgspec.msgpack.decode(data[at + 4 : end], type=Entry))
        except (msgspec.MsgspecError, UnicodeDecodeError):
            break
        at = end
    return entries, at
