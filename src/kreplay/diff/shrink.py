"""The function behind `kreplay shrink`: the fewest messages, then the simplest payloads and state, that still fail."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import formats_for
from kreplay.diff.baseline import with_baseline
from kreplay.diff.documents import HEADERS, KEY, MISSING, PAYLOAD, Document, Slot
from kreplay.diff.editing import Position, Steps
from kreplay.diff.minimize import minimize
from kreplay.diff.runner import tight_caps
from kreplay.formats.known import Formats
from kreplay.formats.text import OPAQUE
from kreplay.model import failures, limits, verdicts
from kreplay.model.errors import KreplayError
from kreplay.model.failures import stable_message
from kreplay.model.fixture import Fixture
from kreplay.model.records import Snapshot
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Seen
from kreplay.replay.builds import Build
from kreplay.replay.execution import Progress, execute
from kreplay.replay.host_client import HostClient

_SIMPLIFIED_MESSAGES = 20
_STEPS_PER_REPLAY = 200  # the budget is in replays, and a long one counts as several


class NothingToShrink(KreplayError):
    code = "not_reproduced"


@dataclass(frozen=True)
class Shrunk:
    fixture: Fixture
    messages_before: int
    replays: int
    minimal: bool  # False when the budget ran out first

    def as_json(self) -> dict[str, Any]:
        return {
            "messages_before": self.messages_before,
            "messages_after": self.fixture.message_count,
            "origin": self.fixture.header.origin,
            "start": self.fixture.start,
            "failure": self.fixture.describe_failure(),
            "replays": self.replays,
            "minimal": self.minimal,
        }


def shrink(
    fixture: Fixture,
    build: Build,
    budget: int | None = None,
    schemas: Iterable[Path] = (),
    hang_after: float | None = None,
    progress: Progress = lambda done, total: None,
    keep_payloads: bool = False,
) -> Shrunk:
    """`budget` is the most replays to make. Raises NothingToShrink unless the build fails as recorded."""
    fixture = with_baseline(fixture, build, hang_after)
    with HostClient(fixture, build, hang_after) as host:
        execution = execute(fixture, host, Rules(), shared=0)
        seen = execution.judgement.seen
        if seen is None or not execution.judgement.reproduced:
            message = f"{build.title} does not fail as recorded: it comes out {execution.verdict.text}"
            raise NothingToShrink(message, "Name the build that failed with --build.")
        caps = tight_caps(host, [execution])
        budget = budget or limits.SHRINK_REPLAYS
        shrinker = Shrinker(
            fixture,
            seen,
            lambda changed: host.play(changed, caps, 0, execution.pipelined),
            budget,
            progress,
        )
        shrinker.remove_messages()
        shrinker.simplify_state()
        if not keep_payloads:
            shrinker.simplify_messages(formats_for(fixture, build, schemas))
    best, change = shrinker.best, f"shrunk from {fixture.message_count} messages"
    small = best.derive(best.steps, best.header.failing_step, change)
    small = editing.rerecorded(
        small, shrinker.trace or execution.judgement.trace, shrinker.seen.failure, shrinker.seen.step
    )
    return Shrunk(small, fixture.message_count, shrinker.replays, shrinker.spent < budget)


class Shrinker:
    """Keeps the smallest fixture so far that fails at the same line with the same message."""

    def __init__(
        self,
        fixture: Fixture,
        seen: Seen,
        play: Callable[[Fixture], Trace],
        budget: int,
        progress: Progress = lambda done, total: None,
    ) -> None:
        self.best, self.seen = fixture, seen
        self.trace: Trace | None = None  # of `best`, once that is smaller than `fixture`
        self._play, self._budget, self._progress = play, budget, progress
        self.replays = self.spent = 0

    def _accepts(self, steps: Steps, snapshot: Any = ...) -> bool:
        """Whether this window fails in the same way. If so, it becomes `best`."""
        if self.spent >= self._budget or not steps:
            return False
        snapshot = self.best.snapshot if snapshot is ... else snapshot
        candidate = self.best.derive(steps, len(steps) - 1, "", snapshot=snapshot)
        self.replays += 1
        self.spent += 1 + len(steps) // _STEPS_PER_REPLAY
        self._progress(min(self.spent, self._budget), self._budget)
        trace, wanted = self._play(candidate), self.seen.failure
        for seen in verdicts.failures_seen(candidate, trace, Rules())[:1]:
            same_words = wanted.kind == "hang" or stable_message(seen.failure) == stable_message(wanted)
            if 0 <= seen.step < len(steps) and failures.same_line(wanted, seen.failure) and same_words:
                self.best = candidate.derive(steps[: seen.step + 1], seen.step, "")
                self.trace, self.seen = trace, seen
                return True
        return False

    def remove_messages(self) -> None:
        self._fewer_steps()
        self._smaller_batches()

    def simplify_state(self) -> None:
        if self.best.snapshot is not None and not self._accepts(self.best.steps, None):
            self._simpler_state(self.best.snapshot)

    def simplify_messages(self, formats: Formats) -> None:
        places = [Position(at, nth) for at, step in enumerate(self.best.steps) for nth in range(len(step.messages))]
        for at in reversed(places[-_SIMPLIFIED_MESSAGES:]):
            self._simpler_message(at, formats)

    def _fewer_steps(self) -> None:
        # A threaded handler may fail after the step that brought its message, so even the last step may go.
        minimize(self.best.steps, lambda steps: self._accepts(tuple(steps)))

    def _smaller_batches(self) -> None:
        for index in reversed(range(len(self.best.steps))):
            if index < len(self.best.steps) and len(self.best.steps[index].messages) > 1:
                self._smaller_batch(self.best.steps, index)

    def _smaller_batch(self, steps: Steps, index: int) -> None:
        def holds(messages: Sequence[Any]) -> bool:
            return self._accepts(editing.replacing(steps, index, steps[index].with_messages(messages)))

        minimize(steps[index].messages, holds)

    def _simpler_state(self, snapshot: Snapshot) -> None:
        body = json.loads(snapshot.state_json)

        def holds(kept: Sequence[tuple[str, str, Any]]) -> bool:
            state = json.dumps(_state_with(body, set(kept)), separators=(",", ":"))
            return self._accepts(self.best.steps, structs.replace(snapshot, state_json=state))

        minimize(list(_state_parts(body)), holds)

    def _simpler_message(self, at: Position, formats: Formats) -> None:
        done: set[Slot] = set()
        while at.step < len(self.best.steps):
            steps = self.best.steps
            document = Document(steps[at.step].messages[at.nth], formats)
            slot = next((slot for slot in _simplifiable(document) if slot not in done), None)
            if slot is None or self.spent >= self._budget:
                return
            done.add(slot)
            for value in _simpler(slot, document.get(slot)):
                changed = document.changed((slot, value))
                if changed is None or changed.message == document.message:
                    continue
                if self._accepts(editing.with_message(steps, at, changed.message)):
                    if isinstance(value, str | list) and len(value) > 1:
                        done.discard(slot)  # halved, and perhaps it can be again
                    break


def _simplifiable(document: Document) -> list[Slot]:
    whole = [PAYLOAD] if document.format == OPAQUE else []
    fields = [slot for slot in document.slots if slot[0] == "header" or (slot[0] == "value" and len(slot) > 1)]
    return [HEADERS, KEY, *whole, *fields]


def _simpler(slot: Slot, value: Any) -> Iterator[Any]:
    """Fields are removed and texts shortened. Nulls and numbers stay, since changing one may change the cause."""
    if value is None:
        return
    if not isinstance(slot[-1], int):
        yield MISSING
    if isinstance(value, str | list) and slot != HEADERS and len(value) > 1:
        yield from (value[:1], value[: len(value) // 2], value[len(value) // 2 :])


def _is_all_or_nothing(node: dict[str, Any]) -> bool:
    """A generator's state, an array or a data frame means nothing once some of its values are gone."""
    return node["class"] == "random:Random" or str(node["class"]).startswith("bulk:")


