"""Decides, in replay, which recorded answer a call may be given.

If the call's own step recorded the same request, the call gets that answer. Next comes an answer that follows from the
step's recorded ones, and then one that the user has supplied. Any other answer is borrowed, and the report says so:

- A read gets the latest earlier answer to the same request, unless something has written there since.
- A write is compared like an output whatever answer it gets, so it may get the answer to an accepted write of the same
  shape. If this step's write was refused, however, a write with other values gets none: it might be refused too.
- A variant asks with values that were never recorded, so there a read may get this step's answer to a read of the
  same shape.

If none of these applies, the replay ends as incomplete. Calls that threads or tasks make at the same time are answered
in the order in which they ended, because what the build does next depends on that order. A background call whose
answer came in a later step waits for that step; see `replay.background`.
"""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from ...core import limits, tasks, threads, waiting, wire
from ...core.base import Request
from ...core.recorded import Call, as_text
from ...core.supplied import OMISSION_KIND, SuppliedAnswer, missing_answer
from .common import SINCE

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying

ACCEPTED, REFUSED, UNAVAILABLE = "accepted", "refused", "unavailable"
_WAITED_TURNS = 100  # how long a call waits for one that ended before it: turns of the event loop, or milliseconds
_lock = threading.RLock()


async def await_cancellation(player: Replaying, call: str) -> NoReturn:
    """The recorded call was cancelled, as by `asyncio.wait_for`. The build's own timer has to do that again."""
    loop = sys.modules["asyncio"].get_running_loop()
    waiter = loop.create_future()
    timer = loop.call_later(limits.CANCEL_WAIT_SECONDS, waiter.set_result, None)
    try:
        await waiter
    finally:
        timer.cancel()
    player.incomplete(f"the answer to {call}, for which the recorded run stopped waiting")


