"""The scheduler's state machine, by its table."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.replay import turns
from kreplay.tap.replay.turns import (
    BEGAN,
    BEGINNING,
    CLOSED,
    GRANTED,
    IDLE,
    IN_STEP,
    NO_STEP,
    OVERTAKEN,
    POLLED,
    SKIPPED,
    STEP_ENDED,
    TIMED_OUT,
    Turns,
)

EVENTS = sorted({event for row in turns.TRANSITIONS.values() for event in row})
A_IN_STEP = [(0, GRANTED), (0, BEGAN)]
A_OVERTAKEN = [*A_IN_STEP, (0, TIMED_OUT)]


def after(events):
    machine = Turns()
    for client, event in events:
        machine.apply(client, event)
    return machine


@pytest.mark.parametrize(
    ("events", "states", "holder"),
    [
        pytest.param([*A_IN_STEP, (1, GRANTED)], (IN_STEP, IDLE), 0, id="there is one turn"),
        pytest.param([*A_IN_STEP, (0, STEP_ENDED), (1, GRANTED)], (IDLE, BEGINNING), 1, id="a poll passes it on"),
        pytest.param([*A_IN_STEP, (0, CLOSED), (1, GRANTED)], (IDLE, BEGINNING), 1, id="so does closing"),
        pytest.param([(0, GRANTED), (0, NO_STEP)], (IDLE, IDLE), None, id="an empty poll frees it"),
        pytest.param([(0, GRANTED), (0, TIMED_OUT), (0, CLOSED)], (BEGINNING, IDLE), 0, id="beginning is safe"),
        pytest.param([*A_IN_STEP, (0, SKIPPED)], (IDLE, IDLE), None, id="a skipped consumer is forgotten"),
        pytest.param([*A_OVERTAKEN, (1, GRANTED)], (OVERTAKEN, BEGINNING), 1, id="a stuck one is remembered"),
        pytest.param([*A_OVERTAKEN, (1, GRANTED), (0, POLLED)], (IDLE, BEGINNING), 1, id="until it polls again"),
        pytest.param([*A_OVERTAKEN, (1, GRANTED), (0, CLOSED)], (IDLE, BEGINNING), 1, id="or is closed"),
    ],
)
def test_sequences(events, states, holder):
    machine = after(events)
    assert (machine.state_of(0), machine.state_of(1), machine.holder) == (*states, holder)


def test_after_the_last_step_the_turn_is_kept_for_a_stuck_consumer():
    assert after(A_OVERTAKEN).after_the_last_step(asking=1) == 0
    assert after([*A_OVERTAKEN, (0, POLLED)]).after_the_last_step(asking=1) == 1


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(EVENTS)), max_size=40))
def test_the_holder_is_always_the_one_consumer_that_is_playing(events):
    machine = after(events)
    playing = [client for client in range(3) if machine.state_of(client) in (BEGINNING, IN_STEP)]
    assert playing == ([] if machine.holder is None else [machine.holder])
    assert machine.is_beginning == any(machine.state_of(client) == BEGINNING for client in range(3))


@pytest.mark.parametrize(
    ("poller", "subscribed", "steps_are_over", "seconds"),
    [
        (turns.BLOCKED, True, True, 0),
        (turns.RUNNING, True, True, float("inf")),
        (turns.RUNNING, True, False, turns.ABSENT_SECONDS),
        (turns.RUNNING, False, True, turns.ABSENT_SECONDS),
        (turns.ENDED, True, True, turns.ABSENT_SECONDS),
        (turns.UNKNOWN, True, True, turns.ABSENT_SECONDS),
    ],
)
def test_only_a_stuck_handler_is_waited_for_without_end(poller, subscribed, steps_are_over, seconds):
    assert turns.patience(poller, subscribed, steps_are_over) == seconds
