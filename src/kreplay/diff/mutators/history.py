"""The numbered variants that change the order of messages: one is repeated, dropped, delayed or moved."""

from collections.abc import Callable

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators.candidate import HISTORY, Candidate, Stream, interleave
from kreplay.model.records import Message

_FOLLOWERS = 3


class History:
    def __init__(self, incident: IncidentAnalysis) -> None:
        self._incident, self._steps, self._last = incident, incident.steps, incident.failing_step
        self._failing = incident.failing[0].at

    def _message(self, at: Position) -> Message:
        return self._steps[at.step].messages[at.nth]

    def _insert(self, steps: Steps, index: int, at: Position) -> Steps:
        return editing.inserting(steps, index, self._steps[at.step], self._message(at))

    def around_the_failure(self) -> Stream:
        """The failing message is followed by others, is repeated, has another place in its batch, or comes sooner."""
        incident, steps, last, failing = self._incident, self._steps, self._last, self._failing
        title = incident.title(failing)
        if followers := [at for at in incident.healthy if at != failing][-_FOLLOWERS:]:
            followed = steps
            for at in [*followers, *incident.related[:1]]:
                followed = self._insert(followed, len(followed), at)
            yield Candidate(HISTORY, "healthy messages follow the failure", followed, last)
        yield Candidate(HISTORY, f"{title} is delivered twice", self._insert(steps, last + 1, failing), last)
        rest = editing.with_message(steps, failing)
        if len(incident.in_failing_step) > 1:
            others = rest[last].messages
            orders: dict[str, Callable[[Message], list[Message]]] = {
                "comes first": lambda it: [it, *others],
                "comes last": lambda it: [*others, it],
                "comes alone": lambda it: [it],
                "is in it twice": lambda it: [it, *others, it],
            }
            for words, order in orders.items():
                batch = steps[last].with_messages(order(self._message(failing)))
                yield Candidate(HISTORY, f"{title} {words}", editing.replacing(steps, last, batch), last)
            whole = steps[last].messages
            for words, messages in {"reversed": whole[::-1], "dealt into two piles": whole[::2] + whole[1::2]}.items():
                batch = steps[last].with_messages(messages)
                yield Candidate(HISTORY, f"the failing batch is {words}", editing.replacing(steps, last, batch), last)
        for index in dict.fromkeys(at.step for at in (*incident.healthy[-1:], *incident.healthy[-5:][:1])):
            if index < failing.step:
                words = f"{title} comes {'one step' if failing.step - index == 1 else 'some steps'} sooner"
                yield Candidate(HISTORY, words, self._insert(rest, index, failing), index)
        if failing.step > 0:
            yield Candidate(HISTORY, f"{title} has nothing before it", steps[failing.step :], last - failing.step)

    def before_the_failure(self) -> Stream:
        """Each related, unusual or recent earlier message is repeated, dropped or delayed."""
        incident = self._incident
        places = [*incident.related, *(subject.at for subject in incident.earlier), *reversed(incident.healthy[-3:])]
        return interleave(self._earlier(at) for at in dict.fromkeys(places) if at != self._failing)

    def _earlier(self, at: Position) -> Stream:
        steps, last, title = self._steps, self._last, self._incident.title(at)
        again = self._insert(steps, self._failing.step, at)
        yield Candidate(HISTORY, f"{title} is delivered again before the failure", again, last + 1)
        without = editing.with_message(steps, at)
        yield Candidate(HISTORY, f"{title} is dropped", without, last)
        if self._failing.step == last:
            instead = editing.with_message(steps, self._failing, self._message(at))
            yield Candidate(HISTORY, f"{title} is delivered again in place of the failing one", instead, last)
        yield Candidate(
            HISTORY, f"{title} is delayed until after the failure", self._insert(without, last + 1, at), last
        )
        later = (it for it in sorted(self._incident.related) if it.step > at.step)
        if other := next(later, None):
            words = f"{title} swaps places with {self._incident.title(other)}"
            yield Candidate(HISTORY, words, self._insert(without, other.step + 1, at), last + 1)
