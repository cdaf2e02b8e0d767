"""What a seam may use in replay.

A method that returns `Waits` is a generator that does nothing until it is driven: with `waiting.run` in a thread,
which blocks, or with `waiting.run_async` in a task. Nothing else blocks. Where a method "ends the replay", the process
exits at once and no exception is raised, because the build could catch one and seem to pass.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence, Sized
from typing import Any, NoReturn, Protocol

from .. import wire
from ..base import Request
from ..recorded import Call, Callback, CallKey, Delivery, Opener, Record
from ..supplied import SuppliedAnswer
from ..units import Unit
from ..waiting import Waits, Wakeup
from .tap import Tap


class Scheduler(Protocol):
    """Hands out the recorded steps in order, one at a time, and lets time pass. Any thread or task may call it."""

    loop_skew: float  # seconds that event loops' clocks are put forward by; add to it to skip a wait for a timer

    @property
    def started(self) -> bool:
        """Whether the build has reached its first poll."""

    @property
    def finished(self) -> bool:
        """Whether all recorded steps are over. A few empty polls follow, so that timers fire."""

    def next(self, client: int, in_task: bool = False, subscribed: bool = False) -> Waits[Opener | None]:
        """Called for each poll. Ends the caller's step, waits for its turn, and begins its next step.

        Gives the record that opens the step, or None if the recording has nothing for this consumer now. `in_task`
        says that the caller's event loop runs other tasks meanwhile. A consumer that is `subscribed` hangs if it
        stops polling. Raises what the service's delivery callbacks raise at the end of a step. May end the replay.
        """

    def next_at_once(self, client: int, subscribed: bool) -> Opener | None:
        """As `next`, for the usual poll, which has nothing to wait for. Any other gets None, and must call `next`."""

    def awaited(self, client: int) -> tuple[int, bool]:
        """Called when `client` is about to poll: which consumer has the next step, and if the snapshot comes first."""

    def leave(self, client: int) -> None:
        """Called when a consumer is closed, so that no other consumer waits for it."""

    def sleep(self, seconds: float, interruptions: list[Wakeup] | None = None, blocking: bool = False) -> Waits[None]:
        """Sleep on the replay's clock. Ends the replay as a hang if a poller sleeps past the hang limit.

        A caller that `owns_the_clock` advances it and returns. Any other waits until the clock passes its deadline.
        A `blocking` sleep stops its whole thread, so it also advances the clock if another task of that thread polls.
        Its `Wakeup` is added to `interruptions`; notifying that ends the sleep early.
        """

    def owns_the_clock(self) -> bool:
        """Whether the calling thread or task is one that polls, or the only one there is during start-up."""

    def is_stalled(self, since: float, seconds: float = ...) -> bool:
        """Whether nothing has polled or run for `seconds`, counted from `since` on the real monotonic clock.

        The poller is then taken to be waiting for the caller.
        """

    def wakeup(self) -> Wakeup:
        """A new `Wakeup` that is notified when a step begins or ends, or at `notify`."""

    def notify(self) -> None:
        """Called when there is something new for those who wait on a `wakeup`, such as a delivery report."""


class Deliveries(Protocol):
    """Gives each output its delivery report, at the recorded place and with the recorded result.

    `serve` and `hasten` run the `report` functions in the calling thread, and raise what those raise.
    """

    def expect(self, producer: object, ticket: int, report: Callable[[Delivery | None], None]) -> int:
        """Called after a produce, with the recorded output's ticket or 0. Returns the ticket to use from now on.

        `report` is called once, later. It gets None if the recording has no report for this output.
        """

    def count(self, producer: object) -> int:
        """How many reports this producer still waits for."""

    def serve(self, producer: object, blocking: bool, everything: bool = False) -> int:
        """Called for a producer's poll or flush. Gives the reports that are due, and returns how many.

        With `blocking`, all reports of this step are due. With `everything`, those of later steps are too.
        """

    def hasten(self, ticket: int) -> None:
        """Give one report now, because the build waits for it. Does nothing if it has been given."""


class Reads(Protocol):
    """The replay's clock. Looking at it uses up no recorded read; the build's own reads go through `Tap.reader`."""

    now_ns: int  # the wall clock
    process_ids: set[int]  # what `getpid` has told the build

    @property
    def uptime(self) -> float:
        """The monotonic clock, in seconds."""


class Calls(Protocol):
    """The recorded calls, for a seam that borrows an answer when `Replaying.look_up` finds none.

    Nothing here locks, so a seam whose library is used from several threads holds a lock of its own.
    """

    lasting: list[Call]  # the prologue's calls whose answers hold for the whole run
    # What is known of the outside, oldest first. A seam appends each call that it answers.
    history: list[Call]
    unused: list[Call]  # this step's calls that the build has not made yet
    recorded: tuple[Call, ...]  # all the calls of this step, in their recorded order
    supplied: Sequence[SuppliedAnswer]  # by the user, for calls that the recording lacks
    in_variant: bool  # the steps were edited, so the build may ask what the recorded run never did

    def claim(self, fits: Callable[[Call], bool]) -> Call | None:
        """Use up the first of this step's unused calls that fits."""

    def earlier(self, key: CallKey) -> Call | None:
        """The latest answer to this request in any step so far. Looking at it does not use it up."""

    def awaits(self, seam: str, operation: str) -> bool:
        """Whether this step has an unused call of this operation."""

    def ahead_of(self, wanted: Call) -> list[Call]:
        """The seam's unused calls that ended before this request was answered."""

    def next_write(self, seam: str) -> Call | None:
        """The seam's first unused call of this step that is an effect."""

    def served_in_step(self) -> list[Call]:
        """What was appended to `history` in this step, latest first."""


