"""How likely a variant is, judged by what it holds. No build runs here: a stand-in says which healing works."""

import ast
import json

import pytest
from support.samples import fixture_of

from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.assessor import Assessor
from kreplay.diff.cause import find_cause
from kreplay.diff.constants import Constants
from kreplay.diff.documents import MISSING
from kreplay.diff.editing import Position
from kreplay.diff.mutators.catalog import Mutators
from kreplay.diff.notations import real_notations
from kreplay.diff.sources import SourceFile
from kreplay.formats.known import Formats

CODE = 'if event["kind"] == "gift": parse(event["day"], "%d.%m.%Y", "%m/%d/%Y")'


def order(n):
    amounts = {"net": 10 + n, "tax": 1 + n % 5, "total": 11 + n + n % 5}
    return {"id": f"o{n}", "kind": ["sale", "refund"][n % 2], "day": f"2025-03-{1 + n:02}", **amounts} | {
        "name": f"Shop {n}",
        "street": f"{n} Mill Lane",
        "country": ["de", "fr"][n % 2],
        "app": f"2.{n % 3}.{n}",
        "price": f"{100 * n + 1}.50",
        "geo": {"city": {"name": "Ulm"}, "region": {"code": "BW"}},
        "payer": {"iban": f"DE{n}"},
    }


def assess(cause, edits):
    """Of a variant with these edits, where the incident is an order with the fields in `cause`."""
    last = {name: value for name, value in (order(20) | cause).items() if value is not MISSING}
    fixture = fixture_of([*map(order, range(20)), last])
    analysis, [(field, bad), *_] = IncidentAnalysis(fixture, Formats(fixture)), cause.items()

    def gets_through(steps):
        return json.loads(steps[20].messages[0].value).get(field, MISSING) != bad or None

    constants = Constants([SourceFile("service.py", [], ast.parse(CODE + '\nevent["road"]'))])
    assessor = Assessor(find_cause(analysis, gets_through), constants, constants)
    message = Mutators(analysis).message(fixture.steps, 20, Position(20, 0))
    [candidate] = message.change("", *((("value", name), value) for name, value in edits.items()))
    return assessor.assess(candidate)


@pytest.mark.parametrize(
    ("cause", "edits", "expected"),
    [
        ({"name": None}, {"kind": "refund"}, "SEEN"),
        ({"name": None}, {"kind": "gift"}, "SUGGESTED"),
        ({"name": None}, {"kind": "?!"}, "ODD"),
        ({"name": None}, {"name": "Shop 1", "street": None}, "RELATED"),
        ({"name": None}, {"name": "Shop 1", "id": None}, "MALFORMED"),
        ({"name": None}, {"name": "Shop 1", "net": None}, "MALFORMED"),
        ({"name": None}, {"name": "", "street": None}, "MALFORMED"),
        ({"name": None}, {"net": 12}, "MALFORMED"),
        ({"name": None}, {"net": 12, "total": 13}, "SEEN"),
        ({"name": None}, {"day": "2025-13-40"}, "MALFORMED"),
        ({"kind": "Sale"}, {"kind": "refund "}, "RELATED"),
        ({"kind": "Sale"}, {"kind": "other"}, "MALFORMED"),
        ({"kind": "swap"}, {"kind": "other"}, "RELATED"),
        ({"kind": "swap"}, {"kind": MISSING}, "MALFORMED"),
        ({"kind": "swap"}, {"kind": "sale", "country": "swap"}, "MALFORMED"),
        ({"geo": None}, {"geo": order(1)["geo"], "payer": None}, "MALFORMED"),
        ({"name": None}, {"net": -1, "total": 0}, "MALFORMED"),
        ({"day": "2025-03-31"}, {"day": "2025-01-31"}, "SEEN"),
        ({"day": "2025-03-31"}, {"day": "9999-03-31"}, "MALFORMED"),
        ({"day": "2025-03-31"}, {"day": "2025-3-31"}, "MALFORMED"),
        ({"app": "2.1.0-rc1"}, {"app": "2.1.19+build5"}, "RELATED"),
        ({"app": "2.1.0-rc1"}, {"app": "2.1.0_rc1"}, "MALFORMED"),
        ({"app": "[::1]"}, {"app": "unknown"}, "MALFORMED"),
        ({"price": "12,50"}, {"price": "1.901,50"}, "RELATED"),
        ({"price": "12,50"}, {"price": "n/a"}, "MALFORMED"),
        ({"price": "<0.5"}, {"price": "n/a"}, "RELATED"),
        ({"price": ""}, {"price": "n/a"}, "MALFORMED"),
        ({"price": ""}, {"price": " "}, "MALFORMED"),
        ({"street": MISSING, "road": "A1"}, {"kind": "refund"}, "SEEN"),
        ({"street": MISSING, "road": "A1"}, {"road": MISSING}, "MALFORMED"),
    ],
)
def test_a_variant_is_as_likely_as_its_least_likely_value(cause, edits, expected):
    assert assess(cause, edits).plausibility.name == expected


def test_a_date_format_from_the_code_is_a_real_notation_and_garbage_is_not():
    real, garbage = (assess({"day": "21.03.2025"}, {"day": day}) for day in ("03/14/2025", "21..03"))
    assert (real.is_made_up, garbage.is_made_up) == (False, True)


@pytest.mark.parametrize(
    ("text", "healthy", "expected"),
    [
        ("1,250.00", ["5.50", "1200300.10"], ["5.50", "1,200,300.10"]),
        ("1.5 kg", ["2 g", "7 kg"], ["1.2 g", "1.7 kg"]),
        ("\ufeff{}", ["{}"], ["\ufeff{}", "\udcff\udcfe{\0}\0"]),
        ("unavailable", ["21.4"], []),
        ("1.5", ["405"], []),
    ],
)
def test_healthy_values_are_rewritten_in_the_causes_notation(text, healthy, expected):
    assert real_notations(text, healthy) == expected
