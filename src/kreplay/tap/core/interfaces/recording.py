"""What a seam may use while recording."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from ..base import Request
from ..consumers import ConsumerState
from ..guard import Guard
from ..settings import Settings
from ..wire import Record
from .tap import Tap


class Sink(Protocol):
    """Where records go. Any thread may write. A write never blocks: with no room, the record is counted as lost."""

    write: Callable[[bytes], None]  # takes an encoded record; look it up for each record, since it changes
    context_id: Callable[[], int]  # who is running: a thread, unless an asyncio client's seam tells tasks apart
    prologue: list[bytes]  # the records of start-up, until the first poll
    polled: bool  # the first poll has begun, so records now belong to steps
    stopped: bool  # this process records nothing more

    @property
    def inside_call(self) -> bool:
        """Whether this thread or task is between `enter_call` and the function that it returned."""

    def put(self, record: Record) -> None:
        """Add a record to the current step."""

    def drop(self) -> None:
        """Count a record that could not be made as lost. The gap keeps replay from trusting its step."""

    def write_prologue(self, record: Record) -> None:
        """Add a record to the prologue, which every fixture of this run will hold."""

    def enable_unit_tagging(self) -> None:
        """Called when the service submits a unit of work. From then on records say which unit made them."""

    def enter_call(self) -> Callable[[], None]:
        """Record nothing in this thread or task, until it calls the function that this returns.

        For code that a replay does not run, such as the inside of a recorded call.
        """


class Schedule(Protocol):
    """When the recorder next has work between two steps. Polls use the fields directly, for speed."""

    messages: int  # a poll adds the number of messages that it returns
    empty_polls: int
    due: int  # a poll begins with `Recording.between_steps` once `messages` has reached this

    def wake(self) -> None:
        """Have `between_steps` called at the next poll."""

    def snapshot_at(self, messages: int) -> None:
        """Ask for the next snapshot at this count of messages; 0 is the next poll."""

    def postpone(self) -> None:
        """Put the next snapshot off by a whole window."""


class UnfinishedCall(Protocol):
    def settle(self) -> None:
        """Write the call with as much of its answer as the service has read. Called in the thread that made it."""


class Recording(Tap, Protocol):
    """Any thread may call these methods, and none blocks unless it says so.

    They may raise if the tap has a fault, so a seam calls them inside its guard.
    """

    settings: Settings
    consumers: list[ConsumerState]  # replaced, never changed, so it is safe to loop over
    lineage: list[tuple[str, int]]  # how this process descends from the recorded command
    # Calls whose answer the service is still reading → the thread that made them. Each takes itself out.
    unfinished: dict[UnfinishedCall, int]
    # The ids of the start-up's other threads and tasks that have finished no call since; see `core.first_calls`.
    background: set[int]
    # Called with the name of each value that a snapshot could not store, and the reason. It must not raise.
    on_unsaved_state: Callable[[str, str], object]
    # A seam calls this with its library, what it cannot record, and what the user can do about that. It never raises.
    on_unrecorded: Callable[[str, str, str], object]

    @property
    def sink(self) -> Sink: ...

    @property
    def schedule(self) -> Schedule: ...

    @property
    def has_ring(self) -> bool:
        """Whether this process has made a consumer, and so has a ring for the sidecar to read."""

    def guard(self, seam: str) -> Guard:
        """The guard of the seam with this name, which warnings and metrics show. Never raises."""

    def add_consumer(self, client: int, max_poll_seconds: float, seam_guard: Guard) -> ConsumerState:
        """Called when the service has made a consumer. The first call creates the ring and the monitor thread."""

    def snapshot_is_next(self) -> bool:
        """Whether `between_steps` would take a snapshot now."""

    def between_steps(self, client: int, may_snapshot: bool = True) -> None:
        """Called at the start of a poll, when `schedule.due` asks for it.

        It runs the service's invariants, and may pause for a snapshot (`limits.SNAPSHOT_PAUSE_SECONDS`) or a fork.
        """

    def note_call(
        self, request: Request, answer: object = None, error: BaseException | None = None, received: bytes | None = None
    ) -> None:
        """Record a call that has ended."""

    def note_written(self, path: str) -> None:
        """Called when the service opens a file for writing. Such a file says nothing about which build this is."""

    def end(self) -> None:
        """Called just before the process ends without running its exit handlers."""
