"""Makes two fixtures of the doctor's recording: one from the start of the run, and one from a snapshot near its middle.

A real incident usually starts from a snapshot, so the second fixture tests that the service's state can be restored.
"""

import time

import msgspec
import zstandard

from kreplay.model import limits
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Omission
from kreplay.storage.journal.base import Entry, Window
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.store.container import decompress


def fixtures_from(window: Window, failure: Failure | None, messages: int) -> tuple[list[Fixture], list[Omission]]:
    """Returns the fixtures, and what the latest snapshot left out. Without a failure they end soon after `messages`."""
    snapshots = [entry for entry in window.entries if entry.kind == "snapshot"]
    mark = Mark(failure or Failure("manual", message="kreplay doctor"), time.time())
    end = _size(window)
    late = [entry for entry in snapshots[1:] if entry.messages >= messages and entry.position <= end]
    if late and failure is None:  # with a backlog, far more was recorded before the service could be stopped
        end = late[0].position
        mark = msgspec.structs.replace(mark, position=end, end=end)
    whole = cut(window, mark)
    usable = [entry for entry in snapshots if entry.position < end and entry.messages < whole.message_count]
    if not usable:
        return [whole], []
    middle = min(usable, key=lambda entry: abs(2 * entry.messages - whole.message_count))
    resumed = cut(_trimmed_to(window, middle), mark)
    latest = cut(_trimmed_to(window, usable[-1]), mark).snapshot
    return [whole, resumed], list(latest.omissions if latest else ())


def _size(window: Window) -> int:
    return max((entry.position + entry.size for entry in window.entries if entry.kind == "steps"), default=0)


def _trimmed_to(window: Window, snapshot: Entry) -> Window:
    """The window as it would be once the sidecar had dropped everything before this snapshot."""
    entries = [*(entry for entry in window.entries if entry.kind == "prologue"), snapshot]
    for chunk in window.entries:
        skipped = snapshot.position - chunk.position
        if chunk.kind == "steps" and skipped <= 0:
            entries.append(chunk)
        elif chunk.kind == "steps" and skipped < chunk.size:
            rest = decompress(chunk.data, limits.CHUNK_BYTES)[skipped:]
            changes = {"position": snapshot.position, "size": len(rest), "data": zstandard.compress(rest, 1)}
            entries.append(msgspec.structs.replace(chunk, whole=True, **changes))
    return Window(window.info, entries)
