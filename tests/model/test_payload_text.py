import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of, message

from kreplay.formats.display import Display
from kreplay.model import comparison
from kreplay.model.payload_text import WHOLE, as_hex, is_visible, render, with_hex_as_text
from kreplay.model.records import Output
from kreplay.model.rules import Rules

NUMBERS = b'{"a": 19.90, "b": 1e999, "c": 0.12345678901234567890123, "a": -0, "d": NaN, "e": [], "f": {}}'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("payload", "shown"),
    [
        (NUMBERS, NUMBERS.decode()),
        (b"7;Ren\xe9e;K\xf6ln;12.50", r'"7;Ren\xe9e;K\xf6ln;12.50"'),
        (b'{"city":"K\xf6ln"}', r'{"city": "K\xf6ln"}'),
        (rb'["K\u00f6ln", "\udce9", "\u202e"]', r'["Köln", "\udce9", "\u202e"]'),
        (b"\x00\x01\xff", "0x0001ff (3 bytes)"),
        (b"", '""'),
        (None, "null"),
    ],
)
def test_it_shows_what_was_recorded(payload, shown):
    assert render(payload, 200) == (shown, False)


def test_text_keeps_its_lines_and_spaces():
    assert render("a\u00a0b\r\n\tc\x1b".encode(), 200, indented=True).text == "a\u00a0b\\r\n\tc\\u001b"


@pytest.mark.parametrize("indented", [False, True])
def test_long_values_are_shortened_one_by_one(indented):
    lines = [{"sku": f"s{n}", "cents": None if n == 400 else n} for n in range(800)]
    payload = json.dumps({"note": "x" * 27_000 + "end", "lines": lines, "amount": None}).encode()
    text, is_shortened = render(payload, 600, indented)
    assert is_shortened and len(text) <= 600
    assert all(part in text for part in ('xend"', '"s0"', '"s400"', '"cents": null', '"s799"', '"amount": null'))


def test_long_text_keeps_its_end_and_counts_the_rest():
    text = render(b"a" * 27_000 + b";oops", 200, indented=True).text
    head, count, tail = text.split("…")
    assert tail.endswith(";oops") and count == f"[{27_005 - len(head) - len(tail):,} more characters]"


@given(st.lists(JSON), st.booleans())
def test_whole_json_reads_back_the_same(data, indented):
    assert json.loads(render(json.dumps(data).encode(), WHOLE, indented).text) == data


@given(st.binary() | st.lists(JSON).map(lambda data: json.dumps(data).encode()), st.integers(20, 300))
def test_any_payload_gives_one_short_line(payload, most):
    text, is_shortened = render(payload, most)
    assert all(map(is_visible, text)) and len(text) <= 12 * most
    assert is_shortened == (text != render(payload, WHOLE).text)


def test_deep_json_is_shown_as_text():
    assert render(b"[" * 50_000 + b"]" * 50_000, 60).text.endswith(']]"')


def test_compressed_json_keeps_its_text():
    fixture = fixture_of([message(gzip.compress(NUMBERS))])
    assert Display(fixture).value_of(fixture.steps[0].messages[0]) == (NUMBERS, "JSON in gzip")


def test_a_changed_number_is_shown_as_written():
    old, new = (Output(1, "out", None, value) for value in (b'{"a": 19.90}', b'{"a": 1e999}'))
    [field] = comparison.differing_fields(old, new, Rules())
    assert (field.expected, field.actual) == ("19.90", "1e999")


def test_a_rule_may_quote_a_variant_as_stored_or_as_shown():
    change = "value " + as_hex(b"Ren\xe9e", 38) + " → " + as_hex(b"\x00\xff", 38)
    assert with_hex_as_text(change) == r'value "Ren\xe9e" → 0x00ff (2 bytes)'
    assert Rules(["variant:0x52656ee965"]).allows_variant(change) and Rules([r"variant:Ren\xe9e"]).allows_variant(
        change
    )
