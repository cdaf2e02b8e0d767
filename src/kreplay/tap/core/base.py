"""What seams and the in-service API see of the tap. The recorder and the player both offer it."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import ref

from .build import OwnCode
from .failures import Failures
from .masking import Masker
from .sites import Sites
from .state import scopes
from .values.encoding import Encoder

ACTIVE = "_kreplay_active_tap"  # the attribute of `sys` by which any installed kreplay finds the running tap
_TASK_GRACE_TICKS = 10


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
        lasting: bool = False,  # the service keeps the answer for life, so it is kept as long as the prologue
        sent: bytes | None = None,
    ) -> None:
        self.seam, self.operation, self.arguments = seam, operation, arguments
        self.effect, self.lasting, self.sent = effect, lasting, sent


class Tap:
    replaying = False

    def __init__(self, code: OwnCode, unmasked: list[str], dead_letter: list[str]) -> None:
        self.code = code
        self.masker = Masker(unmasked)
        self.sites = Sites(code)
        self.failures = Failures(code, self.masker)
        self.encoder = Encoder(code)
        self.dead_letter = dead_letter
        self.state_hooks: scopes.StateHooks = {}
        self.kept = self.state_hooks  # the name that `kreplay.state` uses, in every release
        self.invariants: dict[str, Callable[[], object]] = {}
        self.tasks: dict[int, ref[Any]] = {}  # the unfinished asyncio tasks, in the order they were made
        self._broken: set[str] = set()
        self._dead_topics: dict[str, bool] = {}
        self._failed_tasks: list[list[Any]] = []
        setattr(sys, ACTIVE, self)

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1) -> Callable[..., Any]:
        """A function that reads the clock or draws at random for the frame `depth` above it.

        Its first argument is unused, to suit `patching.replace_builtin`.
        """
        raise NotImplementedError

    def call(self, request: Request, perform: Callable[[], Any]) -> Any:
        """Perform and record a call; in replay, return or raise what it did then, without performing it."""
        raise NotImplementedError

    async def call_async(self, request: Request, perform: Callable[[], Awaitable[Any]]) -> Any:
        raise NotImplementedError

    def fail(
        self, kind: str, error: BaseException | None = None, subject: str = "", message: str = "", at: Any = None
    ) -> None:
        """Report a failure of the current step, or of the one that `mark` gave. Never raises."""
        raise NotImplementedError

    def mark(self) -> Any:
        raise NotImplementedError

    def omit(self, kind: str, subject: str, reason: str) -> None:
        raise NotImplementedError

    def enable_thread_tagging(self) -> None:
        """The service has started a thread."""

    def effect(self, name: str, arguments: object, perform: Callable[[], Any], asynchronous: bool) -> Any:
        request = Request("effect", name, arguments)
        return self.call_async(request, perform) if asynchronous else self.call(request, perform)

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        self.invariants[name] = check

    def check_invariants(self) -> None:
        """An invariant fails at the step that breaks it, and not again until it has held."""
        for name, check in tuple(self.invariants.items()):
            error = None
            try:
                answer = check()
                holds = answer is None or bool(answer)
            except Exception as raised:
                holds, error = False, raised
            if holds:
                self._broken.discard(name)
            elif name not in self._broken:
                self._broken.add(name)
                self.fail("invariant", error, name, f"the invariant {name} does not hold")

    def check_dead_letter(self, topic: str) -> None:
        dead = self._dead_topics.get(topic)
        if dead is None:
            from fnmatch import fnmatchcase

            dead = any(fnmatchcase(topic, glob) for glob in self.dead_letter)
            if len(self._dead_topics) < 10_000:
                self._dead_topics[topic] = dead
        if dead:
            self.fail("dead_letter", sys.exc_info()[1], str.__str__(topic), f"a message was sent to {topic}")

    def find_scopes(self) -> list[scopes.Scope]:
        tasks = [task for reference in tuple(self.tasks.values()) if (task := reference()) is not None]
        return scopes.find(self.code, self.state_hooks, tasks)

    def suspect(self, task: Any) -> None:
        """A task has raised. That is a crash unless someone comes for the exception soon."""
        if len(self._failed_tasks) < 1_000:
            self._failed_tasks.append([ref(task), id(task), self.mark(), _TASK_GRACE_TICKS])

    def mark_of(self, task: Any) -> Any:
        return next((at for _, identity, at, _ in self._failed_tasks[::-1] if identity == id(task)), None)

    def report_failed_tasks(self, now: bool = False) -> None:
        for entry in tuple(self._failed_tasks):
            entry[3] -= 1
            if now or entry[3] <= 0:
                self._failed_tasks.remove(entry)
                task = entry[0]()
                if task is not None and task._log_traceback:
                    self.fail("crash", task._exception, at=entry[2])
