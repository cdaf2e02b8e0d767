"""Whose turn it is to play a step: the scheduler's state machine. It uses no threads and no clocks.

Theory of operation
-------------------
A recording is a sequence of steps, each opened by a poll of one consumer. A replay plays them one at a time, in that
order, however the build's threads and tasks happen to be scheduled. So there is one *turn*, and at most one consumer
has it. A consumer that polls out of turn waits.

    IDLE ──GRANTED──▶ BEGINNING ──BEGAN──▶ IN_STEP ──STEP_ENDED──▶ IDLE

A consumer is GRANTED the turn when nobody has it and the next step is its own. While it is BEGINNING, the scheduler
lets the other threads come to rest and wakes the sleepers that are due; nothing can take the turn away then. It is
IN_STEP until the thread or task that polled it polls again, whichever consumer that is for.

A step may never end that way. Its handler may wait for something that only another consumer's next step brings, or
the service may have stopped polling this consumer. So a waiting consumer gives up after its `patience`:

- SKIPPED: the other consumer has not subscribed, or cannot poll while the caller waits. It goes back to IDLE.
- TIMED_OUT: it has subscribed, so it ought to come back. It is OVERTAKEN until it does. Once the recorded steps are
  over, the turn is kept for overtaken consumers, so that a replay cannot end well while a handler is stuck.

An event that a state does not list changes nothing. Beside the consumers' states, the replay as a whole moves from
STARTING to PLAYING at the first poll, and to FINISHED at the first poll after the last step.
"""

from __future__ import annotations

from typing import Final, Literal

Phase = Literal["starting", "playing", "finished"]
STARTING: Final = "starting"
PLAYING: Final = "playing"
FINISHED: Final = "finished"

State = Literal["idle", "beginning", "in step", "overtaken"]
IDLE: Final = "idle"
BEGINNING: Final = "beginning"
IN_STEP: Final = "in step"
OVERTAKEN: Final = "overtaken"

Event = Literal["polled", "granted", "began", "no step", "step ended", "closed", "skipped", "timed out"]
POLLED: Final = "polled"
GRANTED: Final = "granted"
BEGAN: Final = "began"
NO_STEP: Final = "no step"  # the poll comes back empty: the steps are over, or the caller was cancelled
STEP_ENDED: Final = "step ended"
CLOSED: Final = "closed"
SKIPPED: Final = "skipped"
TIMED_OUT: Final = "timed out"

TRANSITIONS: Final[dict[State, dict[Event, State]]] = {
    IDLE: {GRANTED: BEGINNING},
    BEGINNING: {BEGAN: IN_STEP, NO_STEP: IDLE},
    IN_STEP: {STEP_ENDED: IDLE, CLOSED: IDLE, SKIPPED: IDLE, TIMED_OUT: OVERTAKEN},
    OVERTAKEN: {POLLED: IDLE, GRANTED: BEGINNING, CLOSED: IDLE, SKIPPED: IDLE, TIMED_OUT: IDLE},
}

# Where the thread or task is that last polled the consumer whose turn it is, as seen by a caller that waits.
Poller = Literal["unknown", "blocked", "ended", "running"]
UNKNOWN: Final = "unknown"  # nobody has polled that consumer yet, and some thread or task still might
BLOCKED: Final = "blocked"  # it cannot poll while the caller waits: it is the caller, or its thread has ended
ENDED: Final = "ended"  # its task is done, though `asyncio.wait_for` makes a new one for each poll
RUNNING: Final = "running"

ABSENT_SECONDS = 0.25


class Turns:
    """The state of each consumer, by its client number. The caller does the locking."""

    def __init__(self) -> None:
        self.phase: Phase = STARTING
        self.holder: int | None = None  # the consumer that is BEGINNING or IN_STEP
        self._states: dict[int, State] = {}

    def state_of(self, client: int) -> State:
        return self._states.get(client, IDLE)

    @property
    def is_beginning(self) -> bool:
        holder = self.holder
        return holder is not None and self._states[holder] == BEGINNING

    def apply(self, client: int, event: Event) -> bool:
        """Returns whether the event changed the consumer's state."""
        after = TRANSITIONS[self._states.get(client, IDLE)].get(event)
        if after is None or (event == GRANTED and self.holder is not None):
            return False
        self._states[client] = after
        if event == GRANTED:
            self.holder = client
        elif self.holder == client and after != IN_STEP:
            self.holder = None
        return True

    def after_the_last_step(self, asking: int) -> int:
        """Whose turn it is when no step is left: an overtaken consumer's, or else that of whoever asks."""
        return min((client for client, state in self._states.items() if state == OVERTAKEN), default=asking)


def patience(poller: Poller, subscribed: bool, steps_are_over: bool) -> float:
    """For how many seconds without progress a caller waits for another consumer to poll."""
    if poller == BLOCKED:
        return 0
    if poller == RUNNING and subscribed and steps_are_over:
        return float("inf")  # its handler is stuck, and the watchdog will report a hang
    return ABSENT_SECONDS
