"""A quick poll loop pauses for the monitor thread when that is due, and never for long."""

from types import SimpleNamespace

import pytest
from support.clients import printed

from kreplay.tap.record import handover
from kreplay.tap.record.handover import GilHandover


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, pauses=[])
    monkeypatch.setattr(handover, "real", SimpleNamespace(monotonic=lambda: clock.now, sleep=clock.pauses.append))
    return clock


def test_there_is_no_pause_before_the_thread_is_due(clock):
    gil = GilHandover()
    gil.offer()
    gil.want_in(0.1)
    clock.now += 0.09
    gil.offer()
    assert clock.pauses == []
    clock.now += 0.02
    gil.offer()
    assert len(clock.pauses) == 1


def test_a_thread_that_is_stuck_costs_the_service_less_than_a_millisecond(clock):
    gil = GilHandover()
    gil.want_in(0)
    for _ in range(1_000):
        clock.now += 1
        gil.offer()
    assert 0 < sum(clock.pauses) < 0.001


def test_a_recorded_loop_keeps_offering_the_gil_between_snapshots(lab):
    body = """
        gil, offers, wanted = sys._kreplay_active_tap._handover, [], []
        gil.offer, gil.want_in = lambda: offers.append(1), wanted.append
        for event in events():
            if event == 999:
                while not any(wanted):
                    time.sleep(0.01)
                print(">", len(offers), flush=True)
    """
    (line,) = printed(lab.record(body, range(1_000), "--window", 100_000).service)
    assert 1_000 // 128 <= int(line.split()[1]) < 100
