"""Reads and extends an answers file. People edit it, so an error names the entry and what is wrong with it."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from kreplay.infra.files import read_text, write_for_user
from kreplay.model import limits, text
from kreplay.model.errors import UsageError
from kreplay.replay.answers.forms import recorded_form
from kreplay.tap.core.recorded import as_text
from kreplay.tap.core.supplied import SuppliedAnswer

_HINT = "Mend or remove that entry. docs/verification.md shows each form."


class _File(msgspec.Struct, forbid_unknown_fields=True):
    answers: list[dict[str, Any]]
    format: Literal[1] = 1


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    call: str
    answer: Any
    request: Any = None
    request_body: str | None = None
    note: str = ""


def read_entries(path: Path) -> list[dict[str, Any]]:
    """The entries as they were typed. An empty file has none."""
    content = read_text(path)
    try:
        entries = (
            msgspec.convert(json.loads(content, object_pairs_hook=_once_each), _File).answers if content.strip() else []
        )
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        hint = 'It is JSON, in the form {"answers": [{"call": …, "request": …, "answer": …}]}.'
        raise UsageError(f"{path} is not an answers file: {str(error)[:200]}", hint) from None
    if len(entries) > limits.SUPPLIED_ANSWERS:
        hint = "One entry can answer many calls: remove the keys that vary from its request."
        raise UsageError(f"{path} has more than {limits.SUPPLIED_ANSWERS:,} answers", hint)
    return entries


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r} is there twice")
        fields[key] = value
    return fields


def read_answers(path: Path) -> tuple[SuppliedAnswer, ...]:
    answers = []
    for number, fields in enumerate(read_entries(path), 1):
        try:
            answers.append(_supplied(msgspec.convert(fields, _Entry)))
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise UsageError(f"{path}, answer {number}: {str(error)[:200]}", _HINT) from None
    return tuple(answers)


def _supplied(entry: _Entry) -> SuppliedAnswer:
    words = entry.call.strip().split(maxsplit=1)
    if len(words) != 2:
        raise ValueError('call needs a dependency and an operation, as in "http GET"')
    seam, operation = words[0].lower(), words[1]
    sent = None if entry.request_body is None else text.encode_exactly(entry.request_body)
    answer, received, adds_columns = recorded_form(seam, operation, entry.answer)
    return SuppliedAnswer(seam, operation, as_text(entry.request), sent, as_text(answer), received, adds_columns)


def write_entries(path: Path, entries: list[dict[str, Any]]) -> None:
    document = json.dumps({"format": 1, "answers": entries}, indent=2, ensure_ascii=False)
    write_for_user(path, text.encode(document + "\n"))  # it spells a lone surrogate as JSON does


def add_stub(path: Path, stub: dict[str, Any]) -> bool:
    """Makes the file if there is none. Returns False if it already has an entry for that request."""
    entries = read_entries(path) if path.exists() else []
    if any(all(entry.get(key) == stub.get(key) for key in ("call", "request", "request_body")) for entry in entries):
        return False
    write_entries(path, [*entries, stub])
    return True
