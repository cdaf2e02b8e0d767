"""How the dependency seams write their calls down."""

from __future__ import annotations

from _thread import get_ident
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ...core import limits, wire
from ...core.real import time as now

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

SINCE = "since"  # in a lasting answer: when it was first given


def digest(data: bytes) -> str:
    from hashlib import sha256

    return f"<{len(data)} bytes, sha256 {sha256(data).hexdigest()}>"


class CallWriter:
    def __init__(self, recorder: Recording) -> None:
        self.recorder = recorder
        self._kept: dict[int, int] = {}  # checksums: of a request → of its latest lasting answer
        self._kept_bytes = 0
        self._said: set[tuple[str, str]] = set()

    def keep(self, record: wire.Record, gist: object) -> None:
        """Write down a lasting CALL record, whose answer is a dict, in its step and for life.

        For life only if its `gist` is not that of the last answer to the same request.
        """
        recorder = self.recorder
        recorder.sink.put(record if recorder.sink.polled else (*record[:7], False, *record[8:]))
        request, answer = crc32(wire.encode((record[1:4], record[8]))), crc32(wire.encode(gist))
        if self._kept.get(request) == answer:
            return
        record[4][SINCE] = now()
        self._kept_bytes += len(wire.encode(record))
        if self._kept_bytes <= limits.LASTING_BYTES and len(self._kept) < limits.LASTING_ANSWERS:
            self._kept[request] = answer
            recorder.sink.write_prologue(record)
        else:
            self.omit("answer", f"lasting {record[1]} answers", "there are more than can be kept for life")

    def omit(self, kind: str, subject: str, reason: str) -> None:
        if (subject, reason) not in self._said and len(self._said) < limits.NAMED_OMISSIONS:
            self._said.add((subject, reason))
            self.recorder.omit(kind, subject, reason)

    def await_end(self, call: Any) -> None:
        """Have `call.settle()` called at the end of the step, if the call has not taken itself out by then."""
        recorder = self.recorder
        if len(recorder.unfinished) < limits.UNFINISHED_CALLS:
            recorder.unfinished[call] = get_ident()
            recorder.schedule.wake()
