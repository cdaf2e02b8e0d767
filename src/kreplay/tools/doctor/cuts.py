"""Cuts a brief recording twice: from the run's start, and from a snapshot near its middle, as an incident would be."""

import time

import msgspec
import zstandard

from kreplay.model import limits
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Omission
from kreplay.storage.journal.base import Entry, Window
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.store.container import decompress


def cut_both(window: Window, failure: Failure | None, messages: int) -> tuple[list[Fixture], list[Omission]]:
    """The fixtures, and what the latest snapshot lacks. Without a failure, they end soon after `messages`."""
    snapshots = [entry for entry in window.entries if entry.kind == "snapshot"]
    mark = Mark(failure or Failure("manual", message="kreplay doctor"), time.time())
    end = _size(window)
    late = [it for it in snapshots[1:] if it.messages >= messages and it.position <= end]
    if late and failure is None:  # a backlog goes by much faster than the service can be stopped
        end = late[0].position
        mark = msgspec.structs.replace(mark, position=end, end=end)
    whole = cut(window, mark)
    usable = [it for it in snapshots if it.position < end and it.messages < whole.message_count]
    if not usable:
        return [whole], []
    middle = min(usable, key=lambda it: abs(2 * it.messages - whole.message_count))
    resumed = cut(_from(window, middle), mark)
    latest = cut(_from(window, usable[-1]), mark).snapshot
    return [whole, resumed], list(latest.omissions if latest else ())


def _size(window: Window) -> int:
    return max((it.position + it.size for it in window.entries if it.kind == "steps"), default=0)


def _from(window: Window, snapshot: Entry) -> Window:
    """The window as it would be once all before this snapshot had been trimmed away."""
    entries = [*(it for it in window.entries if it.kind == "prologue"), snapshot]
    for chunk in window.entries:
        skipped = snapshot.position - chunk.position
        if chunk.kind == "steps" and skipped <= 0:
            entries.append(chunk)
        elif chunk.kind == "steps" and skipped < chunk.size:
            rest = decompress(chunk.data, limits.CHUNK_BYTES)[skipped:]
            changes = {"position": snapshot.position, "size": len(rest), "data": zstandard.compress(rest, 1)}
            entries.append(msgspec.structs.replace(chunk, whole=True, **changes))
    return Window(window.info, entries)
