"""A play's events come back whole and in order, from the buffer and from the file after it."""

import os

from kreplay.tap.core import event_log, wire
from kreplay.tap.core.event_log import EventLog, buffered_since
from kreplay.tap.replay import seccomp_listener


def events_of(log):
    return [tuple(event) for _, event in wire.decode(log.everything())]


def test_a_small_event_does_not_overtake_one_that_was_too_large_for_the_buffer(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "_BUFFER_BYTES", 4096)
    log, events = EventLog(str(tmp_path)), [(1, b"first"), (2, bytes(5000)), (3, b"last")]
    for event in events:
        log.add(event)
    assert events_of(log) == events
    log.clear()
    log.add((4,))
    assert (events_of(log), (tmp_path / event_log.OVERFLOW_FILE).read_bytes()) == ([(4,)], b"")


def test_the_listeners_event_keeps_its_place(tmp_path):
    log = EventLog(str(tmp_path))
    log.add((1,))
    assert seccomp_listener._report((wire.STOPPED, "a connection"), str(tmp_path))
    log.add((2,))
    assert events_of(log) == [(1,), (wire.STOPPED, "a connection"), (2,)]


def test_the_controller_can_follow_the_buffer(tmp_path):
    file = os.open(tmp_path / event_log.BUFFER_FILE, os.O_RDONLY | os.O_CREAT)
    assert buffered_since(file, 0, 100) == b""
    log = EventLog(str(tmp_path))
    log.add((1, b"some bytes"))
    assert buffered_since(file, 0, 7) + buffered_since(file, 7, 100) == log.everything() != b""
    os.close(file)
