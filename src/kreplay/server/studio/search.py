"""Searches incidents, and their failing messages. A fixture is read when a search first needs it."""

import itertools
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from kreplay.formats.display import Display
from kreplay.model import limits
from kreplay.model.errors import NotFound, NotReplayable
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.payload_text import render
from kreplay.model.text import encode
from kreplay.server.studio.caches import IndexedIncident
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store, in_parallel

_AT_ONCE = 4


def searchable_text(fixture: Fixture) -> str:
    """The keys, headers and decoded values of the failing step, as Studio shows them."""
    step, display = fixture.header.failing_step, Display(fixture)
    texts, room = [], limits.SEARCHED_MESSAGE_CHARS
    for message in fixture.steps[step].messages if step != PROLOGUE else ():
        headers = (part for header in message.headers or () for part in (encode(header.name), header.value))
        for payload in filter(None, (display.readable(message).key, *headers, display.value_of(message)[0])):
            texts.append(render(payload, limits.SEARCHED_MESSAGE_CHARS).text[: max(0, room)])
            room -= len(texts[-1])
        if room <= 0:
            break
    return " ".join(texts).casefold()


class FailingMessages:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._texts: dict[str, str] = {}  # by fixture, which never changes

    def search(
        self, candidates: list[IndexedIncident], words: list[str], everything: list[IndexedIncident]
    ) -> tuple[Iterator[tuple[str, dict[str, Any]]], int]:
        """The position and row of each candidate that has all the words, and how many fixtures are still unread."""
        missing = [[word for word in words if word not in incident.words] for incident in candidates]
        wanted = [name for it, lacks in zip(candidates, missing, strict=True) if lacks for name in it.row["fixtures"]]
        texts = self._read_on(wanted, {name for it in everything for name in it.row["fixtures"]}) if wanted else {}

        def matching() -> Iterator[tuple[str, dict[str, Any]]]:
            for incident, lacks in zip(candidates, missing, strict=True):
                having = (it for it in incident.row["fixtures"] if all(word in texts.get(it, "") for word in lacks))
                if not lacks:
                    yield incident.position, incident.row
                elif fixture := next(having, None):
                    yield incident.position, incident.row | {"matching_fixture": fixture}

        return matching(), sum(name not in texts for name in wanted)

    def _read_on(self, wanted: Iterable[str], existing: Collection[str]) -> dict[str, str]:
        """By fixture. Some of the `wanted` are missing if time or memory ran out; the next call reads on."""
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        with self._lock:
            texts = {name: text for name, text in self._texts.items() if name in existing}
            room = limits.SEARCH_CACHE_CHARS - sum(map(len, texts.values()))
            unread = (name for name in wanted if name not in texts)
            while room > 0 and (names := list(itertools.islice(unread, _AT_ONCE))):
                read = in_parallel(self._read, names)
                texts.update(zip(names, read, strict=True))
                room -= sum(map(len, read))
                if time.monotonic() > deadline:
                    break
            self._texts = texts
        return texts

    def _read(self, fixture_id: str) -> str:
        try:
            return searchable_text(catalog.load(self._store, fixture_id))
        except (NotFound, NotReplayable):  # its own page says what is wrong with it
            return ""