class Background(Protocol):
    """Holds the calls of threads and tasks that do not poll until the step that has their answer."""

    @property
    def waiters(self) -> Sized:
        """Those that are being held."""

    def may_wait(self) -> bool:
        """Whether the caller is such a thread or task. Only then may it call the next two methods."""

    def await_answer(self, key: CallKey, subject: str = "") -> Waits[None]:
        """Called by a thread before a call. Returns at once unless the answer is in a later step, and not in this one.

        `subject` names a read in reports. With it, a read of the start-up that was answered before the window waits
        for the next such answer, even if none comes; see `core.first_calls`.
        """

    async def await_answer_in_task(self, key: CallKey, subject: str = "") -> None:
        """The same, for a task."""

    def add_listener(self, unit: int) -> None:
        """Called when a rebalance listener begins that the recorded polls overtook. It runs as this unit of work."""

    def await_output(self, topic: str) -> Waits[None]:
        """Called before an output that is awaited. Holds such a listener until its output's place."""

    def serve(self) -> Waits[None]:
        """Called where the caller would have waited for the outside. Lets those go on whose record comes next."""


class TaskUnits(Protocol):
    """Keeps the tasks that are units of work in their recorded order. Other callers are not held up."""

    async def await_turn(self) -> None:
        """Called before a call. Lets those tasks go first whose records come before the caller's next one."""

    async def sleep(self, sleeping: Awaitable[None]) -> None:
        """Await a sleep on the replay's clock, and then the caller's turn."""


class Units(Protocol):
    """Runs a thread pool's units of work (see `core.units`) in their recorded order. Callers must hold no lock."""

    is_in_use: bool  # the recording has units

    @property
    def tasks(self) -> TaskUnits: ...

    def submit(self, site: str, place: str) -> Unit | None:
        """Called when the build submits a unit whose function has this site. None if the recording has no units."""

    def has_records(self, unit: Unit) -> bool:
        """Whether the recorded run did something in this unit that the replay has yet to do."""

    def await_turn(self, fits: Callable[[Record], bool]) -> bool:
        """Called before a call or an output. Blocks until the calling unit's first record that fits is due.

        Returns False at once if the caller is not a pool's unit.
        """

    def await_mark(self, site: str) -> None:
        """As `await_turn`, for the unit's START or END."""

    def skips_sleep(self) -> bool:
        """Whether the caller is a unit that need not sleep, since its records say when it goes on."""

    def leave(self) -> None:
        """Called when the calling unit is over."""


class Replaying(Tap, Protocol):
    """Any thread may call these methods."""

    given_environment: dict[str, str]  # variables that the user set for this replay
    process_id: int  # the real one when the build started; a checkpoint's fork does not change it
    lineage: list[tuple[str, int]]  # the forks and child programs still to follow to reach the recorded process
    scratch_files: str  # the one folder that the build may write to; each play starts with it as it was
    at_step_end: list[Callable[[], object]]  # called in the polling thread, before the invariants are checked
    callbacks: list[Callback]  # those that `callback_for` has yet to give

    @property
    def step_number(self) -> int:
        """0 in start-up, and 1 in the first step."""

    @property
    def scheduler(self) -> Scheduler: ...

    @property
    def deliveries(self) -> Deliveries: ...

    @property
    def reads(self) -> Reads: ...

    @property
    def calls(self) -> Calls: ...

    @property
    def units(self) -> Units: ...

    @property
    def background(self) -> Background: ...

    def output(self, record: wire.Record) -> int:
        """Called for each produce, with `records.output(…)`. Uses up this step's next recorded output to the topic.

        Returns its ticket, or 0. If it was refused, this raises that error and reports nothing. Callers hold a lock.
        """

    def take_refusal(self, topic: str) -> str | None:
        """Called when the seam refuses an output. Uses up the next recorded one to the topic if that was refused too.

        Returns its error, as JSON. Callers hold the lock that they hold for `output`.
        """

    def callback_for(self, client: int) -> Callback | None:
        """Use up this client's next callback that was made outside a consumer's poll. The seam makes the call."""

    def look_up(self, request: Request, earlier: bool = False) -> Call | None:
        """Report a request of the build, and use up the recorded call that made the same request.

        Failing that, `earlier` allows the latest answer to the same request in any step so far.
        """

    def key_of(self, request: Request) -> CallKey:
        """The key of a recorded call that made this request."""

    def answer(self, call: Call) -> Any:
        """Return what the call returned, or raise what it raised. May end the replay, as `value` does."""

    def value(self, text: str, what: str) -> Any:
        """Rebuild a value of the service from JSON text. If that fails, the replay ends for lack of `what`."""

    def unanswered(self, request: Request) -> NoReturn:
        """End the replay as incomplete, because this request has no answer."""

    def incomplete(self, needed: str) -> NoReturn:
        """End the replay as incomplete. `needed` ends the sentence "The build needed …"."""

    def borrowed(self, asked: Call, source: Call, reason: str) -> None:
        """Report that `asked` gets the answer of `source`, which is not this step's call with the same request."""

    def blocked(self, what: str) -> None:
        """Report that the build was kept from reaching the outside. The replay goes on."""
