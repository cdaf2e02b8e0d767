"""What is unusual about an incident, and the variants that come of it. No build is run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.samples import fixture_of, message

from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.minimize import minimize
from kreplay.diff.variants import variants_of
from kreplay.formats.known import Formats
from kreplay.model.records import Read


def order(n, **changes):
    plain = {"id": f"o-{n}", "kind": ["buy", "sell"][n % 2], "price": 10 + n, "at": 1_700_000_000 + 60 * n}
    return {**plain, "to": {"city": f"Town {n}", "tags": ["a"]}, **changes}


HEALTHY = [message(order(n), n, b"k%d" % n, {"tenant": b"t"}) for n in range(20)]


def incident(last, records=()):
    return fixture_of([*HEALTHY, last], records)


def failing(value=None, key=b"k20", headers=None):
    return message(order(20) if value is None else value, 20, key, headers or {"tenant": b"t"})


def changes(fixture):
    return [variant.change for variant in variants_of(fixture, Formats(fixture))]


@pytest.mark.parametrize(
    ("last", "slot", "trait", "one_variant"),
    [
        (failing(order(20, price=None)), "price", "null", 'null in "id" instead of "price"'),
        (failing(order(20, price=0)), "price", "zero", '"price" 0 → -1'),
        (failing(order(20, price=float("nan"))), "price", "not finite", '"price" NaN → Infinity'),
        (failing(order(20, price=10**6)), "price", "huge", '"price" 1000000 → 1000000000'),
        (failing(order(20, price="12")), "price", "type", '"price" "12" → [29]'),
        (failing(order(20, kind="swap")), "kind", "symbol", '"kind" "swap" → "unknown"'),
        (failing(order(20, at=1_700_000_001)), "at", "earlier", '"at" 1700000001 → 1699996401'),
        (failing(order(20, to={"city": "Town [2", "tags": ["a"]})), "city", "characters", '"Town [2" → "Town ]2"'),
        (failing(order(20, to={"city": "Town 2", "tags": []})), "tags", "empty", '"to.tags" [] → null'),
        (failing(order(20, to={"tags": ["a"]})), "city", "missing", '"to.city" missing → ""'),
        (failing(order(20, id="o-" + "9" * 99)), "id", "long", 'in "to.city" instead of "id"'),
        (failing(key=b"\x80"), "key", "not UTF-8", 'in header "tenant" instead of key'),
        (failing(headers={"tenant": None}), "tenant", "null", 'null in header "x-other" instead'),
        (message(order(20), 20, b"k20"), "headers", "null", '"kind" "buy" → "sell"'),
        (failing(b'{"id": "o-2'), "payload", "malformed", '→ "not what was expected"'),
        (message(None, 20, b"k20", {"tenant": b"t"}), "payload", "null", 'value null → ""'),
    ],
)
def test_the_unusual_value_is_found_and_varied(last, slot, trait, one_variant):
    fixture = incident(last)
    suspect = IncidentAnalysis(fixture, Formats(fixture)).failing[0].suspects[0]
    assert (suspect.slot[-1], suspect.trait) == (slot, trait)
    assert any(one_variant in change for change in changes(fixture)[:100])


def test_all_five_families_come_early_and_always_in_the_same_order():
    reads = [Read("time", "service.py:handle#1", 1_700_000_020.0), Read("random", "service.py:handle#2", 0.5)]
    fixture = incident(failing(order(20, price=None)), reads)
    variants = list(variants_of(fixture, Formats(fixture)))
    assert len({variant.origin.family for variant in variants[:15]}) == 5
    assert [variant.number for variant in variants] == list(range(1, len(variants) + 1))
    assert changes(incident(failing(order(20, price=None)), reads)) == [variant.change for variant in variants]
    contents = [tuple(step.for_host for step in it.steps) for it in (fixture, *(it.fixture for it in variants))]
    assert len(set(contents)) == len(contents)
    assert any("leap day" in variant.change for variant in variants)


def test_a_consumer_error_is_varied_and_a_message_is_not_made_one():
    error = structs.replace(failing(b""), error_json='{"$kafka_error":[-191,"end",false,false,false]}')
    assert "the client reports _TRANSPORT instead" in changes(incident(error))
    assert not any("client reports" in change for change in changes(incident(failing(b""))))


def test_related_earlier_messages_are_changed_too():
    told = changes(incident(failing(order(20, id="o-3"), key=b"k3")))
    for words in ("is dropped", "is delivered again before", '"kind" "sell" → "buy"', "is delayed"):
        assert any(change.startswith("earlier message in[0]@3") and words in change for change in told)


def test_a_payload_that_no_format_knows_still_gets_envelope_and_history():
    told = changes(fixture_of([b"\xff\x00" + bytes([n]) for n in range(9)]))
    for words in ("key null →", "partition 0 → 1", "healthy messages follow", "is dropped"):
        assert any(words in change for change in told)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(anything | st.binary(max_size=12), min_size=1, max_size=5))
def test_any_window_has_variants(values):
    assert changes(fixture_of(values))


@given(st.sets(st.integers(0, 199), max_size=4))
def test_minimize_finds_just_what_matters(needed):
    assert minimize(range(200), lambda items: needed <= set(items)) == sorted(needed)


def test_offsets_rise_in_every_variant_unless_the_recording_has_a_step_back():
    def offsets(steps):
        return [it.offset for step in steps for it in step.messages if it.partition == 0]

    fixture = incident(failing(order(20, price=None)))
    variants = list(variants_of(fixture, Formats(fixture)))
    assert any("sooner" in it.change for it in variants)
    for variant in variants:
        found = offsets(variant.fixture.steps)
        assert found == sorted(set(found)), variant.change
    redelivered = incident(HEALTHY[-1])
    [twice] = (it for it in variants_of(redelivered, Formats(redelivered)) if it.change.endswith("delivered twice"))
    assert offsets(twice.fixture.steps)[-3:] == [19, 19, 19]
