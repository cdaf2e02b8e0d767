"""Reads a fixture once, and says how far it can be trusted: the function behind `kreplay verify`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import PROLOGUE
from kreplay.model.records import Gap, Header, Omission, Poll, Process, Record, Snapshot, opens_step
from kreplay.storage.store.catalog import Source
from kreplay.storage.store.container import Damaged
from kreplay.storage.store.fixtures import RecordReader
from kreplay.tap.core.masking import MASK

CONSISTENT, INCOMPLETE, INCONSISTENT = "consistent", "incomplete", "inconsistent"
MEANINGS = {
    CONSISTENT: "every record is there, in order and unchanged",
    INCOMPLETE: "records are missing",
    INCONSISTENT: "it is not as it was written",
}
Progress = Callable[[int, int], None]  # bytes read, and of how many
_LISTED = 1_000  # diagnostics, and omissions
_PROGRESS_EVERY = 10_000
_MASK = MASK.encode()


@dataclass(frozen=True)
class Diagnostic:
    code: str
    seq: int | None
    message: str

    @property
    def status(self) -> str:
        return INCOMPLETE if self.code in ("gap", "cut_short") else INCONSISTENT


@dataclass
class Verification:
    id: str = ""  # known once the seal has been read
    header: Header | None = None
    process: Process | None = None
    records: int = 0
    last_verified_seq: int | None = None  # up to here, nothing is changed and nothing is missing
    diagnostics: list[Diagnostic] = field(default_factory=list)
    omissions: dict[Omission, None] = field(default_factory=dict)

    @property
    def status(self) -> str:
        found = {diagnostic.status for diagnostic in self.diagnostics}
        return next((status for status in (INCONSISTENT, INCOMPLETE) if status in found), CONSISTENT)

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "fixture": self.id or None,
            "records_read": self.records,
            "last_verified_seq": self.last_verified_seq,
            "diagnostics": [vars(diagnostic) for diagnostic in self.diagnostics],
            "omissions": [structs.asdict(omission) for omission in self.omissions],
        }

    def require(self, name: str, force: bool = False) -> None:
        """Raises NotReplayable unless the fixture is consistent. With `force`, an incomplete one passes too."""
        if self.status == CONSISTENT or (force and self.status == INCOMPLETE):
            return
        cause = next(it.message for it in self.diagnostics if it.status == self.status)
        hint = "Fetch it again from the store."
        if self.status == INCOMPLETE and self.last_verified_seq is not None:
            hint = f"--force gives what is verified, up to seq {self.last_verified_seq}."
        raise NotReplayable(f"{name} is {self.status}: {cause}", hint)


class Scan:
    """Iterating yields the verified records with their seq. `verification` is complete once the iteration ends.

    Damage ends the records without raising. Past a gap the chain is still checked, but nothing is yielded.
    """

    def __init__(self, source: Source, progress: Progress = lambda done, total: None) -> None:
        self._source, self._progress = source, progress
        self.verification = Verification()

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        found, steps = self.verification, 0
        with self._source.open() as file:
            size = file.seek(0, 2)
            file.seek(0)
            try:
                reader = RecordReader(file, self._source.name)
                for seq, record in enumerate(reader):
                    found.records += 1
                    steps += opens_step(record)
                    self._examine(seq, record)
                    if seq % _PROGRESS_EVERY == 0:
                        self._progress(file.tell(), size)
                    if not found.diagnostics:
                        found.last_verified_seq = seq
                        yield seq, record
            except Damaged as damage:
                code = "cut_short" if str(damage) == "it is cut short" else "damaged"
                found.diagnostics.append(Diagnostic(code, found.records, str(damage)))
                return
        found.id = reader.id
        self._examine_at_end(steps)

    def _examine(self, seq: int, record: Record) -> None:
        found = self.verification
        if seq == 0 and isinstance(record, Header):
            found.header = record
        elif seq == 1 and isinstance(record, Process):
            found.process = record
        elif seq < 2 or type(record) in (Header, Process):
            self._diagnose("out_of_order", seq, f"record {seq} does not belong there")
        elif type(record) is Poll:
            for message in record.messages:
                for header in message.headers or ():
                    if header.value == _MASK:
                        self._omit(Omission("secret", f"the header {header.name}", "its value is masked"))
        elif type(record) is Gap:
            self._diagnose("gap", seq, f"{record.records or 'some'} records were lost at seq {seq}")
        elif type(record) is Omission:
            self._omit(record)
        elif type(record) is Snapshot:
            self._omit(*record.omissions)

    def _examine_at_end(self, steps: int) -> None:
        found, expected = self.verification, self._source.expected_id
        if expected and expected != found.id:
            self._diagnose("replaced", None, f"the file of fixture {expected} holds another, {found.id}")
            found.last_verified_seq = None
        if found.header is None or found.process is None:
            self._diagnose("out_of_order", None, "it does not begin with its header")
        elif not PROLOGUE <= found.header.failing_step < steps:
            self._diagnose("no_failing_step", None, "it lacks the step that its header names")

    def _diagnose(self, code: str, seq: int | None, message: str) -> None:
        if seq is None or len(self.verification.diagnostics) < _LISTED:
            self.verification.diagnostics.append(Diagnostic(code, seq, message))

    def _omit(self, *omissions: Omission) -> None:
        known = self.verification.omissions
        for omission in omissions:
            known[omission if len(known) < _LISTED else Omission("more", "and more", "too many to list")] = None


def verify(source: Source, progress: Progress = lambda done, total: None) -> Verification:
    """Raises only for a file that is not there, or is not a fixture of a format that this version reads."""
    scan = Scan(source, progress)
    for _ in scan:
        pass
    return scan.verification
