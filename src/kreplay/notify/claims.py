"""Decides which process sends a notice, when many sidecars and workers have the same one to send.

A claim is an object that only one writer can create. It gives its holder some minutes to send the notice and to mark it
as sent. The others wait, and if the claim runs out first, one of them gets the next claim. So a notice is not lost with
the pod that claimed it, while another process has it too.

Each object names a fixture, by which `kreplay delete` and `prune` find it. An incident that comes back after it was
removed is therefore announced again.
"""

import time
from enum import Enum, auto

import msgspec

from kreplay.model import limits
from kreplay.model.errors import NotReplayable
from kreplay.notify.notices import Notice
from kreplay.storage.store.objects import Store
from kreplay.storage.store.retention import NOTICES_FOLDER


class Turn(Enum):
    OURS = auto()
    ANOTHERS = auto()
    SENT = auto()
    NONE_LEFT = auto()


class Claim(msgspec.Struct, frozen=True):
    fixture: str
    holder: str
    until: float
    format: int = 1


class Claims:
    """The claims on one notice to one webhook. Every method raises Unreachable if the store is."""

    def __init__(self, store: Store, notice: Notice, webhook_name: str, holder: str) -> None:
        self._store, self._fixture, self._holder = store, notice.fixture, holder
        self._prefix = f"{NOTICES_FOLDER}{notice.id}.{webhook_name}"

    def take_turn(self) -> Turn:
        if self._store.size(f"{self._prefix}.sent.json") is not None:
            return Turn.SENT
        for number in range(1, limits.WEBHOOK_CLAIMS + 1):
            key = f"{self._prefix}.claim-{number}.json"
            try:
                # Reading first spares the store a write, and catches most repeats where conditional writes are ignored.
                stored = self._store.get(key) or self._store.put_once(key, self._own(limits.WEBHOOK_CLAIM_SECONDS))
                claim = msgspec.json.decode(stored, type=Claim)
            except (msgspec.MsgspecError, NotReplayable):  # damaged, or encrypted with a key that we lack
                continue
            if claim.until > time.time():
                return Turn.OURS if claim.holder == self._holder else Turn.ANOTHERS
        return Turn.NONE_LEFT

    def mark_sent(self) -> None:
        self._store.put(f"{self._prefix}.sent.json", self._own(0))

    def _own(self, seconds: float) -> bytes:
        return msgspec.json.encode(Claim(self._fixture, self._holder, time.time() + seconds))
