"""The family that changes what came before the failure, and what comes after it."""

from collections.abc import Callable, Iterator

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators.candidate import Candidate, Stream
from kreplay.diff.mutators.values import interleave
from kreplay.model.records import Message

HISTORY = "change the history"
_FOLLOWERS = 3


class History:
    def __init__(self, scene: IncidentAnalysis) -> None:
        self._scene, self._steps, self._last = scene, scene.steps, scene.failing_step
        self._culprit = scene.failing[0].at

    def _message(self, at: Position) -> Message:
        return self._steps[at.step].messages[at.nth]

    def _insert(self, steps: Steps, index: int, at: Position) -> Steps:
        return editing.inserting(steps, index, self._steps[at.step], self._message(at))

    def _without_the_incident(self, steps: Steps) -> Steps:
        culprit = self._message(self._culprit)
        kept = ([it for it in step.messages if it is not culprit] for step in steps)
        return tuple(
            step if len(rest) == len(step.messages) else step.with_messages(rest) if rest else editing.emptied(step)
            for step, rest in zip(steps, kept, strict=True)
        )

    def _candidate(self, words: str, steps: Steps, failing_step: int) -> Candidate:
        def controls() -> Iterator[Steps]:
            yield self._without_the_incident(steps)

        return Candidate(HISTORY, words, steps, failing_step, controls=controls)

    def around_the_failure(self) -> Stream:
        scene, steps, last, culprit = self._scene, self._steps, self._last, self._culprit
        title = scene.title(culprit)
        if followers := [at for at in scene.healthy if at != culprit][-_FOLLOWERS:]:
            followed = steps
            for at in [*followers, *scene.related[:1]]:
                followed = self._insert(followed, len(followed), at)
            yield self._candidate("healthy messages follow the failure", followed, last)
        yield self._candidate(f"{title} is delivered twice", self._insert(steps, last + 1, culprit), last)
        rest = editing.with_message(steps, culprit)
        if len(scene.in_failing_step) > 1:
            others = rest[last].messages
            orders: dict[str, Callable[[Message], list[Message]]] = {
                "comes first": lambda it: [it, *others],
                "comes last": lambda it: [*others, it],
                "comes alone": lambda it: [it],
                "is in it twice": lambda it: [it, *others, it],
            }
            for words, order in orders.items():
                batch = steps[last].with_messages(order(self._message(culprit)))
                yield self._candidate(f"{title} {words}", editing.replacing(steps, last, batch), last)
            whole = steps[last].messages
            for words, messages in {"reversed": whole[::-1], "dealt into two piles": whole[::2] + whole[1::2]}.items():
                batch = steps[last].with_messages(messages)
                yield self._candidate(f"the failing batch is {words}", editing.replacing(steps, last, batch), last)
        for index in dict.fromkeys(at.step for at in (*scene.healthy[-1:], *scene.healthy[-5:][:1])):
            if index < culprit.step:
                words = f"{title} comes {'one step' if culprit.step - index == 1 else 'some steps'} sooner"
                yield self._candidate(words, self._insert(rest, index, culprit), index)
        if culprit.step > 0:
            yield self._candidate(f"{title} has nothing before it", steps[culprit.step :], last - culprit.step)

    def before_the_failure(self) -> Stream:
        scene = self._scene
        places = [*scene.related, *(subject.at for subject in scene.earlier), *reversed(scene.healthy[-3:])]
        return interleave(self._earlier(at) for at in dict.fromkeys(places) if at != self._culprit)

    def _earlier(self, at: Position) -> Stream:
        steps, last, title = self._steps, self._last, self._scene.title(at)
        again = self._insert(steps, self._culprit.step, at)
        yield self._candidate(f"{title} is delivered again before the failure", again, last + 1)
        without = editing.with_message(steps, at)
        yield self._candidate(f"{title} is dropped", without, last)
        if self._culprit.step == last:
            instead = editing.with_message(steps, self._culprit, self._message(at))
            yield Candidate(HISTORY, f"{title} is delivered again in place of the failing one", instead, last)
        yield self._candidate(f"{title} is delayed until after the failure", self._insert(without, last + 1, at), last)
        later = (it for it in sorted(self._scene.related) if it.step > at.step)
        if other := next(later, None):
            words = f"{title} swaps places with {self._scene.title(other)}"
            yield self._candidate(words, self._insert(without, other.step + 1, at), last + 1)
