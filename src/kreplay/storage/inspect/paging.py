"""Records and outputs, a page at a time.

A cursor holds a seq and a checksum of the fixture's header, and nothing that depends on a later record. It therefore
leads to the same place in a copy that was cut short and in the whole one, and is refused for any other fixture.
"""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kreplay.model import describe
from kreplay.model.errors import NotFound, UsageError
from kreplay.model.records import Header, Record, is_effect, opens_step
from kreplay.storage.inspect import withheld
from kreplay.storage.inspect.verification import CONSISTENT, Progress, Scan, Verification
from kreplay.storage.store.catalog import Source

PAGE, PAGE_MOST = 100, 100_000
_VERSION = b"\x01"
_SEQ_BYTES = _CHECK_BYTES = 7


def cursor_at(header: Header, seq: int) -> str:
    position = _VERSION + seq.to_bytes(_SEQ_BYTES, "big")
    identity = ascii((header.run, header.time, header.origin, header.change)).encode()
    return base64.urlsafe_b64encode(position + hashlib.sha256(position + identity).digest()[:_CHECK_BYTES]).decode()


def seq_at(header: Header, cursor: str) -> int:
    cursor = cursor.strip()
    try:
        seq = int.from_bytes(base64.urlsafe_b64decode(cursor[:100])[1 : 1 + _SEQ_BYTES], "big")
    except ValueError:
        seq = 0
    if cursor_at(header, seq) != cursor:
        raise UsageError("that is not a cursor of this fixture", "Use the next_cursor of the page before, or none.")
    return seq


def row_of(seq: int, record: Record) -> dict[str, Any]:
    return withheld.mark(describe.as_json(seq, record), record)


@dataclass(frozen=True)
class Entry:
    seq: int
    step: int  # the seq that opens its step; 0 in the prologue
    record: Record


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    next_cursor: str | None
    total: int  # on all pages together
    verification: Verification

    @property
    def partial(self) -> bool:
        return self.verification.status != CONSISTENT

    def as_json(self, name: str = "records") -> dict[str, Any]:
        return {
            **self.verification.as_json(),
            "partial": self.partial,
            "total": self.total,
            "next_cursor": self.next_cursor,
            name: [row_of(it.seq, it.record) | {"step": it.step} for it in self.entries],
        }


def page(
    source: Source,
    cursor: str | None = None,
    limit: int = PAGE,
    *,
    at: int | None = None,
    force: bool = False,
    wanted: Callable[[Record], bool] = lambda record: True,
    progress: Progress = lambda done, total: None,
) -> Page:
    """`at` limits the page to the step with that seq. `force` accepts the verified start of an incomplete fixture.

    The whole file is checked for each page. Raises NotReplayable when it does not pass.
    """
    if limit < 1:
        raise UsageError("a page holds at least one record", "Raise the limit.")
    scan, entries = Scan(source, progress), list[Entry]()
    start = step = total = 0
    following = None
    for seq, record in scan:
        if cursor and isinstance(record, Header):
            start = seq_at(record, cursor)
        if opens_step(record):
            step = seq
            if at is not None and seq <= at:  # all that was gathered belongs to an earlier step
                entries, total, following = [], 0, None
        if wanted(record) and (at is None or step <= at):
            total += 1
            if seq >= start and len(entries) < limit:
                entries.append(Entry(seq, step, record))
            elif seq >= start and following is None:
                following = seq
    found = scan.verification
    found.require(source.name, force)
    if at is not None and not 0 <= at <= (last := found.last_verified_seq or 0):
        raise NotFound(f"there is no verified record at seq {at}", f"The last is {last}.")
    return Page(entries, cursor_at(found.header, following) if found.header and following else None, total, found)


def outputs(source: Source, cursor: str | None = None, limit: int = PAGE, **options: Any) -> Page:
    """What the recorded run produced, and wrote to its dependencies. `options` are those of `page`."""
    return page(source, cursor, limit, wanted=is_effect, **options)
