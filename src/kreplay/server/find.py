"""Finds past messages in a service's archive, for `kreplay find`, Studio and MCP.

An index rules out most segments by time, offset or key, and a segment's table of messages gives the hits. Only a search
by an output's field has to decode segments.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kreplay.formats.display import Display
from kreplay.infra.processes import in_processes
from kreplay.model import amounts, limits, payloads, text
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.records import Call, Effect, Poll
from kreplay.storage.archive import coverage, messages
from kreplay.storage.archive.index import Index
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store, in_parallel

_AS_IN_REPORTS = re.compile(r"\[([0-9]+)\](?:@|\s*offset)", re.IGNORECASE)  # payments[3]@182, or payments[3] offset 182
_PLACE = re.compile(r"\s*([^\s:]{1,249})\s*:\s*([0-9]{1,9})\s*:\s*([0-9]{1,18})\s*")
_FIELD = re.compile(r"(?:[^\[\]]|\[[^\[\]]+\])+")
_PLAIN_WORD = re.compile(r"[\w-]+", re.ASCII)
_TABLES_AT_ONCE = 8


class Query(msgspec.Struct, frozen=True):
    """A message matches if it meets every condition that is set."""

    since: float
    until: float
    place: tuple[str, int, int] | None  # topic, partition and offset
    keys: tuple[bytes, ...]  # any of these
    field: tuple[str, ...]  # the path in an output's value; `*` stands for any one name or index
    value: bytes  # of that field, as it was typed

    @classmethod
    def parse(cls, offset: str, key: str, output: str, since: str, until: str, now: float) -> "Query":
        """From the options of `kreplay find`, each of which may be empty. Raises UsageError."""
        if not (offset or key or output or since or until):
            raise UsageError("find needs something to look for", "Give --offset, --key, --output or --since.")
        place = _PLACE.fullmatch(_AS_IN_REPORTS.sub(r":\1:", offset))
        if offset and place is None:
            raise UsageError(
                f"--offset takes TOPIC:PARTITION:OFFSET, not {offset[:80]!r}", "Write, for example, payments:3:18204."
            )
        name, sign, value = output.partition("=")
        field = tuple(filter(None, re.split(r"[.\[\]]", name.strip().removeprefix("$"))))
        if output and not (sign and field and _FIELD.fullmatch(name)):
            raise UsageError("--output takes FIELD=VALUE", "Write, for example, order.id=A-17 or 'lines[*].cents=995'.")
        keys = [text.encode_exactly(key)] if key else []
        if re.fullmatch(r"0x([0-9a-fA-F]{2})+", key):
            keys.append(bytes.fromhex(key[2:]))
        first, last = amounts.period(since, until, now)
        wanted = None if place is None else (place[1], int(place[2]), int(place[3]))
        return cls(first, last, wanted, tuple(keys), field, text.encode_exactly(value))

    def may_be_in(self, index: Index) -> bool:
        has_key = not self.keys or any(map(index.may_have_key, self.keys))
        return has_key and (self.place is None or index.may_have_offset(*self.place))

    def accepts(self, hit: "Hit") -> bool:
        is_at_place = self.place in (None, (hit.topic, hit.partition, hit.offset))
        return is_at_place and (not self.keys or hit.key in self.keys) and self.since <= hit.time <= self.until


class Hit(msgspec.Struct, frozen=True):
    """The place is None for an output of a step with no message, such as a timer's."""

    topic: str | None
    partition: int | None
    offset: int | None
    key: bytes | None
    time: float
    fixture: str
    seq: int
    run: str

    def as_json(self) -> dict[str, Any]:
        key = None if self.key is None else text.decode(self.key)
        if self.key is not None and text.encode(key or "") != self.key:
            key = f"0x{self.key.hex()}"
        return msgspec.structs.asdict(self) | {"key": key, "time": iso_time(self.time)}


@dataclass(frozen=True)
class Found:
    hits: list[Hit]  # oldest first
    has_more: bool  # older ones, past the limit
    covered: dict[str, Any]
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        hits = [hit.as_json() for hit in self.hits]
        return {"items": hits, "has_more": self.has_more, "coverage": self.covered, "warnings": self.warnings}


class _Search(msgspec.Struct, frozen=True):
    store: str
    query: Query
    limit: int


class _InSegment(msgspec.Struct, frozen=True):
    hits: list[Hit]
    problem: str = ""


