"""Takes a queued replay to its end, under a lease."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from secrets import token_hex

from kreplay.diff.diff import diff
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError, NotReplayable, Unreachable
from kreplay.model.lifecycle import UNDER_WAY, Move, Replay
from kreplay.model.rules import Rules
from kreplay.replay import execution
from kreplay.server.jobs import details, scoring
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.leases import LEASE_SECONDS, Leases
from kreplay.server.jobs.store import Answer, JobStore
from kreplay.storage.store import catalog

_LOOK_SECONDS = 0.3
_TAKE_OVERS = 3


class _Superseded(Exception):
    """The replay was cancelled, or another worker has taken it over."""


def as_problem(error: Exception) -> KreplayError:
    """Only the type of an unforeseen error is passed on: its message could hold a payload."""
    unforeseen = KreplayError(f"the worker failed with {type(error).__name__}", "Run `kreplay replay` on it.")
    return error if isinstance(error, KreplayError) else unforeseen


@dataclass
class Runner:
    ledger: JobStore
    shelf: BuildRegistry
    leases: Leases
    lease_seconds: float = LEASE_SECONDS
    name: str = field(default_factory=lambda: f"{socket.gethostname()}-{token_hex(3)}")

    def run(self, replay: Replay) -> Replay:
        """Returns once it is no longer under way, here or elsewhere. Raises Unreachable when the store is."""
        while (replay := self.ledger.refreshed(replay)).state in UNDER_WAY:
            if result := self.ledger.result(replay.id):  # its writer died before the last event
                self.ledger.settle(replay, result, self.name)
                if (replay := self.ledger.refreshed(replay)).state not in UNDER_WAY:
                    break
            if not self.leases.hold(replay, self.name, self.lease_seconds):
                time.sleep(_LOOK_SECONDS)
                continue
            with self._renewing(replay), contextlib.suppress(_Superseded):
                _Attempt(self, replay).make()
        return replay

    @contextlib.contextmanager
    def _renewing(self, replay: Replay) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(self.lease_seconds / 4):
                with contextlib.suppress(Unreachable):
                    self.leases.hold(replay, self.name, self.lease_seconds)

        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            if self.ledger.find(replay.id):  # or it was deleted with its fixture, and nothing may be left of it
                self.leases.hold(replay, self.name, 0)


class _Attempt:
    def __init__(self, runner: Runner, replay: Replay) -> None:
        self._runner, self._ledger, self._replay = runner, runner.ledger, replay
        self._evidence: Answer = {}
        self._looked_at = 0.0

    def make(self) -> None:
        try:
            if [event.move for event in self._replay.events[-2 * _TAKE_OVERS :]].count("take_over") >= _TAKE_OVERS:
                raise KreplayError("one worker after another has died on this replay", "Check their memory limits.")
            self._move("start" if self._replay.state == "queued" else "take_over")
            report = self._execute()
        except (Unreachable, _Superseded):
            raise
        except Exception as error:
            log.warning("a replay failed", replay_id=self._replay.id, cause=as_problem(error).code)
            self._move("fail", as_problem(error).as_json())
        else:
            self._require_ours()
            self._ledger.conclude(self._replay, report, self._runner.name)

    def _execute(self) -> Answer:
        charter, shelf = self._replay.charter, self._runner.shelf
        frozen = charter.configuration
        if frozen.hash != charter.configuration_hash:
            raise NotReplayable("the replay's configuration does not match its hash", "Create a new replay.")
        fixture = catalog.load(self._ledger.store, frozen.fixture)
        build, *old = (shelf.thaw(it, frozen.evaluator) for it in frozen.builds)
        # Also ahead of a diff: every scorecard then comes from the same kind of play, and is there to keep.
        played = execution.replay(fixture, build, Rules(frozen.rules))
        self._evidence = played.as_json() | {"details": details.of_execution(played)}
        self._evidence |= scoring.score(self._ledger, charter, fixture, build, played.judgement.trace)
        self._require_ours()
        self._ledger.keep_evidence(self._replay, self._evidence)
        self._move("compare")
        report = self._evidence
        if old:
            compared = diff(fixture, old[0], build, Rules(frozen.rules), progress=self._progress)
            report = compared.as_json() | {name: report[name] for name in ("scorecard", "drift")}
            report["details"] = details.of_diff(compared)
        for it in frozen.builds:  # a folder can be edited while it runs
            shelf.check(it, frozen.evaluator)
        return report

    def _progress(self, done: int, total: int) -> None:
        if time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._require_ours()
            self._ledger.keep_evidence(self._replay, self._evidence | {"progress": {"done": done, "total": total}})
            self._looked_at = time.monotonic()

    def _require_ours(self) -> None:
        if self._ledger.refreshed(self._replay) != self._replay:
            raise _Superseded

    def _move(self, move: Move, error: dict[str, str] | None = None) -> None:
        moved = self._ledger.advance(self._replay, move, self._runner.name, error)
        if moved is None:
            raise _Superseded
        self._replay = moved
