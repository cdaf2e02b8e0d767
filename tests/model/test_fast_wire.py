"""The quick decoder of a tap's records agrees with the general one, on good bytes and on damaged ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.model import fast_wire
from kreplay.model.records import Call, Delivery, Output, Poll, Read
from kreplay.model.wire import from_tap
from kreplay.tap.core import records, wire

numbers = st.integers(-5, 5) | st.integers(0, 2**45) | st.integers(-(2**63), 2**63 - 1)
names = st.text(max_size=6) | st.sampled_from(["\ud83d", "n" * 256, "n" * 300])
payloads = st.none() | st.binary(max_size=20) | names
headers = st.none() | st.lists(st.tuples(names, payloads), max_size=2)
stamps = st.tuples(numbers, numbers) | st.tuples(st.just(1), st.integers(2**31, 2**44))
messages = st.builds(records.message, names, numbers, numbers, stamps, payloads, payloads, headers, numbers)
values = st.recursive(
    st.none() | numbers | payloads, lambda it: st.lists(it) | st.dictionaries(names, it), max_leaves=3
)
written = st.one_of(
    st.builds(records.poll, numbers, st.floats(), st.lists(messages, max_size=2)),
    st.builds(records.output, numbers, names, payloads, payloads, headers, numbers, numbers, numbers),
    st.tuples(st.just(wire.OUTPUT), numbers, names, payloads, payloads),
    st.tuples(st.just(wire.READ), st.binary(), st.binary(), numbers | st.floats() | payloads),
    st.builds(records.call, names, names, values, values, values, st.booleans(), st.booleans(), payloads, payloads),
    st.builds(records.delivery, numbers, numbers | st.none(), numbers, stamps, values),
    st.tuples(st.just(wire.STEP), numbers, st.floats()),
)


def outcome(decode, data):
    def convert(raw):
        if isinstance(raw, list) and len(raw) == 3 and raw[0] in (wire.THREAD, wire.STEP):
            return [*raw[:2], convert(raw[2]) if raw[0] == wire.THREAD else raw[2]]
        return from_tap(raw)

    try:
        return repr([(end, convert(raw)) for end, raw in decode(data)])
    except wire.WireError as error:
        return type(error)


@given(written | st.tuples(st.just(wire.THREAD), numbers, written), st.randoms(use_true_random=False))
def test_both_decoders_agree(record, dice):
    data = wire.encode(record)
    samples = [data, data + data, data[: dice.randrange(len(data))]]
    for at in (dice.randrange(len(data)) for _ in range(20)):
        samples.append(data[:at] + bytes([dice.choice([0, 1, 255, *b"Nilgsu(["])]) + data[at + 1 :])
    for sample in samples:
        assert outcome(fast_wire.decode, sample) == outcome(wire.decode, sample)


def test_the_usual_records_take_the_quick_way():
    message = records.message("in", 0, 7, (1, 1_800_000_000_000), b"k", b"v", [("h", b"1")], 0)
    usual = [(wire.POLL, 0, 1.5, (message,)), (wire.READ, b"time", b"site", 1.5), (wire.OUTPUT, 1, "out", None, "é")]
    usual += [records.call("kafka", "commit", [1]), records.delivery(1, 0, 7, (1, 1_800_000_000_000), None)]
    decoded = fast_wire.decode(b"".join(map(wire.encode, usual)))
    assert [type(record) for _, record in decoded] == [Poll, Read, Output, Call, Delivery]


@given(st.lists(st.tuples(st.just(wire.STEP), numbers, st.just(0.5)), min_size=1), st.integers(1, 40))
def test_data_may_come_in_pieces_of_any_size_but_may_not_stop_short(events, size):
    whole = b"".join(map(wire.encode, events))
    pieces = [whole[at : at + size] for at in range(0, len(whole), size)]
    assert [*map(tuple, fast_wire.decode_pieces([b"", *pieces]))] == events
    with pytest.raises(wire.CutShort):
        [*fast_wire.decode_pieces([*pieces, whole[:3]])]
