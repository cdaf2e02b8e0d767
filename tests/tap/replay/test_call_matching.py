"""Which recorded call answers a request."""

from kreplay.tap.core import wire
from kreplay.tap.core.recorded import Call
from kreplay.tap.replay.call_matching import Calls


def call(request, answer="null", operation="GET", seam="redis", effect=False, lasting=False, sent=None):
    return Call(wire.CALL, seam, operation, request, answer, None, effect, lasting, sent, None)


def in_step(*recorded, prologue=()):
    calls = Calls(list(prologue))
    calls.begin(list(recorded))
    return calls


def answers(calls, asked, times):
    return [found and found.answer for found in (calls.exact(asked.key) for _ in range(times))]


def test_equal_requests_get_their_answers_in_order_and_once():
    calls = in_step(call("a", "1"), call("b", "2"), call("a", "3"))
    assert answers(calls, call("b"), 1) == ["2"]
    assert answers(calls, call("a"), 3) == ["1", "3", None]


def test_seam_operation_and_body_are_all_part_of_a_request():
    calls = in_step(call("a", sent=b"x"))
    others = [call("a"), call("a", sent=b"y"), call("a", sent=b"x", seam="http"), call("a", sent=b"x", operation="DEL")]
    assert [calls.exact(other.key) for other in others] == [None] * 4


def test_an_answer_of_an_earlier_step_is_given_only_on_request():
    calls = in_step(call("a", "1"))
    calls.begin([call("a", "2")])
    calls.begin([])
    assert calls.exact(call("a").key) is None
    assert calls.earlier(call("a").key).answer == "2"


def test_lasting_answers_come_in_order_and_the_last_one_stays():
    calls = in_step(prologue=[call("a", "1", lasting=True), call("a", "2", lasting=True), call("b", "3")])
    assert answers(calls, call("a"), 3) == ["1", "2", "2"]
    assert answers(calls, call("b"), 1) == [None]


def test_a_claimed_call_is_used_up():
    calls = in_step(call("a", operation="DEL"), call("b", "1"))
    assert calls.claim(lambda it: it.operation == "GET").answer == "1"
    assert calls.claim(lambda it: it.operation == "GET") is None
    assert calls.awaits("redis", "DEL") and not calls.awaits("redis", "GET")


def test_calls_that_the_build_left_out_are_history_but_older_than_its_own_writes():
    skipped, own = call("a", "1"), call("a", operation="SET", effect=True)
    calls = in_step(skipped)
    calls.history.append(own)
    assert calls.served_in_step() == [own]
    calls.begin([])
    assert (calls.history, calls.served_in_step()) == ([skipped, own], [])


def test_a_request_waits_only_for_its_own_seams_earlier_calls():
    first, write = call("a"), call("c", operation="SET", effect=True)
    calls = in_step(first, call("x", seam="http", effect=True), call("b"), write)
    assert calls.ahead_of(call("b")) == [first]
    assert calls.ahead_of(call("never recorded")) == []
    assert calls.next_write("redis") == write
