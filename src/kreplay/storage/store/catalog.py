"""Where fixtures live in a store, and how a user names one: by path, by URL, or by id."""

import io
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kreplay.model import limits
from kreplay.model.errors import NotFound, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.reading import Reading
from kreplay.storage.store import fixtures
from kreplay.storage.store.objects import Store, local_path

FOLDER = "fixtures/"
# The archive's fixtures are kept apart: there are very many, and `prune` must not count them against incidents.
SEGMENTS_FOLDER = "segments/"
_ID = re.compile(rf"[0-9a-f]{{4,{fixtures.ID_LENGTH}}}")
_LIST_HINT = "`kreplay list --store URL` shows the fixtures."


@dataclass(frozen=True)
class Source:
    """A fixture's file, not yet decoded. `verify` and `export` read this, since a damaged file does not decode."""

    name: str
    content: Path | bytes
    expected_id: str = ""  # when it was asked for by id

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else fixtures.opened(self.content)

    def decode(self) -> Fixture:
        with self.reading() as reading:
            return reading.whole()

    @contextmanager
    def reading(self) -> Iterator[Reading]:
        with self.open() as file, fixtures.reading(file, self.name, self.expected_id) as reading:
            yield reading


def key_of(fixture_id: str) -> str:
    return f"{FOLDER}{fixture_id}{fixtures.SUFFIX}"


def segment_key(fixture_id: str) -> str:
    return f"{SEGMENTS_FOLDER}{fixture_id[:2]}/{fixture_id}{fixtures.SUFFIX}"


def _ids_in(store: Store, folder: str, prefix: str) -> list[str]:
    names = (key.removeprefix(folder) for key in store.keys(folder) if key.endswith(fixtures.SUFFIX))
    return [name.removesuffix(fixtures.SUFFIX) for name in names if name.startswith(prefix)]


def segment_ids(store: Store, prefix: str) -> list[str]:
    return _ids_in(store, f"{SEGMENTS_FOLDER}{prefix[:2]}/", prefix)


def stored_key(store: Store, fixture_id: str) -> str | None:
    """Where a fixture is, among those of incidents or in the archive. None if it is in neither."""
    return next((key for key in (key_of(fixture_id), segment_key(fixture_id)) if store.size(key) is not None), None)


def keep(store: Store, fixture_id: str) -> None:
    """If the fixture is a segment, copies it to the ordinary fixtures, where it does not expire with the archive."""
    if stored_key(store, fixture_id) == segment_key(fixture_id) and (data := store.get(segment_key(fixture_id))):
        store.put(key_of(fixture_id), data)


def as_id(text: str) -> str | None:
    """The text as a fixture id or the start of one, or None if it is neither."""
    text = text.strip().lower().removesuffix(fixtures.SUFFIX)
    return text if _ID.fullmatch(text) else None


def save(store: Store, fixture: Fixture) -> Fixture:
    fixture, data = fixtures.encode(fixture)
    store.put(key_of(fixture.id), data)
    return fixture


def ids_starting_with(store: Store, prefix: str) -> list[str]:
    """Of incidents and of the archive."""
    return list(dict.fromkeys([*_ids_in(store, FOLDER, prefix), *segment_ids(store, prefix)]))


def resolve(store: Store, prefix: str) -> str:
    """The id that starts with `prefix`. Raises unless there is exactly one. Incidents come before the archive."""
    if len(prefix) == fixtures.ID_LENGTH:
        return prefix
    matching = _ids_in(store, FOLDER, prefix) or segment_ids(store, prefix)
    if not matching:
        raise NotFound(f"there is no fixture {prefix} in {store.url}", _LIST_HINT)
    if len(matching) > 1:
        shown = ", ".join(matching[:10]) + (", …" if len(matching) > 10 else "")
        raise UsageError(f"{len(matching)} fixtures start with {prefix}: {shown}", "Give more of the id.")
    return matching[0]


def in_store(store: Store, prefix: str) -> Source:
    fixture_id = resolve(store, prefix)
    return _stored(store, stored_key(store, fixture_id) or key_of(fixture_id), fixture_id)


def locate(reference: str, store_url: str) -> Source:
    """By path, URL or id. `store_url` is where to look for an id."""
    reference = reference.strip()
    path = local_path(reference)
    if path is None:
        folder, _, name = reference.rpartition("/")
        return _stored(Store(folder), name)
    if not path.exists() and (prefix := as_id(reference)):
        return in_store(Store(store_url), prefix)
    return Source(str(path), path)


def _stored(store: Store, key: str, expected_id: str = "") -> Source:
    uri = store.uri(key)
    try:
        content = local_path(uri) or store.get(key, limits.FIXTURE_BYTES)
    except OverflowError as size:
        fixtures.check_size(size.args[0], uri)
        raise
    if content is None:
        raise NotFound(f"there is no fixture at {uri}", _LIST_HINT)
    return Source(uri, content, expected_id)


def load(store: Store, prefix: str) -> Fixture:
    return in_store(store, prefix).decode()


def open_fixture(reference: str, store_url: str) -> Fixture:
    return locate(reference, store_url).decode()
