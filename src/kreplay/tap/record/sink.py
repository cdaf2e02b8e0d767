"""Sends each record to where it belongs: the prologue, the ring's steps, or nowhere.

The prologue is what the service did before its first poll. It waits in memory until the service makes a consumer,
since most Python processes never need a ring.
"""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from contextvars import ContextVar

from ..core import limits, records, units, wire
from ..core.ring import Ring
from ..core.tracebacks import raise_if_from_a_signal_handler

# A replay does not repeat what happens inside a recorded call, so that is not recorded either.
_inside_call = ContextVar("kreplay_inside_call", default=False)
_OF_A_UNIT = wire.READ, wire.CALL, wire.OUTPUT


def _discard(data: bytes) -> None:
    pass


class RecordSink:
    """Implements `interfaces.recording.Sink`, where the fields and the seams' methods are explained."""

    def __init__(self) -> None:
        self.write: Callable[[bytes], None] = self._add_to_prologue
        self.context_id: Callable[[], int] = get_ident
        self.prologue: list[bytes] = []
        self.polled = self.stopped = False
        self._ring: Ring | None = None
        self._destination: Callable[[bytes], None] = self._add_to_prologue
        self._prologue_bytes = 0
        self._tags_threads = self._tags_units = False
        self._main_thread = get_ident()

    def put(self, record: wire.Record) -> None:
        try:
            data = wire.encode(record)
        except Exception as error:  # a value that cannot be written
            self.drop()
            raise_if_from_a_signal_handler(error)
        else:
            self.write(data)

    def drop(self) -> None:
        if self.polled and self._ring is not None:
            self._ring.steps.drop()

    def write_prologue(self, record: wire.Record) -> None:
        self._add_to_prologue(wire.encode(record))

    def write_fault(self, omission: wire.Record) -> None:
        """Like `write_prologue`, but also past the size limit. Each seam has at most one fault."""
        self._append_to_prologue(wire.encode(omission))

    @property
    def inside_call(self) -> bool:
        return _inside_call.get()

    def enter_call(self) -> Callable[[], None]:
        if not self._tags_threads:
            self.enable_thread_tagging()
        token = _inside_call.set(True)
        return lambda: _inside_call.reset(token)

    @property
    def thread(self) -> int:
        """The tag of the records that the caller writes: 0 in the main thread."""
        context = self.context_id()
        return 0 if context == self._main_thread else context

    def enable_thread_tagging(self) -> None:
        """From now on, tag records with their thread and check for `inside_call`. Until then writes are cheaper."""
        self._tags_threads = True
        self._send_to(self._destination)

    def enable_unit_tagging(self) -> None:
        if not self._tags_units:
            self._tags_units = True
            self.enable_thread_tagging()

    def attach(self, ring: Ring) -> None:
        ring.notes.write(b"".join(self.prologue))
        self._ring = ring

    def end_prologue(self, ring: Ring) -> None:
        self.polled, self.prologue = True, []
        self._send_to(ring.steps.write)

    def stop(self) -> None:
        self.stopped, self.prologue = True, []
        self._send_to(_discard)

    def after_fork(self) -> None:
        """Called in the child, which must not write to its parent's ring."""
        self._ring, self._main_thread = None, get_ident()

    def _send_to(self, destination: Callable[[bytes], None]) -> None:
        self._destination = destination
        if self._tags_units:
            self.write = self._write_with_unit
        else:
            self.write = self._write_tagged if self._tags_threads else destination

    def _write_tagged(self, data: bytes) -> None:
        if not _inside_call.get():
            thread = self.context_id()
            is_plain = thread == self._main_thread or not self.polled
            self._destination(data if is_plain else wire.opening(wire.THREAD, thread) + data)

    def _write_with_unit(self, data: bytes) -> None:
        unit, tag = units.current(), wire.tag_of(data)
        if unit is None or tag not in _OF_A_UNIT:
            if unit is not None and tag == wire.POLL:
                unit.is_over = True
            self._write_tagged(data)
        elif not _inside_call.get():
            thread = self.context_id()
            opening = b"" if thread == self._main_thread else wire.opening(wire.THREAD, thread)
            owner = wire.encode(records.read(units.UNIT.encode(), unit.place.encode(), unit.number))
            self._destination(opening + owner + opening + data)  # in one write, so that nothing comes between them

    def _add_to_prologue(self, data: bytes) -> None:
        if self._prologue_bytes > limits.PROLOGUE_BYTES:
            return
        # Reads are dropped first: a start-up that reads the clock in a loop must not crowd out its settings.
        if wire.tag_of(data) == wire.READ and self._prologue_bytes + len(data) > limits.PROLOGUE_BYTES // 2:
            return
        self._prologue_bytes += len(data)
        if self._prologue_bytes > limits.PROLOGUE_BYTES:
            data = wire.encode(records.omission("prologue", "the rest of the prologue", "it is past the size limit"))
        self._append_to_prologue(data)

    def _append_to_prologue(self, data: bytes) -> None:
        if self.stopped:
            return
        if not self.polled:
            self.prologue.append(data)
        if self._ring is not None:
            self._ring.notes.write(data)
