"""The numbered variants in which an identifier is renamed in the whole window, so that its history stays whole."""

import json
import re
import string
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis, Name
from kreplay.diff.documents import KEY, words_for
from kreplay.diff.mutators.candidate import KEEP, Candidate, Stream
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Record

_NAMES = 3


def renamings(incident: IncidentAnalysis) -> Stream:
    """Only identifiers that an earlier message or the snapshot has. The others are varied like any field."""
    snapshot = incident.fixture.snapshot
    state = snapshot.state_json if snapshot else ""
    seen_before = [
        name
        for name in incident.names
        if any(at < incident.failing[0].at for at in incident.mentioning(name))
        or (isinstance(name, str) and json.dumps(name) in state)
    ]
    for name in seen_before[:_NAMES]:
        unused = (new for new in lookalikes(name) if not incident.mentioning(new) and json.dumps(new) not in state)
        if (other := next(unused, None)) is not None:
            yield _renamed(incident, name, other)


def lookalikes(name: Name) -> Iterator[Name]:
    """Other identifiers of the same length and pattern, which should pass the same validation."""
    if isinstance(name, int):
        yield from (name + 10**power for power in range(len(str(name)) + 1))
        return
    for index in reversed(range(len(name))):
        for alphabet in (string.digits, string.ascii_lowercase, string.ascii_uppercase):
            if name[index] in alphabet:
                yield from (name[:index] + char + name[index + 1 :] for char in alphabet if char != name[index])


def _renamed(incident: IncidentAnalysis, name: Name, other: Name) -> Candidate:
    steps, snapshot = incident.steps, incident.fixture.snapshot
    for at in incident.mentioning(name):
        document = incident.document(at)
        edits = [(slot, str(other) if slot == KEY else other) for slot in document.holding(name)]
        steps = editing.with_message(steps, at, (document.changed(*edits) or document).message)
    if isinstance(name, str):
        word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(json.dumps(name)[1:-1])}(?![A-Za-z0-9])")
        steps = tuple(_in_calls(step, word, json.dumps(other)[1:-1]) for step in steps)
        if snapshot is not None and json.dumps(name) in snapshot.state_json:
            state = snapshot.state_json.replace(json.dumps(name), json.dumps(other))
            snapshot = structs.replace(snapshot, state_json=state)
    words = f"{words_for(name)} is {words_for(other)} throughout"
    return Candidate(KEEP, words, steps, incident.failing_step, snapshot=snapshot)


def _in_calls(step: Step, word: re.Pattern[str], other: str) -> Step:
    """Renames in recorded calls too, so that a request about the new identifier finds an answer."""

    def renamed(record: Record) -> Record:
        if not isinstance(record, Call) or not word.search(record.request_json):
            return record
        texts: dict[str, Any] = {
            field: word.sub(lambda _: other, getattr(record, field)) for field in ("request_json", "answer_json")
        }
        return structs.replace(record, **texts)

    records = tuple(map(renamed, step.records))
    return step if records == step.records else Step(step.opener, records)
