"""Where a submitted replay goes: onto the trigger topic, or with no broker to a thread of this process."""

import queue
import threading
import time

from kreplay.infra import kafka
from kreplay.infra.logs import Outage, log
from kreplay.model.errors import KreplayError, Unreachable
from kreplay.model.lifecycle import UNDER_WAY, Replay
from kreplay.model.triggers import TRIGGERS_TOPIC
from kreplay.server.jobs.replays import Replays, trigger_for
from kreplay.server.jobs.runner import Runner, as_problem

_RETRY_SECONDS = 1.0


class ToTopic:
    def __init__(self, settings: kafka.Settings) -> None:
        self.sender = kafka.Sender(settings)

    def __call__(self, replay: Replay) -> None:
        self.sender.send(TRIGGERS_TOPIC, replay.charter.fixture, trigger_for(replay))


class ToThread:
    """One at a time, in the order of submission."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._waiting: queue.SimpleQueue[Replay] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def __call__(self, replay: Replay) -> None:
        self._waiting.put(replay)

    def resume(self) -> None:
        threading.Thread(target=self._resume, daemon=True).start()

    def _resume(self) -> None:
        """What was under way when the last process ended, as far as it is for the builds that are here."""
        ours = set(self._runner.shelf.names())
        try:
            for _, replay in Replays(self._runner.ledger, self._runner.shelf).each():
                if replay.state in UNDER_WAY and {it.name for it in replay.charter.configuration.builds} <= ours:
                    self(replay)
        except KreplayError as error:
            log.warning("could not look for unfinished replays; submit them again", cause=error.message)

    def _work(self) -> None:
        outage = Outage("the store")
        while replay := self._waiting.get():
            try:
                log.info("a replay has ended", replay_id=replay.id, state=self._runner.run(replay).state)
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
                time.sleep(_RETRY_SECONDS)
                self(replay)
            except Exception as error:  # or all the replays behind it would wait for ever
                log.error("a replay cannot be run", replay_id=replay.id, cause=as_problem(error).message)
