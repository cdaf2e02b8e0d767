"""Redaction goes through a snapshot one node at a time."""

import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of

from kreplay.model.errors import NotReplayable
from kreplay.model.records import Snapshot
from kreplay.privacy import RedactionRules, redact
from kreplay.privacy.snapshot_text import SnapshotText

NAME = "Ingrid Vanterpool"
texts = st.text(st.characters() | st.sampled_from('{}",:\\'))
values = st.recursive(
    st.none() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
)
nodes = st.dictionaries(st.integers(0, 99).map(str), st.fixed_dictionaries({"values": values}), max_size=5)


def redacted(state_json):
    fixture = replace(fixture_of([{"name": NAME}]), snapshot=Snapshot(0, state_json))
    return redact(fixture, RedactionRules(fields=("name",)), b"a key for the tests only").snapshot.state_json


@given(nodes, st.randoms(), values, st.sampled_from([None, 0, "\t"]), st.booleans())
def test_editing_nodes_in_any_order_equals_editing_the_parsed_whole(nodes, random, new, indent, places_first):
    body = {"places": {}, "nodes": nodes} if places_first else {"nodes": nodes, "places": {}}
    snapshot = SnapshotText(json.dumps(body, indent=indent))
    assert list(snapshot.nodes) == list(nodes)
    for number in random.sample(list(nodes), random.randint(0, len(nodes))):
        with snapshot.editing(snapshot.nodes[number]) as node:
            assert json.dumps(node) == json.dumps(nodes[number])
            node["values"] = nodes[number]["values"] = new
    assert json.dumps(json.loads(snapshot.edited())) == json.dumps(body)


@given(nodes, st.data())
def test_damaged_text_is_refused_unless_it_is_still_json_with_the_same_nodes(nodes, data):
    text = json.dumps({"nodes": nodes, "places": {}})
    at = data.draw(st.integers(0, len(text) - 1))
    damaged = text[:at] + data.draw(st.sampled_from(["", *'{}[]",: x'])) + text[at + data.draw(st.integers(0, 1)) :]
    try:
        snapshot = SnapshotText(damaged)
    except (ValueError, KeyError):
        return
    assert list(snapshot.nodes) == list(json.loads(damaged)["nodes"])


@pytest.mark.parametrize(
    "text",
    [
        '{"nodes":{"1":NODE,"1":{}},"places":{}}',
        '{"nodes":{"1":NODE},"nodes":{},"places":{}}',
        '{"nodes":{},"places":{}}NODE',
        '{"nodes":[NODE],"places":{}}',
    ],
    ids=["a node twice", "the nodes twice", "text after the end", "a list"],
)
def test_a_node_that_would_not_be_visited_stops_redaction(text):
    with pytest.raises(NotReplayable):
        redacted(text.replace("NODE", json.dumps({"values": [NAME]})))


def test_a_node_that_nothing_refers_to_is_redacted():
    assert NAME not in redacted(json.dumps({"nodes": {1: {"values": []}, 2: {"values": [NAME]}}, "places": {}}))


def test_redaction_takes_less_memory_than_the_parsed_snapshot():
    node = {"class": "builtins:dict", "new": True, "keys": ["state", "currency"], "values": ["open", "EUR"]}
    text = json.dumps({"nodes": dict.fromkeys(range(3_000), node), "places": {}}, separators=(",", ":"))
    redacted('{"nodes":{},"places":{}}')  # so that nothing is imported while we measure

    def peak_of(function):
        tracemalloc.start()
        try:
            function(text)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_of(redacted) < peak_of(json.loads) / 3
