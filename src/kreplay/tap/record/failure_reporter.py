"""Tells the sidecar about failures: at most one a step, and for a failure that repeats, one a second with a count."""

from __future__ import annotations

from typing import NamedTuple

from ..core import records, ring
from ..core.failures import KINDS, SURVIVABLE, Failures, Signature, signature
from ..core.real import monotonic, time
from ..core.records import Failure, Mark

NO_CLIENT = -1
_QUIET_SECONDS = 1.0
_SIGNATURES_MOST = 256
_CRASHES_REMEMBERED = 16


class Pending(NamedTuple):
    """A failure that the service survives. It waits for the end of its step, since a worse one may follow."""

    failure: Failure
    at: Mark
    since: float


class FailureReporter:
    def __init__(self, own: ring.Ring, failures: Failures) -> None:
        self._ring, self._failures = own, failures
        self.pending: Pending | None = None
        self._last_sent: dict[Signature, float] = {}
        self._repeats: dict[Signature, tuple[Failure, int]] = {}
        self._crashes: list[tuple[int, int]] = []

    def add(self, kind: str, error: BaseException | None, subject: str, message: str, at: Mark) -> Failure | None:
        """Take a failure. Returns a brief form, without the traceback, that marks its step as unhealthy."""
        identity = id(error), id(error and error.__traceback__)
        if error is not None and identity in self._crashes:  # met again by another hook, or logged by asyncio
            return None
        brief = self._failures.describe(kind, error, subject, message, brief=True)
        if kind == "crash":
            self._crashes = [*self._crashes[-_CRASHES_REMEMBERED:], identity]
        waiting = self.pending
        if waiting is None or kind == "manual" or KINDS.index(kind) < KINDS.index(waiting.failure.kind):
            whole = brief if self._is_repeat(brief) else self._failures.describe(kind, error, subject, message)
            if kind in SURVIVABLE:
                self.pending = Pending(whole, at, monotonic())
            else:
                self.pending = waiting if kind == "manual" else None
                self.send(whole, at)
        if kind == "manual":
            return None
        self._ring.fields[ring.FAILED] = 1
        return brief

    def step_over(self) -> None:
        self._send_pending()
        self._ring.fields[ring.FAILED] = 0

    def send(self, failure: Failure, at: Mark, client: int = NO_CLIENT) -> None:
        key = signature(failure)
        if self._is_repeat(failure) or not failure.traceback:
            if key in self._repeats or len(self._repeats) < _SIGNATURES_MOST:
                _, count = self._repeats.get(key, (failure, 0))
                self._repeats[key] = failure, count + 1
            return
        if len(self._last_sent) >= _SIGNATURES_MOST:
            self._last_sent.clear()
        self._last_sent[key] = monotonic()
        steps, (position, thread) = self._ring.steps, at
        note = records.failure_note(
            failure,
            time(),
            client=client,
            position=position,
            end_position=steps.position,
            thread=thread,
            lost_records=steps.lost,
        )
        self._ring.notes.put(note)

    def flush(self, everything: bool = False, polling: bool = False) -> None:
        """Called by the monitor thread, and at exit. Another thread may fail while the consumer is in a long poll."""
        waiting = self.pending
        if waiting is not None and (everything or (polling and monotonic() - waiting.since > _QUIET_SECONDS)):
            self._send_pending()
        for key in tuple(self._repeats):
            failure, count = self._repeats.pop(key)
            self._ring.notes.put(records.failure_note(failure, time(), client=NO_CLIENT, repeats=count))

    def _is_repeat(self, failure: Failure) -> bool:
        return monotonic() - self._last_sent.get(signature(failure), -_QUIET_SECONDS) < _QUIET_SECONDS

    def _send_pending(self) -> None:
        waiting, self.pending = self.pending, None
        if waiting is not None:
            self.send(waiting.failure, waiting.at)
