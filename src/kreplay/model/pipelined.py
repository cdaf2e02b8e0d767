"""Compares the outputs of handlers that run behind the polls: each key's in order, in whichever step they came.

The recorded handlers had not reached the last messages, so an extra output is no difference. More can be said where
each handler is a unit of work. An extra output is a difference if all units so far had ended well in the recording.
And units may overtake each other by chance, so a key's outputs may also come in the order of their units' submission.
"""

from dataclasses import replace

from kreplay.model import work_units
from kreplay.model.comparison import Comparison, Difference, content, differing_fields, grouped
from kreplay.model.fixture import Fixture
from kreplay.model.records import Effect
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace


def compare_pipelined(
    outputs: Comparison, fixture: Fixture, expected: list[tuple[int, Effect]], trace: Trace
) -> list[Difference]:
    """`expected` has each effect with the index of its step. Returns the differences that count, each at its step."""
    played = [(step, effect) for step, it in enumerate(trace.played[1:]) for effect in it.effects]
    step_of = {id(effect): step for step, effect in (*expected, *played)}
    handlers = work_units.handlers(fixture)
    owners, settled_steps = handlers or ({}, 0)
    differences = []
    for wanted, made in grouped([it for _, it in expected], [it for _, it in played], by_key=True):
        before = len(outputs.differences)
        outputs.add(0, *(_aligned(wanted, made, owners, outputs.rules) if handlers else (wanted, made)), by_key=True)
        for difference in outputs.differences[before:]:
            step = step_of[id(difference.expected or difference.actual)]
            if difference.expected is not None or step < settled_steps:
                differences.append(replace(difference, step=step))
    return differences


def _aligned(
    wanted: list[Effect], made: list[Effect], owners: dict[int, int], rules: Rules
) -> tuple[list[Effect], list[Effect]]:
    """One key's effects, in the order in which to pair them. Extra ones come last."""
    orders = wanted, sorted(wanted, key=lambda effect: owners.get(id(effect), 0))
    for order in orders:
        matched: list[Effect] = []
        extra: list[Effect] = []
        for effect in made:
            is_next = len(matched) < len(order) and _passes_for(order[len(matched)], effect, rules)
            (matched if is_next else extra).append(effect)
        if len(matched) == len(order):
            return order, matched + extra
    return min(orders, key=lambda order: _distance(order, made, rules)), made


def _passes_for(wanted: Effect, made: Effect, rules: Rules) -> bool:
    return content(wanted) == content(made) or not differing_fields(wanted, made, rules)


def _distance(wanted: list[Effect], made: list[Effect], rules: Rules) -> int:
    return sum(len(differing_fields(one, other, rules)) for one, other in zip(wanted, made, strict=False))
