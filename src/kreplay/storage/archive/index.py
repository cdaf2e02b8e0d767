"""The index of one stretch of a run, and how indexes are named, so that a listing alone gives their times and sizes."""

import hashlib
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from kreplay.model import limits, text
from kreplay.model.errors import NotReplayable
from kreplay.storage.store.objects import Store

FORMAT = 1
FOLDER, SUFFIX = "archive/", ".index"
SHADOWS_FOLDER = "shadows/"
Stored = TypeVar("Stored")

# Why a stretch has no segment. The words are stored.
GAP_CAUSES = {
    "dropped": "the sidecar could not keep it: the store was slow or away, the disk was full, or archiving was off",
    "ring_full": "the service wrote faster than the sidecar drained",
    "no_snapshot": "no snapshot came to start a segment from",
    "unreadable": "it could not be decoded or redacted",
    "sampled": "sampling left it out",
    "removed": "it has been deleted",
}

_KEY = re.compile(r"/(\d+)\.(\d+)\.([\w-]+)\.(\d+)\.([0-9a-f]{20}|gap)\.(\d+)\.index$")
_KEY_HASH_BYTES = 3


class Offsets(msgspec.Struct, frozen=True, array_like=True):
    topic: str
    partition: int
    lowest: int
    highest: int


class Index(msgspec.Struct, frozen=True, kw_only=True):
    """Describes the steps between two positions of a run. The stretches of a run do not overlap."""

    format: int = FORMAT
    service: str
    run: str
    hostname: str
    start: int
    end: int
    since: float
    until: float
    messages: int  # for a gap, as far as known
    gap: str = ""  # one of GAP_CAUSES
    fixture: str = ""  # empty, like the fields below, for a gap and for a stretch in which no step begins
    # A fixture must begin at a snapshot. If there is none at `start`, it first repeats steps of earlier segments.
    snapshot_at: int = 0
    first_step: int = 0  # the first that is not such a repeat
    is_open_ended: bool = False  # its last step may not have been over
    build: str = ""  # the digest of the recorded build
    offsets: tuple[Offsets, ...] = ()
    key_filter: bytes = b""

    def may_have_offset(self, topic: str, partition: int, offset: int) -> bool:
        return any(
            (it.topic, it.partition) == (topic, partition) and it.lowest <= offset <= it.highest for it in self.offsets
        )

    def may_have_key(self, key: bytes) -> bool:
        return _key_hash(key) in self.key_filter


def key_filter(keys: Iterable[bytes]) -> bytes:
    """Short hashes, side by side. With 10,000 different keys, it wrongly passes about one other key in 500."""
    return b"".join(sorted(set(map(_key_hash, keys))))


def _key_hash(key: bytes) -> bytes:
    return zlib.crc32(key).to_bytes(4, "little")[:_KEY_HASH_BYTES]


@dataclass(frozen=True, slots=True)
class ListedIndex:
    """What an index's name says."""

    key: str
    until: int
    since: int
    run: str
    start: int
    fixture: str  # empty for a gap
    size: int  # of all the segment's objects


def folder_name(service: str) -> str:
    """Letter case does not count. A name that is not safe in a key gets a digest, so that two never share a folder."""
    name = service.strip().lower()
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,99}", name):
        return f"{name}/"
    return f"{re.sub(r'[^a-z0-9]+', '-', name)[:40]}+{hashlib.sha256(text.encode(name)).hexdigest()[:12]}/"


def _hour(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H/", time.gmtime(seconds))


def key_of(index: Index, size: int) -> str:
    name = f"{int(index.until)}.{int(index.since)}.{index.run}.{index.start}.{index.fixture or 'gap'}.{size}{SUFFIX}"
    return FOLDER + folder_name(index.service) + _hour(index.until) + name


def parse_key(key: str) -> ListedIndex | None:
    if (match := _KEY.search(key)) is None:
        return None
    until, since, run, start, fixture, size = match.groups()
    return ListedIndex(key, int(until), int(since), run, int(start), "" if fixture == "gap" else fixture, int(size))


def service_folders(store: Store) -> list[str]:
    """Those that have an archive, as `folder_name` gives them."""
    return [folder.removeprefix(FOLDER) for folder in store.folders(FOLDER)]


def services(store: Store) -> list[str]:
    """The names of the services that have an archive. One that is not safe in a key is read from an index."""

    def name_of(folder: str) -> str | None:
        if folder_name(folder[:-1]) == folder:
            return folder[:-1]
        listed = (it for hour in reversed(store.folders(FOLDER + folder)) for it in in_hour(store, hour))
        return next((index.service for it in listed if (index := fetch(store, it.key, Index))), None)

    return [name for name in map(name_of, service_folders(store)) if name]


def in_hour(store: Store, folder: str) -> list[ListedIndex]:
    """Oldest first."""
    found = filter(None, map(parse_key, store.keys(folder)))
    return sorted(found, key=lambda listed: (listed.until, listed.run, listed.start))


def listing(store: Store, service: str, since: float = 0, until: float = float("inf")) -> Iterator[ListedIndex]:
    """The indexes whose times touch a period, oldest first. Names have whole seconds, so a few may lie just outside."""
    base = FOLDER + folder_name(service)
    for folder in store.folders(base):
        if folder >= base + _hour(min(since, time.time() + 86_400)):
            yield from (it for it in in_hour(store, folder) if it.until + 1 >= since and it.since <= until)


class _Versioned(msgspec.Struct):
    format: int


def fetch(store: Store, key: str, as_type: type[Stored]) -> Stored | None:
    """One of the archive's MessagePack objects, or None if it is gone. Raises NotReplayable."""
    try:
        if (data := store.get(key, limits.ARCHIVE_OBJECT_BYTES)) is None:
            return None
        if msgspec.msgpack.decode(data, type=_Versioned).format != FORMAT:
            raise NotReplayable(f"{store.uri(key)} has a newer format", "Upgrade kreplay.")
        return msgspec.msgpack.decode(data, type=as_type)
    except (msgspec.MsgspecError, UnicodeDecodeError, OverflowError):
        raise NotReplayable(f"{store.uri(key)} is damaged", "Restore it, or remove it.") from None
