"""Takes a visitor through every record of a fixture that can hold the service's data."""

from dataclasses import replace
from functools import cache
from typing import TypeVar

from msgspec import structs

from kreplay.formats.known import Formats
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Call, Failure, Message, MessageHeader, Omission, Output, Poll, Read, Record
from kreplay.privacy.calls import Calls
from kreplay.privacy.locations import ERROR_TEXT, Cover, Location, Visitor
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.rules import RedactionRules
from kreplay.privacy.values import Values
from kreplay.storage.journal.packing import map_steps

_WithPayload = TypeVar("_WithPayload", Message, Output)
_SCHEMA_HEADERS = ("__value_schema_id", "__key_schema_id")


class Traversal:
    def __init__(self, rules: RedactionRules, formats: Formats, visitor: Visitor) -> None:
        self._rules, self._visitor = rules, visitor
        self.payloads = Payloads(rules, formats, visitor)
        self._values = Values(self.payloads)
        self.calls = Calls(self.payloads, self._values)
        self.left_out: set[str] = set()
        self.topics: set[str] = set()
        self._locations = cache(self._locations_in)

    def fixture(self, fixture: Fixture) -> Fixture:
        snapshot = fixture.snapshot and structs.replace(
            fixture.snapshot,
            state_json=self._values.snapshot(fixture.snapshot.state_json),
            omissions=tuple(map(self._omission, fixture.snapshot.omissions)),
        )
        header = structs.replace(fixture.header, failure=self._failure(fixture.failure))
        prologue, steps = tuple(map(self._record, fixture.prologue)), map_steps(self._step, fixture.steps)
        return replace(fixture, header=header, prologue=prologue, snapshot=snapshot, steps=steps, id="")

    def _step(self, step: Step) -> Step:
        records = [self._record(record) for record in step.records]
        if not isinstance(step.opener, Poll):
            return Step(step.opener, tuple(records))
        messages = [one for one in map(self._message, step.messages) if (one.topic or "") not in self.left_out]
        if step.messages and not messages:  # all were left out, so what the service did with them goes too
            records = [record for record in records if not isinstance(record, Output | Call | Read | Failure)]
        return Step(structs.replace(step.opener, messages=tuple(messages)), tuple(records))

    def _record(self, record: Record) -> Record:
        match record:
            case Output():
                return self._message(record)
            case Call():
                return self.calls.call(record)
            case Failure():
                return self._failure(record)
            case Omission():
                return self._omission(record)
        return record

    def _locations_in(self, topic: str, is_output: bool) -> tuple[Location, Location]:
        """Those of a message's key and of its value."""
        rules, location = self._rules, Location(topic, from_service=is_output)
        self.topics.add(topic)
        if rules.omits(topic):
            self.left_out.add(topic)
            location = location.covered(Cover.UNREADABLE)
        elif rules.covers_topic(topic):
            location = location.covered()
        return location.covered() if rules.covers_key(topic) else location, location

    def _message(self, item: _WithPayload) -> _WithPayload:
        payloads = self.payloads
        key_location, location = self._locations(item.topic or "", isinstance(item, Output))
        if location.from_service and location.scope in self.left_out:
            # Its values came from other records, and are collected there if a rule covers them.
            return structs.replace(item, key=None, value=None, headers=None)
        key = payloads.key(item.key, key_location)
        value = payloads.payload(item.value, location, {header.name: header.value for header in item.headers or ()})
        headers = item.headers and tuple(self._header(header, location) for header in item.headers)
        return structs.replace(item, key=key, value=value, headers=headers)

    def _header(self, header: MessageHeader, location: Location) -> MessageHeader:
        if not header.value or header.name in _SCHEMA_HEADERS:
            return header
        return MessageHeader(header.name, self.payloads.blob(header.value, self.payloads.header(header.name, location)))

    def _failure(self, failure: Failure) -> Failure:
        leaf = self._visitor.leaf
        return structs.replace(
            failure, message=leaf(failure.message, ERROR_TEXT), traceback=leaf(failure.traceback, ERROR_TEXT)
        )

    def _omission(self, omission: Omission) -> Omission:
        if omission.kind == "redacted":
            return omission
        return Omission(
            omission.kind, *(self._visitor.leaf(text, ERROR_TEXT) for text in (omission.subject, omission.reason))
        )
