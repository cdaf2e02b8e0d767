"""Recognises an *approximate* fixture: one that was captured from a topic, and not recorded by the tap."""

from kreplay.model.fixture import Fixture
from kreplay.model.records import Omission

MARK = Omission(
    "approximate", "clock, randomness, state and outputs", "the fixture is approximate: it was captured from a topic"
)


def is_approximate(fixture: Fixture) -> bool:
    return any(isinstance(record, Omission) and record.kind == MARK.kind for record in fixture.prologue)


def has_only_inputs(fixture: Fixture) -> bool:
    """True for a topic capture until a replay has filled in outputs and a failure (see `diff/baseline.py`)."""
    return fixture.failure.kind == "manual" and not fixture.code.files and is_approximate(fixture)
