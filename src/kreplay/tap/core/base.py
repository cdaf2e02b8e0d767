"""The part of the recorder and the player that is the same in both: invariants, dead letters and failed tasks."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .build import OwnCode
from .failures import Failures
from .masking import Masker
from .records import Mark as Mark
from .sites import Sites
from .state import scopes
from .tasks import Tasks
from .values.encoding import Encoder

if TYPE_CHECKING:
    from asyncio import Task

ACTIVE = "_kreplay_active_tap"  # the attribute of `sys` by which any installed kreplay finds the running tap
_TOPICS_REMEMBERED = 10_000

Session = TypeVar("Session")


class Request:
    """A call to something outside the service. `arguments` identify it; an `effect` also counts as an output."""

    __slots__ = ("arguments", "effect", "lasting", "operation", "seam", "sent")

    def __init__(
        self,
        seam: str,
        operation: str,
        arguments: object,
        *,
        effect: bool = False,
        lasting: bool = False,  # the service may use the answer for ever, so it goes into the prologue
        sent: bytes | None = None,
    ) -> None:
        self.seam, self.operation, self.arguments = seam, operation, arguments
        self.effect, self.lasting, self.sent = effect, lasting, sent


class BaseTap:
    """See `interfaces.tap.Tap` for the methods that seams call.

    `kreplay.api` of any release calls `kept`, `add_invariant`, `effect` and `fail`, so those must not change.
    """

    replaying = False
    effect: Callable[..., Any]  # set by the seam `calls.functions`

    def __init__(self, code: OwnCode, unmasked: list[str], dead_letter: list[str]) -> None:
        self.code = code
        self.masker = Masker(unmasked)
        self.sites = Sites(code)
        self.failures = Failures(code, self.masker)
        self.encoder = Encoder(code)
        self.tasks = Tasks()
        self.dead_letter = dead_letter
        self.state_hooks: scopes.StateHooks = {}
        self.kept = self.state_hooks
        self.invariants: dict[str, Callable[[], object]] = {}
        self._broken_invariants: set[str] = set()
        self._is_dead_letter: dict[str, bool] = {}
        self._sessions: dict[object, Any] = {}
        setattr(sys, ACTIVE, self)

    def session(self, cls: Callable[[Any], Session]) -> Session:
        session: Session = self._sessions.get(cls) or self._sessions.setdefault(cls, cls(self))
        return session

    def mark(self) -> Mark:
        raise NotImplementedError

    def fail(
        self,
        kind: str,
        error: BaseException | None = None,
        subject: str = "",
        message: str = "",
        at: Mark | None = None,
    ) -> None:
        raise NotImplementedError

    def enable_thread_tagging(self) -> None:
        """Only the recorder has records to tag."""

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        self.invariants[name] = check

    def check_invariants(self) -> None:
        """Report an invariant at the step that breaks it, and not again until it has been true in between."""
        for name, check in tuple(self.invariants.items()):
            error = None
            try:
                answer = check()
                holds = answer is None or bool(answer)
            except Exception as raised:
                holds, error = False, raised
            if holds:
                self._broken_invariants.discard(name)
            elif name not in self._broken_invariants:
                self._broken_invariants.add(name)
                self.fail("invariant", error, name, f"the invariant {name} does not hold")

    def check_dead_letter(self, topic: str) -> None:
        dead = self._is_dead_letter.get(topic)
        if dead is None:
            from fnmatch import fnmatchcase

            dead = any(fnmatchcase(topic, glob) for glob in self.dead_letter)
            if len(self._is_dead_letter) < _TOPICS_REMEMBERED:
                self._is_dead_letter[topic] = dead
        if dead:
            self.fail("dead_letter", sys.exc_info()[1], str.__str__(topic), f"a message was sent to {topic}")

    def find_scopes(self) -> list[scopes.Scope]:
        return scopes.find(self.code, self.state_hooks, self.tasks.running())

    def task_failed(self, task: Task[object]) -> None:
        self.tasks.failed(task, self.mark())

    def polling_task_died(self, task: Task[object], at: Mark) -> None:
        self.tasks.crashed.add(task)
        self.fail("crash", task._exception, at=at)

    def report_failed_tasks(self, now: bool = False) -> None:
        for error, at in self.tasks.take_crashes(now):
            self.fail("crash", error, at=at)
