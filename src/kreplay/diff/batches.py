"""Finds the healthy messages of a failing batch, and checks that a fix still gives their outputs."""

from collections import Counter
from collections.abc import Callable, Sequence

from kreplay.diff import editing
from kreplay.model.comparison import Difference, FieldDifference, destination, show
from kreplay.model.divergence import first_difference
from kreplay.model.fixture import Fixture
from kreplay.model.records import Effect, Output
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace


def with_only(fixture: Fixture, step: int, kept: Sequence[int]) -> Fixture:
    batch = fixture.steps[step]
    steps = editing.replacing(fixture.steps, step, batch.with_messages(batch.messages[nth] for nth in kept))
    return fixture.derive(steps, step, "the failing batch without the messages that fail")


def innocent(fixture: Fixture, step: int, gets_through: Callable[[Fixture], bool]) -> list[int]:
    """The indexes of as many of the batch's messages as the old build gets through together, found by bisection."""
    kept: list[int] = []

    def admit(chunk: Sequence[int]) -> None:
        if gets_through(with_only(fixture, step, [*kept, *chunk])):
            kept.extend(chunk)
        elif len(chunk) > 1:
            admit(chunk[: len(chunk) // 2])
            admit(chunk[len(chunk) // 2 :])

    admit(range(len(fixture.steps[step].messages)))
    return kept


def lost_output(
    reduced: Fixture, step: int, old: Trace, new: Trace, new_on_all: Trace, rules: Rules
) -> Difference | None:
    """The first output of a healthy message that the new build changes or loses.

    `old` and `new` are replays of the healthy messages alone, and must have the same outputs. `new_on_all` is a replay
    of the whole batch. There the other messages may take a random draw or add to a sum, so the outputs of the healthy
    ones only have to be present.
    """
    if difference := first_difference(old, new, rules, [step]):
        return difference
    inputs = b"\0".join((message.key or b"") + (message.value or b"") for message in reduced.steps[step].messages)

    def label(effect: Effect) -> tuple[str, bytes | None]:
        key = effect.key if isinstance(effect, Output) else None
        return destination(effect), key if key and key in inputs else None

    present = Counter(label(effect) for played in new_on_all.played[step + 1 :] for effect in played.effects)
    for effect in old.step(step).effects:
        present[label(effect)] -= 1
        if present[label(effect)] < 0 and not rules.allows_topic(destination(effect)):
            return Difference(step, effect, None, (FieldDifference("output", show(effect), show(None)),))
    return None