def _state_parts(body: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each variable, entry and element that a snapshot sets. A new object's attributes are all or nothing."""
    for number, node in body["nodes"].items():
        if not node.get("new"):
            yield from ((number, "attributes", name) for name in node.get("attributes", ()))
        if not _is_all_or_nothing(node):
            yield from ((number, "values", index) for index in range(len(node.get("values", ()))))


def _state_with(body: dict[str, Any], kept: set[tuple[str, str, Any]]) -> dict[str, Any]:
    nodes = {}
    for number, node in body["nodes"].items():
        node = nodes[number] = dict(node)
        if not node.get("new"):
            attributes = node.get("attributes", {}).items()
            node["attributes"] = {name: it for name, it in attributes if (number, "attributes", name) in kept}
        for part in ("keys", "values") if not _is_all_or_nothing(node) else ():
            if part in node:
                node[part] = [it for index, it in enumerate(node[part]) if (number, "values", index) in kept]
    reached, pending = set(), [number for number, node in nodes.items() if not node.get("new")]
    while pending:
        if (number := pending.pop()) in nodes and number not in reached:
            reached.add(number)
            pending += re.findall(r'"\$ref": (\d+)', json.dumps(nodes[number]))
    return {**body, "nodes": {number: node for number, node in nodes.items() if number in reached}}
