"""When the recorder takes a snapshot, by its count of messages alone."""

from itertools import pairwise

import pytest

from kreplay.tap.record.schedule import SnapshotSchedule


def started(window):
    schedule = SnapshotSchedule(window)
    schedule.snapshot_taken()
    schedule.rest()
    return schedule


def tries(schedule, until, allowed=lambda messages: True, batch=1):
    """Polls as a consumer does, and returns the counts of messages at which a snapshot was asked for."""
    asked = []
    while schedule.messages < until:
        schedule.messages += batch
        if schedule.messages >= schedule.due:
            if schedule.snapshot_is_due:
                asked.append(schedule.messages)
                (schedule.snapshot_taken if allowed(schedule.messages) else schedule.snapshot_refused)()
            schedule.rest()
    return asked


def never(messages):
    return False


def test_the_first_poll_has_work_but_no_snapshot():
    schedule = SnapshotSchedule(10)
    assert schedule.messages >= schedule.due and not schedule.snapshot_is_due


@pytest.mark.parametrize(
    ("window", "batch", "expected"),
    [(1, 1, [*range(1, 13)]), (8, 1, [4, 8, 12]), (9, 1, [4, 8, 12]), (8, 3, [6, 12])],
)
def test_a_snapshot_is_due_every_half_window(window, batch, expected):
    assert tries(started(window), 12, batch=batch) == expected


def test_a_refused_snapshot_is_tried_again_soon_and_then_ever_less_often():
    asked = tries(started(160), 400, never)
    assert [later - earlier for earlier, later in pairwise(asked)] == [10, 20, 40, 80, 80, 80]


def test_a_service_that_is_always_over_budget_asks_about_once_in_half_a_window():
    assert len(tries(started(1000), 100_000, lambda messages: messages % 2_500 < 500)) < 1.5 * 100_000 / 500


def test_a_snapshot_that_is_needed_now_is_tried_again_soon_whatever_came_before():
    schedule = started(160)
    tries(schedule, 1_000, never)
    schedule.snapshot_at(0)
    assert tries(schedule, 1_020, never) == [1_001, 1_011]


def test_waking_brings_no_snapshot_forward():
    schedule = started(8)
    schedule.wake()
    assert schedule.due == 0 and tries(schedule, 8) == [4, 8]


def test_a_postponed_snapshot_waits_a_whole_window():
    schedule = started(8)
    tries(schedule, 3)
    schedule.postpone()
    assert tries(schedule, 12) == [11]


def test_a_stopped_schedule_has_no_more_work():
    schedule = started(8)
    schedule.stop()
    assert tries(schedule, 100) == [] and schedule.due > schedule.messages
