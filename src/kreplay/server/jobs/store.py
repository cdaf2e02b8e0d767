"""What the store holds about replays. docs/replays.md lists the objects.

A replay's state is the last of its numbered events. An event is written only if its number is free, so of two
writers who saw the same state one wins, and the other looks again. Every object names its fixture.
"""

import json
import re
import secrets
import time
from typing import Any, TypeVar

import msgspec

from kreplay.model.drift import Review
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.lifecycle import Event, JobSpec, Move, Replay, identify
from kreplay.model.payloads import printable
from kreplay.model.scorecards import Scorecard
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store

RESULT_FORMAT = 1
Answer = dict[str, Any]
Stored = TypeVar("Stored")
_ID = re.compile(r"[0-9a-f]{4,20}")
_LIST_HINT = "`kreplay replays list` shows the replays."


class KeyClaim(msgspec.Struct, frozen=True):
    fixture: str
    replay_id: str
    request: str  # its hash
    format: int = 1


def now() -> str:
    return iso_time(time.time())


def result_key(replay_id: str) -> str:
    return f"results/{replay_id}.json"


def timed_name() -> str:
    """For objects that are listed in the order of their making."""
    return f"{time.time_ns():020}-{secrets.token_hex(4)}.json"


class JobStore:
    def __init__(self, store: Store) -> None:
        self.store = store

    def read(self, key: str, shape: type[Stored]) -> Stored | None:
        data = self.store.get(key)
        try:
            fields = None if data is None else json.loads(data)
            if fields is not None and fields["format"] != 1:
                raise NotReplayable(f"{self.store.uri(key)} has a newer format", "Upgrade kreplay.")
            return None if fields is None else msgspec.convert(fields, shape)
        except (ValueError, TypeError, KeyError):
            raise NotReplayable(f"{self.store.uri(key)} is damaged", "Restore it, or remove it.") from None

    def read_all(self, folder: str, shape: type[Stored]) -> list[Stored]:
        return [found for key in self.store.keys(folder) if (found := self.read(key, shape)) is not None]

    def _write_once(self, key: str, value: object) -> bool:
        data = msgspec.json.encode(value)
        return self.store.put_once(key, data) == data

    def claim(self, service: str, key: str, claim: KeyClaim, reserve: bool) -> KeyClaim:
        """The claim that holds an idempotency key: this one, unless another came first."""
        place = f"replays/keys/{identify(service, key)}.json"
        if reserve:
            self._write_once(place, claim)
        return self.read(place, KeyClaim) or claim

    def create(self, charter: JobSpec) -> Replay:
        """The replay of this id, which is an earlier one if there was one."""
        self._write_once(f"replays/{charter.replay_id}/replay.json", charter)
        replay = self.load(charter.replay_id)
        self.index(replay.charter)
        return replay

    def index(self, charter: JobSpec) -> None:
        name = f"{re.sub('[^0-9]', '', charter.created)}-{charter.replay_id}"
        self._write_once(f"replays/index/{charter.fixture}/{name}.json", {"format": 1, "fixture": charter.fixture})

    def places(self, fixture: str = "") -> list[str]:
        """TIME-ID for each replay, or for each of one fixture, the latest first."""
        keys = self.store.keys(f"replays/index/{fixture}".rstrip("/") + "/")
        return sorted((key.rpartition("/")[2].removesuffix(".json") for key in keys), reverse=True)

    def find(self, replay_id: str) -> Replay | None:
        charter = self.read(f"replays/{replay_id}/replay.json", JobSpec)
        return None if charter is None else self.refreshed(Replay(charter))

    def load(self, reference: str) -> Replay:
        """By its id, or by a unique prefix of that."""
        prefix = reference.strip().lower()
        if not _ID.fullmatch(prefix):
            raise NotFound("that is not a replay's id", _LIST_HINT)
        ids = [prefix] if len(prefix) == 20 else [it[-20:] for it in self.places() if it[-20:].startswith(prefix)]
        if len(ids) > 1:
            raise UsageError(f"several replays start with {prefix}", "Give more of the id.")
        if not ids or (replay := self.find(ids[0])) is None:
            raise NotFound(f"there is no replay {prefix}", _LIST_HINT)
        return replay

    def refreshed(self, replay: Replay) -> Replay:
        while event := self.read(_event_key(replay), Event):
            replay = Replay(replay.charter, (*replay.events, event))
        return replay

    def advance(self, replay: Replay, move: Move, actor: str, error: dict[str, str] | None = None) -> Replay | None:
        """None when someone else has moved it since it was read. Raises Conflict for a move that it cannot make."""
        error = error and {name: printable(text) for name, text in error.items()}
        event = Event(replay.charter.fixture, move, replay.after(move), now(), actor, error)
        return Replay(replay.charter, (*replay.events, event)) if self._write_once(_event_key(replay), event) else None

    def result(self, replay_id: str) -> Answer | None:
        return self.read(result_key(replay_id), Answer)

    def keep_result(self, replay_id: str, fields: Answer) -> Answer:
        """The first result stays, and is the one returned."""
        result = {"format": RESULT_FORMAT, "replay_id": replay_id, **fields, "time": now()}
        return dict(json.loads(self.store.put_once(result_key(replay_id), json.dumps(result).encode())))

    def conclude(self, replay: Replay, report: Answer, actor: str) -> Answer:
        """A completion and a cancellation race for the result. The state then follows whichever is stored."""
        described = replay.as_json()
        asked = ("fixture", "build", "idempotency_key", "reason", "baseline_build", "service", "actor", "metadata")
        fields = {name: described[name] for name in (*asked, "configuration_hash")}
        return self.settle(replay, self.keep_result(replay.id, report | fields), actor)

    def settle(self, replay: Replay, result: Answer, actor: str) -> Answer:
        """Bring the state and the scorecards up to a stored result. Safe to repeat."""
        if card := result.get("scorecard"):
            self._write_once(f"replays/scorecards/{replay.charter.fixture}/{replay.id}.json", card)
        move: Move = "cancel" if result["verdict"] == "cancelled" else "complete"
        while (replay := self.refreshed(replay)).can(move):
            self.advance(replay, move, actor)
        return result

    def keep_evidence(self, replay: Replay, evidence: Answer) -> None:
        fields = {"format": 1, "fixture": replay.charter.fixture, **evidence}
        self.store.put(f"replays/{replay.id}/evidence.json", json.dumps(fields).encode())

    def evidence(self, replay_id: str) -> Answer | None:
        return self.read(f"replays/{replay_id}/evidence.json", Answer)

    def scorecards(self, fixture: str) -> list[Scorecard]:
        """The latest first."""
        cards = self.read_all(f"replays/scorecards/{fixture}/", Scorecard)
        return sorted(cards, key=lambda card: card.time, reverse=True)

    def add_review(self, replay_id: str, review: Review) -> None:
        self._write_once(f"replays/{replay_id}/reviews/{timed_name()}", review)

    def reviews(self, replay_id: str) -> list[Review]:
        return self.read_all(f"replays/{replay_id}/reviews/", Review)


def _event_key(replay: Replay) -> str:
    return f"replays/{replay.id}/events/{len(replay.events) + 1:04}.json"
