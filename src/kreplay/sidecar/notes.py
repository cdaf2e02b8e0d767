"""Parses and validates a ring's notes lane: the prologue, snapshots and failures, without decoding any step."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from kreplay.model.records import Failure, Record
from kreplay.model.wire import from_tap
from kreplay.sidecar.rings import BadRing
from kreplay.storage.journal.cut import Mark
from kreplay.tap.core import wire

_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
_Id = Annotated[int, msgspec.Meta(ge=-1, le=(1 << 63) - 1)]
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
_FAILURE = tuple[int, _Count, _Count, _Id, _Id, _Time, Annotated[int, msgspec.Meta(ge=0, le=1 << 32)], _Count, Any]
_SNAPSHOT = tuple[int, _Count, _Count, _Count, Any]


@dataclass(frozen=True)
class Note:
    """One entry of the lane. Each `as_…` method raises BadRing if the note is of another kind."""

    end: int  # the position in the lane just after this note
    data: bytes
    fields: list[Any]

    @property
    def tag(self) -> int:
        return int(self.fields[0])

    def as_record(self) -> Record:
        return _record(self.fields)

    def as_snapshot(self) -> tuple[int, int, int, Any]:
        """Its position, the messages and empty polls before it, and its record or the name of its file."""
        _, position, messages, empty_polls, body = self._checked(_SNAPSHOT)
        return position, messages, empty_polls, body

    def as_failure(self) -> tuple[Mark, int]:
        """The failure with its position, and a count of repeats, which is 0 unless the note only counts them."""
        _, position, end, thread, client, when, repeats, lost, raw = self._checked(_FAILURE)
        if not isinstance(failure := _record(raw), Failure):
            raise BadRing("a failure's note holds no failure")
        return Mark(failure, when, position, end, thread, None if client < 0 else client, lost), repeats

    def _checked(self, shape: Any) -> Any:
        try:
            return msgspec.convert(self.fields, shape)
        except msgspec.ValidationError:
            raise BadRing("a note is malformed") from None


def parse(data: bytes, start: int) -> list[Note]:
    notes, at = [], 0
    try:
        for end, fields in wire.decode(data):
            if not isinstance(fields, list) or not fields or not isinstance(fields[0], int):
                raise BadRing("a note is not a record")
            notes.append(Note(start + end, data[at:end], fields))
            at = end
    except wire.WireError as error:
        raise BadRing(str(error)) from None
    return notes


def _record(fields: Any) -> Record:
    try:
        return from_tap(fields)
    except wire.WireError as error:
        raise BadRing(str(error)) from None
