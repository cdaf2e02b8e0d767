"""A lease says that a worker is alive and at work on a replay. Once it lapses, another worker takes over.

It only spares work. What keeps a slow worker from overwriting its successor is the numbering of events.
"""

import time
from typing import Any, Protocol

import msgspec
import redis
from redis.exceptions import RedisClusterException

from kreplay.model.errors import Unreachable, one_line
from kreplay.model.lifecycle import Replay
from kreplay.server.jobs.store import JobStore
from kreplay.storage.journal.connections import Location

LEASE_SECONDS = 15.0
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1
"""


class Leases(Protocol):
    def hold(self, replay: Replay, holder: str, seconds: float) -> bool:
        """Take or renew it, or with 0 seconds give it up. False while another has it. Raises Unreachable."""


class _Lease(msgspec.Struct):
    fixture: str
    holder: str
    until: float
    format: int = 1


class StoreLeases:
    """For a folder, or a store with no Redis beside it. It trusts the workers' clocks to agree."""

    def __init__(self, ledger: JobStore) -> None:
        self._ledger = ledger

    def hold(self, replay: Replay, holder: str, seconds: float) -> bool:
        key = f"replays/{replay.id}/lease.json"
        lease = self._ledger.read(key, _Lease)
        if lease is not None and lease.holder != holder and lease.until > time.time():
            return False
        self._ledger.store.put(key, msgspec.json.encode(_Lease(replay.charter.fixture, holder, time.time() + seconds)))
        return True


class RedisLeases:
    def __init__(self, url: str) -> None:
        self._location = Location(url)
        self._client: Any = None

    def hold(self, replay: Replay, holder: str, seconds: float) -> bool:
        try:
            client = self._client = self._client or self._location.connect()
            return bool(client.eval(_HOLD, 1, f"kreplay:lease:{replay.id}", holder, str(int(seconds * 1000))))
        except (redis.RedisError, RedisClusterException, OSError) as error:
            self._client = None
            raise Unreachable(f"cannot use Redis for a lease: {one_line(error)}", "Check --journal.") from None


class Fallback:
    """An outage of Redis must not stop replays."""

    def __init__(self, first: Leases, second: Leases) -> None:
        self._first, self._second = first, second

    def hold(self, replay: Replay, holder: str, seconds: float) -> bool:
        try:
            return self._first.hold(replay, holder, seconds)
        except Unreachable:
            return self._second.hold(replay, holder, seconds)


def open_leases(ledger: JobStore, journal: str | None) -> Leases:
    return Fallback(RedisLeases(journal), StoreLeases(ledger)) if journal else StoreLeases(ledger)
