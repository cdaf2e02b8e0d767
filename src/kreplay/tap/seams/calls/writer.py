"""What the recording sides of the dependency seams share: how they watch a call, and how they write it down."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar
from zlib import crc32

from ...core import first_calls, limits, patching, records, wire
from ...core.guard import Guard
from ...core.patching import Function
from ...core.real import get_ident
from ...core.real import time as now
from .common import LARGE, SINCE, UNREAD, EncodedRequest, is_answer

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording, UnfinishedCall


class _HasGuard(Protocol):
    guard: Guard


Owner = TypeVar("Owner", bound=_HasGuard)
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def guarded(
    method: Callable[Concatenate[Owner, Parameters], Result],
) -> Callable[Concatenate[Owner, Parameters], Result | None]:
    """Decorator for a method that only records: its faults go to `self.guard`, and it does nothing once that is off."""

    def run(self: Owner, /, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result | None:
        if self.guard.on:
            try:
                return method(self, *arguments, **keywords)
            except Exception as error:
                self.guard.fault(error)
        return None

    return run


def observe(owner: object, name: str, guard: Guard, note: Callable[..., object], awaited: bool = False) -> None:
    """After each call of this method, call `note(result, error, *arguments, **keywords)` behind the guard."""

    def call(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            result = original(*arguments, **keywords)
        except Exception as error:
            note(None, error, *arguments, **keywords)
            raise
        note(result, None, *arguments, **keywords)
        return result

    async def call_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            result = await original(*arguments, **keywords)
        except BaseException as error:
            if is_answer(error):
                note(None, error, *arguments, **keywords)
            raise
        note(result, None, *arguments, **keywords)
        return result

    patching.wrap(owner, name, guard)(call_async if awaited else call)


def hide(recorder: Recording, owner: object, name: str, guard: Guard, awaited: bool = False) -> None:
    """Record nothing that happens inside this method, because a replay does not run it."""

    def call(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        leave = recorder.sink.enter_call()
        try:
            return original(*arguments, **keywords)
        finally:
            leave()

    async def call_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        leave = recorder.sink.enter_call()
        try:
            return await original(*arguments, **keywords)
        finally:
            leave()

    patching.wrap(owner, name, guard)(call_async if awaited else call)


class CallWriter:
    """Writes one seam's CALL records. Its methods raise if the tap has a fault, so call them behind `guard`."""

    def __init__(self, recorder: Recording, guard_name: str) -> None:
        self.recorder, self.guard = recorder, recorder.guard(guard_name)
        self._lasting: dict[int, int] = {}  # the checksum of a request → the checksum of its latest lasting answer
        self._lasting_bytes = 0
        self._omitted: set[tuple[str, str]] = set()

    def write(
        self, request: EncodedRequest[object], answer: object, error: object = None, received: bytes | None = None
    ) -> None:
        """Add a call to the current step."""
        self.recorder.sink.put(_record(request, answer, error, received, False))
        if (caller := first_calls.caller()) in self.recorder.background:
            self.recorder.background.discard(caller)
            self.recorder.note_call(first_calls.marker(self.recorder, request.seam, request.operation))

    def write_lasting(
        self,
        request: EncodedRequest[object],
        answer: Mapping[str, object],
        received: bytes | None = None,
        essence: object = None,
    ) -> None:
        """Add a call to the current step, and also to the prologue unless that has the same answer already.

        `essence` is the part of the answer that counts for being the same, if not all of it does.
        """
        sink = self.recorder.sink
        sink.put(_record(request, answer, None, received, sink.polled))
        asked = crc32(wire.encode((request.seam, request.operation, request.data, request.sent)))
        answered = crc32(wire.encode((answer, received) if essence is None else essence))
        if self._lasting.get(asked) == answered:
            return
        record = _record(request, {**answer, SINCE: now()}, None, received, True)
        self._lasting_bytes += len(wire.encode(record))
        if self._lasting_bytes <= limits.LASTING_BYTES and len(self._lasting) < limits.LASTING_ANSWERS:
            self._lasting[asked] = answered
            sink.write_prologue(record)
        else:
            self.omit("answer", f"lasting {request.seam} answers", "there are more than a recording has room for")

    def omit(self, kind: str, subject: str, reason: str) -> None:
        if (subject, reason) not in self._omitted and len(self._omitted) < limits.NAMED_OMISSIONS:
            self._omitted.add((subject, reason))
            self.recorder.omit(kind, subject, reason)

    def settle_at_step_end(self, call: UnfinishedCall) -> None:
        """Have `call.settle()` called when the step ends, unless `forget` is called first."""
        recorder = self.recorder
        if len(recorder.unfinished) < limits.UNFINISHED_CALLS:
            recorder.unfinished[call] = get_ident()
            recorder.schedule.wake()

    def forget(self, call: UnfinishedCall) -> None:
        """Never raises, so that a seam that is switched off can still call it."""
        try:
            del self.recorder.unfinished[call]
        except KeyError:
            pass


def _record(
    request: EncodedRequest[object], answer: object, error: object, received: bytes | None, lasting: bool
) -> wire.Record:
    return records.call(
        request.seam, request.operation, request.data, answer, error, request.effect, lasting, request.sent, received
    )


class Stream:
    """An answer that the service reads piece by piece, such as rows. Nothing is read ahead of the service.

    `finish(items, cut)` is called once: at the end of the answer, or else at the end of the step. `cut` is None if
    the items are all there are. Otherwise it is UNREAD, LARGE, or the encoded error that ended the answer.
    """

    __slots__ = ("_finish", "_items", "_size", "_writer", "done", "guard")

    def __init__(self, writer: CallWriter, finish: Callable[[list[object], object], None]) -> None:
        self._writer, self.guard, self._finish = writer, writer.guard, finish
        self._items: list[object] = []
        self._size, self.done = 0, False
        writer.settle_at_step_end(self)

    def add(self, items: Sequence[object], last: bool = False) -> None:
        """`items` are already encoded. Call this behind the guard."""
        if self.done:
            return
        self._size += len(wire.encode(items))
        if self._size > limits.CALL_BODY_BYTES or len(self._items) + len(items) > limits.CALL_ROWS:
            self.end(LARGE)
            return
        self._items += items
        if last:
            self.end()

    def settle(self) -> None:
        self.end(UNREAD)

    def end(self, cut: object = None) -> None:
        """Never raises."""
        if not self.done:
            self.done = True
            self._writer.forget(self)
            self.guard.run(self._finish, self._items, cut)
