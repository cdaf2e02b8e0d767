"""How much of a run's time snapshots get, on a clock that the test moves."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.record.budget import SnapshotBudget

MILLISECOND = 0.001


class Run:
    def __init__(self, share=0.01):
        self.now = 0.0
        self.budget = SnapshotBudget(share, lambda: self.now)

    def snapshots(self, cost, every, seconds):
        """Asks for a snapshot at a steady pace, and returns when each one began."""
        began, end = [], self.now + seconds
        while self.now < end:
            if self.budget.allows():
                began.append(self.now)
                self.now += cost
                self.budget.charge(cost)
            self.now += every
        return began


@given(st.floats(0.0005, 0.5), st.floats(0.01, 2), st.sampled_from([0.01, 0.05, 0.25]))
def test_snapshots_get_their_share_and_at_most_a_seconds_share_and_one_snapshot_more(cost, every, share):
    run = Run(share)
    spent = cost * len(run.snapshots(cost, every, 20))
    assert cost <= spent <= share * (run.now + 1) + cost


def test_a_busy_service_gets_all_of_its_share():
    assert len(Run().snapshots(MILLISECOND, MILLISECOND / 10, 10)) >= 100


def test_snapshots_that_are_within_the_share_are_never_refused():
    assert len(Run().snapshots(MILLISECOND, 0.199, 9.9)) == 50


@pytest.mark.parametrize("earlier_bursts", [0, 2])
def test_in_a_burst_the_waits_double_until_each_snapshot_is_paid_for(earlier_bursts):
    run = Run()
    for _ in range(earlier_bursts + 1):
        run.now += 5
        began = run.snapshots(MILLISECOND, MILLISECOND / 100, 0.4)
    waits = [round((later - earlier) / MILLISECOND) for earlier, later in pairwise(began)]
    assert waits == [1, 2, 4, 8, 16, 32, 64, 100, 100]


def test_a_costly_snapshot_waits_until_the_run_could_afford_one_of_twice_its_cost():
    first, second = Run().snapshots(0.1, 0.01, 30)
    assert second - first == pytest.approx(29, abs=0.1)


def test_with_a_share_of_everything_there_is_no_wait():
    assert len(Run(share=1).snapshots(1 / 64, 0, 1)) == 64
