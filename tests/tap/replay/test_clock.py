"""The replay's monotonic clock never runs backwards, whatever the recorded wall clock did."""

from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.core import wire
from kreplay.tap.core.recorded import Read
from kreplay.tap.replay.reads import Reads

START, UPTIME, HOUR = 1_700_000_000.0, 500.0, 3600.0
RECORDED, ADDED = "service.py:main#0001", "service.py:main#0002"


class UnchangedSource:
    def checksums(self, path):
        return {b"0001"}


def clock():
    return Reads(UnchangedSource(), "/build", START, UPTIME, lambda source: None)


def added_read(reads):
    return reads.serve("monotonic", ADDED, (), None)


def test_time_goes_on_from_where_it_was_when_the_wall_clock_is_set_back():
    reads, seen = clock(), []
    for step, time in enumerate([START + 10, START + 20, START + 21 - HOUR, START + 26 - HOUR]):
        reads.begin(step, time, [])
        if step != 1:
            seen.append(round(added_read(reads) - UPTIME))
    assert seen == [10, 20, 25]


def test_a_wall_clock_that_is_set_back_inside_a_step():
    reads = clock()
    reads.begin(1, START + 10, [Read(wire.READ, "time", RECORDED, START - HOUR)])
    before = added_read(reads)
    assert reads.serve("time", RECORDED, (), None) == START - HOUR
    assert before < added_read(reads) < before + 1


def test_an_added_read_is_not_later_than_the_recorded_one_after_it():
    reads = clock()
    reads.begin(1, START + HOUR, [Read(wire.READ, "monotonic", RECORDED, UPTIME + 10)])  # the clock was set forward
    assert added_read(reads) <= reads.serve("monotonic", RECORDED, (), None) == UPTIME + 10


@given(st.lists(st.tuples(st.floats(-HOUR, HOUR), st.floats(-HOUR, HOUR), st.integers(0, 60)), max_size=20))
def test_improvised_reads_never_go_back(steps):
    reads, seen = clock(), [UPTIME]
    for number, (polled, read, slept) in enumerate(steps):
        reads.begin(number, START + polled, [Read(wire.READ, "time", RECORDED, START + read)])
        seen.append(added_read(reads))
        reads.serve("time", RECORDED, (), None)
        seen.append(added_read(reads))
        reads.advance_to(reads.now_ns + slept * 10**9)
        seen.append(added_read(reads))
        assert seen[-1] - seen[-2] >= slept
    assert seen == sorted(seen)


SOURCES = st.sampled_from(["time", "time_ns", "monotonic", "random", "urandom", "getrandbits"])
SITES = st.sampled_from([RECORDED, "service.py:other#0001", ADDED])
VALUES = {"time": START + 1.5, "time_ns": int(START + 2) * 10**9, "monotonic": UPTIME + 1, "random": 0.5}
PLACES = st.lists(st.tuples(SOURCES, SITES), max_size=5)


@given(st.lists(st.tuples(PLACES, st.integers(0, 5), PLACES, st.booleans()), max_size=4))
def test_serving_reads_in_their_order_gives_what_looking_them_up_by_site_does(steps):
    def served(is_in_order):
        reads, values = clock(), []
        for number, (recorded, followed, others, sleeps) in enumerate(steps):
            by_source = {"urandom": bytes([number] * 2), "getrandbits": 7}
            by_source |= {source: value + number for source, value in VALUES.items()}
            reads.begin(number, START + number, [(wire.READ, *place, by_source[place[0]]) for place in recorded])
            if not is_in_order:
                reads.ignore_order()
            values += [reads.serve(*place, (2,), None) for place in recorded[:followed]]
            if sleeps:
                reads.advance_to(reads.now_ns + 10**9)
            values += [*(reads.serve(*place, (2,), None) for place in others), reads.now_ns, reads.uptime]
        return values

    assert served(True) == served(False)