def find(
    store: Store,
    service: str,
    query: Query,
    limit: int = limits.FOUND_MESSAGES,
    processes: int = 1,
    most_decoded: float = float("inf"),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Found:
    """The newest `limit` matches. `most_decoded` bounds the segments that a search by output may read."""
    indexes, candidates = coverage.read_indexes(store, service, query.since, query.until, query.may_be_in, progress)
    if query.field and len(candidates) > most_decoded:
        message = f"a search by output would read {len(candidates):,} segments, and the limit here is {most_decoded:,}"
        raise UsageError(message, "Add a key or a shorter period, or use `kreplay find`.")
    candidates.sort(key=lambda index: index.until, reverse=True)
    search = _Search(store.url, query, limit + 1)
    results = (
        in_processes(_by_output, search, candidates, processes) if query.field else _by_table(store, search, candidates)
    )
    hits: dict[object, Hit] = {}
    problems: list[str] = []
    with closing(results):
        for done, result in enumerate(results, 1):
            progress(done, len(candidates))
            problems += filter(None, [result.problem])
            for hit in result.hits:
                hits.setdefault((hit.run, hit.topic, hit.partition, hit.offset, hit.time), hit)
            # Runs overlap in time, so a later candidate may still hold newer messages than some that were found.
            if len(hits) > limit:
                hits = dict(sorted(hits.items(), key=lambda pair: _order(pair[1]))[-limit - 1 :])
                if done < len(candidates) and candidates[done].until < next(iter(hits.values())).time:
                    break
    warnings = [f"{len(problems):,} of the segments could not be searched: {problems[0]}."] if problems else []
    warnings += [] if indexes else coverage.other_periods(store, service)
    return Found(sorted(hits.values(), key=_order)[-limit:], len(hits) > limit, coverage.summary(indexes), warnings)


def _order(hit: Hit) -> tuple[float, int, int]:
    return hit.time, hit.offset or 0, hit.seq


def _by_table(store: Store, search: _Search, candidates: list[Index]) -> Generator[_InSegment, None, None]:
    query = search.query

    def look_up(index: Index) -> _InSegment:
        try:
            table = messages.read(store, index.fixture)
        except NotReplayable as error:
            return _InSegment([], error.message)
        if table is None:
            return _InSegment([], f"segment {index.fixture} is not in the store")
        rows = table.rows(query.keys, query.place[2] if query.place else None)
        hits = (
            Hit(row.topic, row.partition, row.offset, row.key, row.time, index.fixture, row.seq, index.run)
            for row in rows
        )
        return _InSegment(list(filter(query.accepts, hits))[-search.limit :])

    for first in range(0, len(candidates), _TABLES_AT_ONCE):
        yield from in_parallel(look_up, candidates[first : first + _TABLES_AT_ONCE])


def _by_output(search: _Search, index: Index) -> _InSegment:
    try:
        fixture = catalog.load(Store(search.store), index.fixture)
    except (NotFound, NotReplayable) as error:
        return _InSegment([], error.message)
    has_value, hits = _OutputTest(search.query, Display(fixture, Path.cwd())), []
    time = index.since
    # The last repeated step too: the segment before may have been stored while that step was still under way.
    for number in range(max(0, index.first_step - 1), len(fixture.steps)):
        step = fixture.steps[number]
        if isinstance(step.opener, Poll):
            time = int(1000 * messages.plausible_time(step.opener.time)) / 1000
        if any(map(has_value, step.effects)):
            places = [(it.topic, it.partition, it.offset, it.key) for it in step.messages] or [(None, None, None, None)]
            hits += [Hit(*place, time, index.fixture, fixture.seq_of(number), index.run) for place in places]
    return _InSegment(list(filter(search.query.accepts, hits))[-search.limit :])


class _OutputTest:
    """Whether an output's value, or the body of a request that writes, has the query's field and value."""

    def __init__(self, query: Query, display: Display) -> None:
        self._display, self._text = display, text.decode_exactly(query.value)
        # A report calls the field `fee` of a value `value.fee`.
        self._paths = [query.field, *([query.field[1:]] if query.field[0] in ("value", "body") else [])]
        try:
            self._values = [self._text, json.loads(self._text)]
        except (ValueError, RecursionError):
            self._values = [self._text]
        # JSON has only one usual spelling of such a word, so a payload that lacks its bytes need not be parsed.
        self._needle = query.value if len(self._values) == 1 and _PLAIN_WORD.fullmatch(self._text) else b""

    def __call__(self, effect: Effect) -> bool:
        payload = effect.sent if isinstance(effect, Call) else self._display.readable(effect).value
        if payload is None or self._needle not in payload:
            return False
        if (data := payloads.parse_json(payload)) is payloads.NOT_JSON:
            data = text.decode_exactly(payload)
        return any(self._is_the_value(leaf) for path in self._paths for leaf in _at(data, path))

    def _is_the_value(self, leaf: object) -> bool:
        return any(leaf == value and isinstance(leaf, bool) == isinstance(value, bool) for value in self._values)


def _at(data: object, path: tuple[str, ...]) -> Iterator[object]:
    if not path:
        yield data
        return
    children = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for name, child in children:
        if path[0] in ("*", str(name)):
            yield from _at(child, path[1:])
