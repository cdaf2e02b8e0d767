"""Turns failures into notes for the sidecar: one per step, and for a storm one a second with a count."""

from __future__ import annotations

from ..core import ring, wire
from ..core.failures import KINDS, SURVIVABLE, Failures, signature
from ..core.real import monotonic, time

_QUIET_SECONDS = 1.0
_SIGNATURES = 256
NO_CLIENT = -1


class FailureReporter:
    def __init__(self, own: ring.Ring, failures: Failures) -> None:
        self._ring, self._failures = own, failures
        # A survivable failure waits for the end of its step, since a worse one may follow from it.
        self.pending: tuple[wire.Record, tuple[int, int], float] | None = None
        self._recent: dict[tuple[object, ...], float] = {}
        self._repeats: dict[tuple[object, ...], tuple[wire.Record, int]] = {}
        self._crashes: list[tuple[int, int]] = []

    def add(
        self, kind: str, error: BaseException | None, subject: str, message: str, at: tuple[int, int]
    ) -> wire.Record | None:
        """Take a failure, and return the brief record that marks its step as unhealthy."""
        identity = id(error), id(error and error.__traceback__)
        if error is not None and identity in self._crashes:  # met again by another hook, or logged by asyncio
            return None
        brief = self._failures.describe(kind, error, subject, message, brief=True)
        if kind == "crash":
            self._crashes = [*self._crashes[-16:], identity]
        waiting = self.pending
        if waiting is None or kind == "manual" or KINDS.index(kind) < KINDS.index(waiting[0][1]):
            whole = brief if self._is_repeat(brief) else self._failures.describe(kind, error, subject, message)
            if kind in SURVIVABLE:
                self.pending = whole, at, monotonic()
            else:
                self.pending = waiting if kind == "manual" else None
                self.send(whole, at)
        if kind == "manual":
            return None
        self._ring.fields[ring.FAILED] = 1
        return brief

    def _is_repeat(self, failure: wire.Record) -> bool:
        return monotonic() - self._recent.get(signature(failure), -_QUIET_SECONDS) < _QUIET_SECONDS

    def step_over(self) -> None:
        self._send_pending()
        self._ring.fields[ring.FAILED] = 0

    def _send_pending(self) -> None:
        waiting, self.pending = self.pending, None
        if waiting is not None:
            self.send(waiting[0], waiting[1])

    def send(self, failure: wire.Record, at: tuple[int, int], client: int = NO_CLIENT) -> None:
        key = signature(failure)
        if self._is_repeat(failure) or not failure[-1]:
            if key in self._repeats or len(self._repeats) < _SIGNATURES:
                self._repeats[key] = failure, self._repeats.get(key, (failure, 0))[1] + 1
            return
        if len(self._recent) >= _SIGNATURES:
            self._recent.clear()
        self._recent[key] = monotonic()
        steps = self._ring.steps
        self._ring.notes.put((wire.FAILURE_NOTE, at[0], steps.position, at[1], client, time(), 0, steps.lost, failure))

    def flush(self, everything: bool = False, polling: bool = False) -> None:
        """Called by the watcher, and at exit. Another thread may fail while the consumer waits in a long poll."""
        waiting = self.pending
        if waiting is not None and (everything or (polling and monotonic() - waiting[2] > _QUIET_SECONDS)):
            self._send_pending()
        for key in tuple(self._repeats):
            failure, count = self._repeats.pop(key)
            self._ring.notes.put((wire.FAILURE_NOTE, 0, 0, 0, NO_CLIENT, time(), count, 0, failure))