class Matcher:
    """Finds the answers for one seam. A subclass defines the first four methods, which say what its calls mean."""

    def __init__(self, player: Replaying) -> None:
        self.player = player
        self._given_up: dict[int, Call] = {}  # by id: calls that this build seems not to make

    def shape(self, call: Call) -> str:
        """The call without its values, in words for the report."""
        raise NotImplementedError

    def outcome(self, call: Call) -> str:
        """REFUSED is an error that depends on the values; UNAVAILABLE is one that does not."""
        raise NotImplementedError

    def disturbs(self, write: Call, read: Call) -> bool:
        """Whether the write may have changed what the read would now return."""
        raise NotImplementedError

    def presumed(self, call: Call) -> object:
        """The answer that this write gets whenever it is accepted, or None if that depends on what is stored."""
        return None

    def _waits(self, asked: Call) -> Iterator[None]:
        """Yields as long as calls that ended earlier are unanswered, and some of them are still being made."""
        ahead: list[Call] = []
        waited = 0
        while still := [call for call in self.player.calls.ahead_of(asked) if id(call) not in self._given_up]:
            waited = waited + 1 if len(still) == len(ahead) else 0
            ahead = still
            if waited > _WAITED_TURNS:
                self._given_up.update((id(call), call) for call in ahead)
            yield

    async def await_turn(self, request: Request) -> None:
        """A task calls this before `find`. A thread waits inside `find`."""
        asked, background = self._as_call(request), self.player.background
        if not request.lasting and background.may_wait():
            await background.await_answer_in_task(asked.key, self._subject_of(asked))
        if background.waiters:
            await waiting.run_async(background.serve())
        await self.player.units.tasks.await_turn()
        for _ in self._waits(asked):
            await sys.modules["asyncio"].sleep(0)

    def await_unit_turn(self, asked: Call) -> bool:
        """Returns False at once, unless the caller is a thread pool's unit of work."""
        return self.player.units.await_turn(lambda record: type(record) is Call and record.key == asked.key)

    def find(self, request: Request) -> Call:
        """Reports the request, and returns the call whose answer it gets. Ends the replay if there is none."""
        asked = self._as_call(request)
        if tasks.running_loop() is None:
            self._await_step(asked)
        is_ordered = self.await_unit_turn(asked)
        in_thread = threading.current_thread() is not threading.main_thread()
        if in_thread and not is_ordered and self.player.calls.ahead_of(asked):
            threads.settle()  # the threads that make the earlier calls may not have been started yet
            for _ in self._waits(asked) if threading.active_count() > 2 else ():
                threading.Event().wait(0.001)
        with _lock:
            return self._find(request, asked)

    def _await_step(self, asked: Call) -> None:
        background = self.player.background
        if not asked.lasting and background.may_wait():
            waiting.run(background.await_answer(asked.key, self._subject_of(asked)))
        if background.waiters:
            waiting.run(background.serve())

    def _subject_of(self, asked: Call) -> str:
        return "" if asked.effect else self.shape(asked)

    def _find(self, request: Request, asked: Call) -> Call:
        player = self.player
        found = self._lasting(asked) if request.lasting else player.look_up(request)
        found = found or self.implied(asked) or self.supplied(asked)
        if found is None:
            found, reason = self._borrow_for_write(asked) if request.effect else self._borrow_for_read(asked)
            if found is None:
                player.incomplete(missing_answer(asked.seam, asked.operation, asked.request) + reason)
            if not player.scheduler.finished:
                player.omit("answer", f"the answer to {self.shape(asked)[:200]}", reason)
                player.borrowed(asked, found, reason)
        player.calls.history.append(asked._replace(answer=found.answer, error=found.error, received=found.received))
        return found

    def implied(self, asked: Call) -> Call | None:
        """The answer to a request that was not recorded, if what this step did record determines it."""
        return None

    def supplied(self, asked: Call) -> Call | None:
        """The first answer that the user has supplied for this request."""
        for given in self.player.calls.supplied:
            if not given.adds_columns and given.matches(*asked.key):
                self.note_supplied(given)
                return asked._replace(answer=given.answer, received=given.received)
        return None

    def note_supplied(self, given: SuppliedAnswer) -> None:
        what = "new columns of" if given.adds_columns else "answer to"
        subject = f"the {what} {given.seam} {given.operation} {given.request[:200]}".removesuffix(" null")
        if not self.player.scheduler.finished:
            self.player.omit(OMISSION_KIND, subject, "supplied by the user, not recorded")

    def _as_call(self, request: Request) -> Call:
        seam, operation, text, sent = self.player.key_of(request)
        return Call(wire.CALL, seam, operation, text, "null", None, request.effect, request.lasting, sent, None)

    def _lasting(self, asked: Call) -> Call | None:
        """A replay from a snapshot asks again for what a client had cached, and gets the answer of that time."""
        calls = self.player.calls
        own = calls.claim(lambda call: call.key == asked.key)
        versions = [call for call in calls.lasting if call.key == asked.key]
        if own is not None or not versions:
            return own
        now = self.player.reads.now_ns / 1e9
        return next((call for call in versions[::-1] if json.loads(call.answer).get(SINCE, 0) <= now), versions[0])

    def _past(self, seam: str) -> list[Call]:
        return [call for call in self.player.calls.history[: -limits.CALLS_SEARCHED : -1] if call.seam == seam]

    def _borrow_for_read(self, asked: Call) -> tuple[Call | None, str]:
        calls, why_not, is_outdated = self.player.calls, "", False
        for call in self._past(asked.seam):
            if call.key == asked.key:
                if not is_outdated:
                    return call, "this step did not record it; the last answer to the same request was used"
                why_not = " since the last write there"
                break
            is_outdated = is_outdated or (call.effect and self.disturbs(call, asked))
        if calls.in_variant:
            shape = self.shape(asked)
            alike = calls.claim(lambda call: self._is_like(call, asked, shape) and self.outcome(call) != REFUSED)
            if alike is not None:
                return alike, "the variant asks with other values; the step's recorded answer was used"
        return None, why_not

    def _is_like(self, call: Call, asked: Call, shape: str) -> bool:
        same_kind = (call.seam, call.operation, call.effect) == (asked.seam, asked.operation, asked.effect)
        return same_kind and self.shape(call) == shape

    def _borrow_for_write(self, asked: Call) -> tuple[Call | None, str]:
        calls, shape = self.player.calls, self.shape(asked)
        own = calls.claim(lambda call: self._is_like(call, asked, shape))
        if own is not None and self.outcome(own) == REFUSED:
            return None, ", where a write with other values was refused"
        if own is not None:
            return own, "the write has other values than the recorded one, whose answer was used"
        for call in calls.served_in_step():
            if self._is_like(call, asked, shape) and self.outcome(call) != ACCEPTED:
                if call.key == asked.key:
                    return call, "the build tries again more often than was recorded; it met the same error"
                if self.outcome(call) == REFUSED:
                    return None, ", where a write with other values was refused"
        if (answer := self.presumed(asked)) is not None:
            return asked._replace(answer=as_text(answer)), "this step did not record the write; it was taken to succeed"
        for call in self._past(asked.seam):
            if self._is_like(call, asked, shape) and self.outcome(call) == ACCEPTED:
                return call, "this step did not record the write; it was taken to succeed as an earlier one did"
        return None, ""
