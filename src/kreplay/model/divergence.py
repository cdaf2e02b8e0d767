"""Finds where two replays of one fixture go different ways.

Each function takes `steps`, the indexes of the steps to compare, in order. By default that is every step that either
replay began, with the prologue first. A step that a replay never reached has no outputs and no failures.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kreplay.model.comparison import Difference, differences_in_step
from kreplay.model.fixture import PROLOGUE
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace


@dataclass(frozen=True)
class DifferingStep:
    index: int
    differences: list[Difference]  # empty when the outputs agree, and only one of the replays failed in this step


def differing_steps(
    expected: Trace, actual: Trace, rules: Rules, steps: Iterable[int] | None = None
) -> Iterator[DifferingStep]:
    """The steps in which the outputs differ beyond what `rules` allow, or in which only one replay failed."""
    for index in range(PROLOGUE, max(expected.last_step, actual.last_step) + 1) if steps is None else steps:
        one, other = expected.step(index), actual.step(index)
        differences = differences_in_step(index, one.effects, other.effects, rules)
        if differences or bool(one.failures) != bool(other.failures):
            yield DifferingStep(index, differences)


def first_differing_step(
    expected: Trace, actual: Trace, rules: Rules, steps: Iterable[int] | None = None
) -> int | None:
    """The index of the first of `differing_steps`."""
    return next((step.index for step in differing_steps(expected, actual, rules, steps)), None)


def first_difference(
    expected: Trace, actual: Trace, rules: Rules, steps: Iterable[int] | None = None
) -> Difference | None:
    """The first output that differs. Failures are not compared."""
    differing = differing_steps(expected, actual, rules, steps)
    return next((step.differences[0] for step in differing if step.differences), None)
