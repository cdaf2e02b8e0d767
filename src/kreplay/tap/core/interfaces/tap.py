"""What the recorder and the player both offer."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol

from ..base import Session
from ..build import OwnCode
from ..masking import Masker
from ..records import Mark
from ..sites import Sites
from ..state.scopes import StateHooks
from ..tasks import Tasks
from ..values.encoding import Encoder

if TYPE_CHECKING:
    from asyncio import Task


class Tap(Hashable, Protocol):
    """Any thread may call these methods. None blocks or raises, unless it says so."""

    replaying: bool
    code: OwnCode  # tells the build's own files from libraries
    masker: Masker  # every recorded text that may hold a credential goes through it
    encoder: Encoder  # turns the service's values into plain data
    sites: Sites
    tasks: Tasks
    state_hooks: StateHooks  # state that snapshots cannot find by themselves; add to it before the first poll
    # Runs a function marked `@kreplay.effect`: (name, arguments, perform, asynchronous). Its seam sets it.
    effect: Callable[..., Any]
    dead_letter: list[str]  # globs; a produce need call `check_dead_letter` only if there are any

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1, size: int = 0) -> Callable[..., Any]:
        """Make a function that reads the clock or draws at random, for the frame `depth` above it.

        Called when a seam is installed. The function takes the arguments that `real` takes, and raises what it does.
        Give `size` if it is always called with that number, and returns as many bytes. That is quicker to record.
        """

    def session(self, cls: Callable[[Any], Session]) -> Session:
        """The state that several seams share: the one instance of `cls`, made with `cls(tap)` when first asked for."""

    def mark(self) -> Mark:
        """The current step, to give to `fail` if a failure of this step comes to light later."""

    def fail(
        self,
        kind: str,
        error: BaseException | None = None,
        subject: str = "",
        message: str = "",
        at: Mark | None = None,
    ) -> None:
        """Report a failure of the current step, or of the step `at`. In replay, a crash may end the process here."""

    def task_failed(self, task: Task[object]) -> None:
        """Called in its loop when a task has raised. That is a crash, unless the service soon takes the exception."""

    def polling_task_died(self, task: Task[object], at: Mark) -> None:
        """Nothing was waiting for the task. That is a crash even if the service takes the exception later."""

    def check_dead_letter(self, topic: str) -> None:
        """Called after a produce. Reports a failure if the topic is a dead-letter topic."""

    def omit(self, kind: str, subject: str, reason: str) -> None:
        """Say that something was left out, so that verdicts name it. The texts must hold no payload."""

    def enable_thread_tagging(self) -> None:
        """Called before the service starts a thread. From then on each record says which thread made it."""
