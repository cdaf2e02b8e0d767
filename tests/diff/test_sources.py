"""What `diff` reads from a build's source: the constants for each field, and the branches of the patch."""

import ast
import textwrap

import pytest

from kreplay.diff.branches import untaken_branches
from kreplay.diff.constants import Constants
from kreplay.diff.sources import SourceFile, Sources
from kreplay.tap.replay import coverage


def source(text):
    text = textwrap.dedent(text).lstrip("\n")
    return SourceFile("service.py", text.split("\n"), ast.parse(text))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('if event["state"] == "held": pass', ["held"]),
        ('now = event["state"].lower()\nif now in ("held", "lost"): pass', ["held", "lost"]),
        ('LIMIT = -5\nif event.get("state") < LIMIT: pass', [-5]),
        ('match event.state:\n  case "held" | "lost": pass', ["held", "lost"]),
        ('TEXTS = {"held": "On hold"}\nTEXTS.get(event["state"])', ["held"]),
        ('NOTIFY = {"open", "held"}', ["open", "held"]),
        ('class State(enum.Enum):\n  A = "open"\n  B = "held"', ["open", "held"]),
        ('if event["colour"] == "red": print("held")', []),
    ],
)
def test_a_constant_belongs_to_the_field_that_it_is_compared_or_listed_with(code, expected):
    assert Constants([source(code)]).values_for("state", ["open"]) == expected


def test_parts_lengths_and_optional_keys_are_told_apart():
    constants = Constants([source('if e["sku"].startswith("X-") and len(e["sku"]) > 9 or "gift" in e: e.get("note")')])
    assert (constants.parts_for("sku"), constants.lengths_for("sku")) == (["X-"], [9])
    assert constants.values_for("sku", []) == []
    assert sorted(constants.optional_keys) == ["gift", "note"]


PATCHED = """
def handle(event):
    if event is None:
        return
    try:
        check(event)
    except ValueError:
        pass
    if event:
        done()

def unused():
    pass
"""


def test_only_the_untaken_branches_of_the_patch_are_listed():
    taken = [(0, 2), (2, 4), (4, 5), (5, 8), (8, 9), (9, 0)]
    arcs = {coverage._file_bits("service.py") | one << 20 | other for one, other in taken}

    def untaken(*changed):
        sources = Sources([], [source(PATCHED)], {"service.py": set(changed)})
        return [(branch.line, branch.what) for branch in untaken_branches(sources, arcs)]

    assert untaken(2, 3, 7) == [(2, "never true"), (6, "never caught anything")]
    assert untaken(8, 12) == [(8, "never false"), (11, "never called after start-up")]
    assert untaken(5, 9) == []
