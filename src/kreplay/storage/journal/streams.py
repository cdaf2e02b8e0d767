"""A journal in Redis Streams. A run's keys share a hash tag, so they share a cluster slot, and all of them expire."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import msgspec
import redis
from redis.exceptions import RedisClusterException

from kreplay.model import limits, text
from kreplay.model.errors import Unreachable, one_line
from kreplay.storage.journal import permissions
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.connections import Location
from kreplay.storage.journal.local import decode_info

_INDEX = "kreplay:runs"
_PAGE = 32  # entries, of up to a chunk each


def _key(run: str, part: str) -> str:
    return f"kreplay:{{{run}}}:{part}"


def _keys(run: str) -> list[str]:
    return [_key(run, part) for part in ("info", "prologue", "steps")]


class RedisJournal:
    def __init__(self, url: str, part: permissions.Part = "sidecar") -> None:
        """`part` says whose commands `check` tries."""
        self._location, self._part = Location(url), part
        self.address = self._location.address
        self._client: Any = None
        self._expected: dict[str, int] = {}  # by stream: how many entries this client has left in it

    @property
    def _redis(self) -> Any:
        if self._client is None:
            self._client = self._location.connect()
        return self._client

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException, OSError) as error:
            self._client = None  # the next client asks again which server is the master
            in_cluster = "MOVED" in str(error) or type(error).__name__ == "MovedError"
            hint = "This is a cluster: write redis+cluster://HOST:PORT." if in_cluster else "Check --journal."
            raise Unreachable(f"cannot use Redis at {self.address}: {one_line(error)}", hint) from None

    def check(self) -> None:
        """Raises Unreachable unless Redis takes every command of this part. A full Redis, or a replica, does not."""
        with self._as_unreachable():
            permissions.check(self._redis, self.address, self._part)

    def describe(self, info: RunInfo) -> None:
        seconds = limits.JOURNAL_ENDED_TTL_SECONDS if info.ended else limits.JOURNAL_TTL_SECONDS
        with self._as_unreachable(), self._redis.pipeline(transaction=False) as pipeline:
            pipeline.set(_key(info.run, "info"), msgspec.json.encode(info))
            for key in _keys(info.run):
                pipeline.expire(key, seconds)
            (pipeline.srem if info.ended else pipeline.sadd)(_INDEX, info.run)
            pipeline.execute()
        if info.ended:
            self._forget(info.run)

    def _forget(self, run: str) -> None:
        for key in _keys(run):
            self._expected.pop(key, None)

    def lengths(self, run: str) -> tuple[int, int]:
        """How many entries the prologue and the steps have; (0, 0) if either lost some that this client added.

        A flush or an eviction removes a whole stream, and the next entry creates it again. A failover loses the
        entries that had not reached the replica.
        """
        streams = _key(run, "prologue"), _key(run, "steps")
        with self._as_unreachable(), self._redis.pipeline(transaction=False) as pipeline:
            prologue, steps = pipeline.xlen(streams[0]).xlen(streams[1]).execute()
        is_whole = prologue >= self._expected.get(streams[0], 0) and steps >= self._expected.get(streams[1], 0)
        return (prologue, steps) if is_whole else (0, 0)

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        streams = [_key(run, "prologue" if entry.kind == "prologue" else "steps") for entry in entries]
        with self._as_unreachable(), self._redis.pipeline(transaction=False) as pipeline:
            for stream, entry in zip(streams, entries, strict=True):
                pipeline.xadd(stream, {"entry": msgspec.msgpack.encode(entry)}, id=f"{entry.number}-0")
            for key in _keys(run):
                pipeline.expire(key, limits.JOURNAL_TTL_SECONDS)
            for stream, reply in zip_longest(streams, pipeline.execute(raise_on_error=False)):
                if isinstance(reply, Exception):
                    # With its explicit id, an entry that is sent again is refused, not doubled.
                    if "equal or smaller" not in str(reply):
                        raise reply
                elif stream is not None:
                    self._expected[stream] = self._expected.get(stream, 0) + 1

    def trim(self, run: str, first_kept: int) -> None:
        stream = _key(run, "steps")
        with self._as_unreachable():
            removed = self._redis.xtrim(stream, minid=f"{first_kept}-0", approximate=False)
        self._expected[stream] = self._expected.get(stream, 0) - removed

    def read(self, run: str) -> Window | None:
        with self._as_unreachable():
            info = decode_info(run, self._redis.get(_key(run, "info")))
            entries = [*self._entries(_key(run, "prologue")), *self._entries(_key(run, "steps"))]
            return Window(info, entries) if info else None

    def _entries(self, stream: str) -> Iterator[Entry]:
        newest = self._redis.xrevrange(stream, count=1)  # fixed first, since a busy run never stops growing
        after = b"-"
        while newest and (page := self._redis.xrange(stream, after, newest[0][0], count=_PAGE)):
            for _, fields in page:
                try:
                    yield msgspec.msgpack.decode(fields.get(b"entry", b""), type=Entry)
                except (msgspec.MsgspecError, UnicodeDecodeError):
                    continue  # which leaves a gap
            if page[-1][0] == newest[0][0]:
                return
            after = b"(" + page[-1][0]

    def runs(self) -> list[RunInfo]:
        """The runs that have not ended."""
        with self._as_unreachable(), self._redis.pipeline(transaction=False) as pipeline:
            names = sorted(text.decode(name) for name in self._redis.smembers(_INDEX))
            for name in names:
                pipeline.get(_key(name, "info"))
            found = dict(zip(names, pipeline.execute(), strict=True))
            if expired := [name for name, data in found.items() if data is None]:
                self._redis.srem(_INDEX, *expired)
        return [info for name, data in found.items() if (info := decode_info(name, data))]

    def remove(self, run: str) -> None:
        self._forget(run)
        with self._as_unreachable():
            self._redis.delete(*_keys(run))
            self._redis.srem(_INDEX, run)
