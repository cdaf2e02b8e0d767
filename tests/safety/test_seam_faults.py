"""A fault in the tap's own code switches one seam off, says so, and leaves the service as it would be without a tap."""

import signal

import pytest
from support.faults import assert_unharmed

from kreplay.tap.core.guard import Guard


@pytest.fixture
def reports():
    return []


@pytest.fixture
def guard(reports):
    return Guard("seam", lambda seam, fault: reports.append((seam, fault)))


def fails_before(real, number):
    raise KeyError("a payload")


def fails_after(real, number):
    try:
        return real(number)
    finally:
        raise KeyError("a payload")


@pytest.mark.parametrize("wrapper", [fails_before, fails_after])
def test_the_real_function_runs_once_and_the_fault_is_reported_once(guard, reports, wrapper):
    calls = []
    results = [guard.call(wrapper, lambda number: calls.append(number) or -number, number) for number in (1, 2)]
    assert (calls, results) == ([1, 2], [-1, -2])
    assert [(seam, fault.partition(" ")[0]) for seam, fault in reports] == [("seam", "KeyError")]
    assert "payload" not in reports[0][1]


@pytest.mark.parametrize("wrapper", [fails_before, fails_after])
def test_the_service_gets_the_real_functions_exception_as_it_was(guard, wrapper):
    with pytest.raises(ZeroDivisionError) as raised:
        guard.call(wrapper, lambda number: 1 / number, 0)
    assert raised.value.__context__ is None
    assert not guard.on


def test_arguments_that_the_real_function_refuses_are_no_fault_of_the_seam(guard):
    with pytest.raises(TypeError, match=r"abs\(\)"):
        guard.call(lambda real, number: real(number), abs, 1, 2)
    assert guard.on


def test_an_exception_from_the_services_signal_handler_is_not_swallowed(guard):
    def handler(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError):
            guard.run(lambda: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert guard.on


def test_in_tests_a_fault_raises():
    with pytest.raises(KeyError):
        Guard("seam", print, raises=True).call(fails_before, abs, 1)


def test_a_fault_anywhere_in_recording_an_effect_does_no_harm(lab):
    body = """
        import kreplay
        made = []

        @kreplay.effect
        def charge(amount):
            made.append(amount)
            return {"charged": 10 // amount}

        def work():
            made.clear()
            try:
                return charge(5), charge(0)
            except ZeroDivisionError:
                return made[:], charge(2)
    """
    assert_unharmed(lab, body, reaches=["seams/calls/boundary/record.py"])
