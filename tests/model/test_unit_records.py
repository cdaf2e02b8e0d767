"""Which units of work were under way at a window's ends. The records are spelled out, since they are stored."""

from dataclasses import replace

import pytest
from support.samples import FAILURE, fixture_of

from kreplay.model import work_units
from kreplay.model.fixture import Step
from kreplay.model.records import Output, Read, Snapshot


def submit(number):
    return [Read("submit", "service.py:handle#0000", number)]


def made_by(number, records=None):
    return [Read("unit", "in a task", number), *(records or [Output(0, "out", None, b"%d" % number)])]


def over(number, outcome="succeeded"):
    return [Read("unit over", outcome, number)]


def handled(number, outcome="succeeded"):
    return submit(number) + made_by(number) + over(number, outcome)


def window(*steps):
    """The last step is the failing one."""
    fixture = fixture_of(range(len(steps)))
    filled = (Step(step.opener, tuple(records)) for step, records in zip(fixture.steps, steps, strict=True))
    return replace(fixture, steps=tuple(filled), snapshot=Snapshot(0, "{}"))


def test_a_unit_is_unfinished_only_where_the_tap_says_when_units_are_over():
    assert work_units.unfinished(window(handled(1), submit(2), submit(3) + over(3, "failed"))) == [2]
    assert work_units.unfinished(window(submit(1) + made_by(1), submit(2))) == []


def test_what_an_earlier_unit_submits_began_earlier_too():
    fixture = window(made_by(1, submit(5)) + submit(6), made_by(5) + made_by(6), [])
    assert work_units.begun_earlier(fixture).keys() == {1, 5}
    assert work_units.begun_earlier(replace(fixture, snapshot=None)) == {}


@pytest.mark.parametrize(
    ("in_a_healthy_step", "in_the_failing_step", "left_out"),
    [
        (over(1), [], 1),
        ([], [], 0),
        (over(1, "failed"), [], 0),
        ([], over(1, "cancelled"), 0),
        ([], over(1), 0),
        (over(1), over(2, "failed"), 0),
    ],
)
def test_only_an_earlier_unit_that_ended_well_is_not_compared(in_a_healthy_step, in_the_failing_step, left_out):
    assert len(work_units.not_to_compare(window(made_by(1), in_a_healthy_step, in_the_failing_step))) == left_out


@pytest.mark.parametrize(
    ("third", "settled"),
    [(handled(3), 4), (handled(3, "failed"), 2), (handled(3, "cancelled"), 2), (submit(3), 2), ([FAILURE], 2)],
)
def test_steps_are_settled_up_to_the_first_that_did_not_end_well(third, settled):
    assert work_units.handlers(window(handled(1), handled(2), third, handled(4), [])).settled_steps == settled


def test_workers_and_the_polling_thread_are_no_handlers_of_one_message():
    assert work_units.handlers(window(submit(1) + made_by(1), made_by(1), handled(2), [])) is None
    assert work_units.handlers(window(handled(1), handled(2), [Output(0, "out", None, b"")], [])) is None
