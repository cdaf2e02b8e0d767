"""Removes segments: by age and size, or on request.

A segment that a replay refers to has a copy among the ordinary fixtures (see `catalog.keep`), which expiry leaves.
"""

import math
from dataclasses import dataclass

from kreplay.model import limits
from kreplay.storage.archive import index as indexes
from kreplay.storage.archive import messages
from kreplay.storage.archive.index import FOLDER, SHADOWS_FOLDER, Index, ListedIndex
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Listed, Store, in_parallel
from kreplay.storage.store.retention import FixtureObjects


@dataclass
class Expired:
    segments: int = 0
    bytes: int = 0
    kept_segments: int = 0
    kept_bytes: int = 0


def expire(
    store: Store, folder_name: str, before: float, most_bytes: float = math.inf, dry_run: bool = False
) -> Expired:
    """Removes what ended before a time, then the oldest until the rest fit. Safe to repeat, and to run twice at once.

    `folder_name` is a service's, from `index.folder_name`. Its shadow reports quote segments, so they go by age too.
    """

    def remove(listed: ListedIndex) -> None:
        if listed.fixture:
            store.delete(catalog.segment_key(listed.fixture))
            store.delete(messages.key_of(listed.fixture))
        store.delete(listed.key)

    result, is_full = Expired(), False
    for hour in reversed(store.folders(FOLDER + folder_name)):
        found, removed = indexes.in_hour(store, hour), []
        for listed in reversed(found):
            is_full = is_full or result.kept_bytes + listed.size > most_bytes
            if is_full or listed.until + 1 <= before:
                removed.append(listed)
                result.segments, result.bytes = result.segments + bool(listed.fixture), result.bytes + listed.size
            else:
                result.kept_segments += bool(listed.fixture)
                result.kept_bytes += listed.size
        if not dry_run and removed:
            in_parallel(remove, removed)
            store.remove_folder_if_empty(hour)
    if not dry_run:
        in_parallel(
            store.delete, [it.key for it in store.listing(SHADOWS_FOLDER + folder_name) if it.modified < before]
        )
    return result


def objects_of(store: Store, prefix: str) -> list[FixtureObjects]:
    """For `delete`: each segment whose id starts with `prefix`, with all that holds its messages.

    That is its index, its table, the shadow reports that quote it, and later segments that repeat some of its steps.
    """
    found = []
    for fixture_id in catalog.segment_ids(store, prefix):
        table = indexes.fetch(store, messages.key_of(fixture_id), messages.StoredTable)
        index = None if table is None else indexes.fetch(store, table.index_key, Index)
        if table is None or index is None:  # an earlier removal was interrupted
            found.append(FixtureObjects(fixture_id, 0, archived=_files_of(store, fixture_id)))
            continue
        doomed = [listed for listed in (indexes.parse_key(table.index_key), *_repeating(store, index)) if listed]
        objects = _reports_quoting(store, index.service, [listed.fixture for listed in doomed])
        for listed in reversed(doomed):  # the named segment goes last, so that the command can be run again
            objects += [Listed(listed.key, 0, listed.until), *_files_of(store, listed.fixture)]
        found.append(FixtureObjects(fixture_id, index.until, index.service, archived=objects))
    return found


def _files_of(store: Store, fixture_id: str) -> list[Listed]:
    keys = messages.key_of(fixture_id), catalog.segment_key(fixture_id)
    return [Listed(key, size, 0) for key in keys if (size := store.size(key)) is not None]


def _repeating(store: Store, index: Index) -> list[ListedIndex]:
    in_run = (it for it in indexes.listing(store, index.service, index.until) if it.run == index.run and it.fixture)
    repeating = []
    for listed in sorted((it for it in in_run if it.start >= index.end), key=lambda it: it.start):
        if (later := indexes.fetch(store, listed.key, Index)) is None or later.snapshot_at >= index.end:
            break
        repeating.append(listed)
    return repeating


def _reports_quoting(store: Store, service: str, fixture_ids: list[str]) -> list[Listed]:
    def quotes(listed: Listed) -> bool:
        data = store.get(listed.key) if listed.size <= limits.ARCHIVE_OBJECT_BYTES else None
        return any(fixture_id.encode() in (data or b"") for fixture_id in fixture_ids)

    reports = store.listing(SHADOWS_FOLDER + indexes.folder_name(service))
    return [listed for listed, does in zip(reports, in_parallel(quotes, reports), strict=True) if does]
