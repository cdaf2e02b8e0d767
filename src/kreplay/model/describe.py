"""Formats records for people: each as one line of text, or as JSON with its payloads decoded."""

import json
from typing import Any

import msgspec

from kreplay.model import failures, payloads, records
from kreplay.model.fixture import Fixture
from kreplay.model.payloads import show
from kreplay.model.records import Record

STARTS = {"genesis": "the start of the run", "snapshot": "a snapshot"}


def kind_of(record: Record) -> str:
    return type(record).__name__.lower()


def as_json(seq: int, record: Record) -> dict[str, Any]:
    return {"seq": seq, "record": kind_of(record), **_plain(record)}


def _plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        return {name.removesuffix("_json"): _embedded(it) if "_json" in name else _plain(it) for name, it in fields}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value - value != 0:  # JSON has no NaN or infinity
        return str(value)
    return payloads.for_json(value) if isinstance(value, bytes) else value


def _embedded(text: str | None) -> Any:
    """The data in a field that holds JSON text, or the text itself if it does not parse."""
    try:
        return text and json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def place(at: dict[str, Any]) -> str:
    """Where a step's messages came from."""
    if at["topic"] is not None:
        return f"{at['topic']}[{at['partition']}] offset {at['offset']}"
    return f"a batch of {len(at['batch'])} messages" if "batch" in at else "a step with no message"


def failure_place(fixture: Fixture, index: int) -> str:
    if not 0 <= index < len(fixture.steps):
        return "before the first poll" if index < 0 else "in an empty poll after the last step"
    return f"seq {fixture.seq_of(index)}, {place(fixture.at(index))}"


def _content(item: records.Message | records.Output, most: int) -> str:
    parts = [] if item.key is None else [f"key {show(item.key, 60)}"]
    parts += [f"{payloads.shorten(header.name, 40)}: {show(header.value, 60)}" for header in (item.headers or ())[:20]]
    return "  ".join([*parts, show(item.value, most)])


def message_line(message: records.Message, most: int = 200) -> str:
    where = f"{message.topic}[{message.partition}]@{message.offset}"
    if message.error_json:
        return f"{where}  error {payloads.shorten(message.error_json, most)}"
    return f"{where}  {_content(message, most)}" + ("  (its headers cannot be read)" if message.unreadable_json else "")


def lines(record: Record, most: int = 200) -> list[str]:
    """`most` bounds each payload. A poll has a line for each message."""
    if isinstance(record, records.Poll):
        nothing = f"raised {payloads.shorten(record.error_json, most)}" if record.error_json else "nothing"
        return [message_line(message, most) for message in record.messages] or [nothing]
    return [_line(record, most)]


def _line(record: Record, most: int) -> str:
    def short(text: str) -> str:
        return payloads.shorten(text, most)

    match record:
        case records.Output():
            return f"{record.topic}  " + (
                f"refused: {short(record.error_json)}" if record.error_json else _content(record, most)
            )
        case records.Read():
            value = f"0x{record.value[:32].hex()}" if isinstance(record.value, bytes) else record.value
            return f"{record.source} → {short(str(value))}  ({record.site.partition('#')[0]})"
        case records.Call():
            outcome = f"raised {short(record.error_json)}" if record.error_json else f"→ {short(record.answer_json)}"
            sent, received = ("" if body is None else f" {show(body, most)}" for body in (record.sent, record.received))
            return f"{record.seam} {record.operation} {short(record.request_json)}{sent} {outcome}{received}"
        case records.Callback():
            return f"{record.name} {short(record.arguments_json)}"
        case records.Delivery():
            return (
                f"failed: {short(record.error_json)}"
                if record.error_json
                else f"to [{record.partition}]@{record.offset}"
            )
        case records.Failure():
            return f"{record.kind}  {short(failures.summary(record))}"
        case records.Omission():
            return f"{record.subject}: {record.reason}"
        case records.Gap():
            return f"{record.records or 'some'} records were lost"
        case records.Snapshot():
            return f"{len(record.state_json):,} bytes of state"
        case records.Code():
            return short(", ".join(name for name, _ in record.files))
        case records.Process():
            return short(" ".join(["python", *record.arguments]))
        case _:
            return f"run {getattr(record, 'run', '')}"


def layer_name(layer: str) -> str:
    """How reports name a layer of the sandbox. JSON keeps the internal names."""
    return {"seams": "stand-in clients", "warden": "connection monitor"}.get(layer, layer)
