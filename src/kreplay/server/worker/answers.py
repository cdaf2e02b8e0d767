"""From a trigger to its result in the store. Answering a trigger again finds the first result."""

import threading
from collections.abc import Iterable, Mapping

from kreplay.infra.logs import Outage
from kreplay.model.errors import KreplayError, Unreachable, UsageError
from kreplay.model.lifecycle import Replay, identify
from kreplay.model.triggers import AVRO_FIELDS, Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs.builds import OFFER_SECONDS, BuildRegistry
from kreplay.server.jobs.leases import open_leases
from kreplay.server.jobs.replays import Replays
from kreplay.server.jobs.runner import Runner, as_problem
from kreplay.server.jobs.store import Answer, JobStore
from kreplay.server.worker.messages import parse_trigger
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

__all__ = ["Answer", "Answerer"]


class Answerer:
    def __init__(
        self, store: Store, builds: Mapping[str, Build], allowed: Iterable[str] = (), journal: str | None = None
    ) -> None:
        """`journal` is the URL of a Redis for the leases."""
        self._ledger = JobStore(store)
        self._shelf = BuildRegistry(self._ledger, builds, allowed)
        self._replays = Replays(self._ledger, self._shelf)
        self._runner = Runner(self._ledger, self._shelf, open_leases(self._ledger, journal))

    def offer_builds(self, stop: threading.Event) -> None:
        """Until stopped. It lets a Studio with no builds of its own freeze this worker's."""
        outage = Outage("the store or a build")
        while not stop.is_set():
            try:
                self._shelf.publish()
                outage.over()
            except (KreplayError, OSError) as error:
                outage.note(str(error))
            stop.wait(OFFER_SECONDS)

    def answer(self, data: bytes | None, origin: str) -> Answer:
        """`origin` tells one message from another. Raises Unreachable when the store is; nothing else."""
        trigger, known = None, {}
        try:
            trigger = parse_trigger(data)
            replay = self._replay_of(trigger)
            known = {"failed_replay": replay.id, "service": replay.charter.service}
            if replay.state == "ready" or (replay.state == "failed" and not trigger.replay_id):
                replay = self._replays.submit(replay, _actor(trigger))
            replay = self._runner.run(replay)
            error = replay.events[-1].error
            if error is None:
                return self._replays.result(replay)
        except Unreachable:
            raise
        except Exception as problem:
            error = as_problem(problem).as_json()
        # Not under the replay's own id: once the cause is mended, the same trigger must be able to succeed.
        asked = {name: getattr(trigger, name, None) for name in AVRO_FIELDS}
        report = {"verdict": "error", "text": f"error: {error['message']}", "error": error}
        return self._ledger.keep_result(identify("error", origin, ascii(error["message"])), asked | known | report)

    def _replay_of(self, trigger: Trigger) -> Replay:
        if trigger.replay_id is None:
            fixture = catalog.load(self._ledger.store, trigger.fixture)
            return self._replays.create(trigger, fixture, _actor(trigger), reuse=True)[0]
        replay = self._ledger.load(trigger.replay_id)
        if not replay.charter.fixture.startswith(trigger.fixture):
            raise UsageError("the trigger's replay is of another fixture", "Leave replay_id out.")
        return replay


def _actor(trigger: Trigger) -> str:
    """Anyone who can write to the topic can give any name, so the record says where it came from."""
    return f"{trigger.actor} (by trigger)" if trigger.actor else "trigger"
