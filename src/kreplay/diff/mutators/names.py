"""The same story about another entity: a name changes wherever it stands, so that the history still leads there."""

import json
import re
import string
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis, Name
from kreplay.diff.documents import KEY, words_for
from kreplay.diff.mutators.candidate import Candidate, Stream
from kreplay.diff.mutators.values import KEEP
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Record

_NAMES = 3


def renamings(scene: IncidentAnalysis) -> Stream:
    """Only for names with a past. Any other changes in the failing message alone, like each of its fields."""
    snapshot = scene.fixture.snapshot
    state = snapshot.state_json if snapshot else ""
    with_a_past = [
        name
        for name in scene.names
        if any(at < scene.failing[0].at for at in scene.mentioning(name))
        or (isinstance(name, str) and json.dumps(name) in state)
    ]
    for name in with_a_past[:_NAMES]:
        unused = (it for it in _lookalikes(name) if not scene.mentioning(it) and json.dumps(it) not in state)
        if (other := next(unused, None)) is not None:
            yield _renamed(scene, name, other)


def _lookalikes(name: Name) -> Iterator[Name]:
    """Of the same length and make, so that they pass the checks that the name passes."""
    if isinstance(name, int):
        yield from (name + 10**power for power in range(len(str(name)) + 1))
        return
    for index in reversed(range(len(name))):
        for alphabet in (string.digits, string.ascii_lowercase, string.ascii_uppercase):
            if name[index] in alphabet:
                yield from (name[:index] + it + name[index + 1 :] for it in alphabet if it != name[index])


def _renamed(scene: IncidentAnalysis, name: Name, other: Name) -> Candidate:
    steps, snapshot = scene.steps, scene.fixture.snapshot
    for at in scene.mentioning(name):
        document = scene.document(at)
        edits = [(slot, str(other) if slot == KEY else other) for slot in document.holding(name)]
        steps = editing.with_message(steps, at, (document.changed(*edits) or document).message)
    if isinstance(name, str):
        word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(json.dumps(name)[1:-1])}(?![A-Za-z0-9])")
        steps = tuple(_in_calls(step, word, json.dumps(other)[1:-1]) for step in steps)
        if snapshot is not None and json.dumps(name) in snapshot.state_json:
            state = snapshot.state_json.replace(json.dumps(name), json.dumps(other))
            snapshot = structs.replace(snapshot, state_json=state)
    words = f"{words_for(name)} is {words_for(other)} throughout"
    return Candidate(KEEP, words, steps, scene.failing_step, snapshot=snapshot)


def _in_calls(step: Step, word: re.Pattern[str], other: str) -> Step:
    """So that a request about the other name finds the answer that was recorded for this one."""

    def renamed(record: Record) -> Record:
        if not isinstance(record, Call) or not word.search(record.request_json):
            return record
        texts: dict[str, Any] = {
            field: word.sub(lambda _: other, getattr(record, field)) for field in ("request_json", "answer_json")
        }
        return structs.replace(record, **texts)

    records = tuple(map(renamed, step.records))
    return step if records == step.records else Step(step.opener, records)
