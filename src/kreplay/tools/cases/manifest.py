"""Reads and writes a case's manifest, NAME.kreplay.toml. People edit it, so errors name the file, key and remedy."""

# ruff: noqa: RUF009 (`_key` returns a dataclass field)

import difflib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields
from datetime import date, datetime
from pathlib import Path
from typing import Any

from kreplay.infra.files import read_text
from kreplay.model.errors import UsageError
from kreplay.model.payloads import printable
from kreplay.model.rules import Rules
from kreplay.model.verdicts import PASSING

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
SUFFIX = ".kreplay.toml"
VERDICTS = (*PASSING, "still_failing", "invariant_violated")  # the last two are for a known, unfixed bug
_NEWER_KEYS = ("build.answers",)  # written only when set, so that an older kreplay can read other cases
_FORMS = {"text": '"…"', "list": '["…"]', "table": '{ NAME = "…" }', "date": "2030-01-31"}


def _key(name: str, form: str, comment: str = "", required: bool = False) -> Any:
    """Declares a manifest field: its TOML key, its form (see `_FORMS`), and the comment written beside it."""
    metadata = {"key": name, "form": form, "comment": comment}
    if required:
        return field(metadata=metadata)
    return field(default_factory={"text": str, "list": tuple, "table": dict}.get(form, lambda: None), metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Each field names its TOML key. Keys outside any table come first, as TOML requires."""

    why: str = _key("why", "text", required=True)
    owner: str = _key("owner", "text", required=True)
    audience: str = _key("audience", "text", "who may see it; only a label, it is not enforced")
    fixture_id: str = _key("fixture_id", "text", "the hash of the fixture beside this file", required=True)
    origin: str = _key("origin.fixture", "text")
    service: str = _key("origin.service", "text")
    time: str = _key("origin.time", "text")
    failure: str = _key("origin.failure", "text")
    build_digest: str = _key("origin.build_digest", "text")
    folder: str = _key("build.folder", "text", "relative to this file", required=True)
    command: tuple[str, ...] = _key("build.command", "list", "leave empty to use the recorded command")
    environment: Mapping[str, str] = _key("build.environment", "table")
    answers: str = _key("build.answers", "text", "a file of supplied answers, relative to this file")
    verdict: str = _key("expect.verdict", "text", required=True)
    invariants: tuple[str, ...] = _key("expect.invariants", "list", "the build must declare these, and they must hold")
    allow: tuple[str, ...] = _key("expect.allow", "list", "harmless differences, as for --allow")
    substitutions: tuple[str, ...] = _key("fidelity.substitutions", "list", "values that were masked or redacted")
    approximations: tuple[str, ...] = _key("fidelity.approximations", "list", "what was cut, or never recorded")
    stale_after: date | None = _key("stale.after", "date")
    watched: Mapping[str, str] = _key("stale.when_changed", "table", "files of the build, and their digests")


_FIELDS = {known.metadata["key"]: known for known in fields(Manifest)}
_TABLES = {key.partition(".")[0] for key in _FIELDS if "." in key}


def read_manifest(path: Path) -> Manifest:
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "Fix that line; text goes in quotes.") from None
    given = list(_flattened(document))
    if (version := str(dict(given).get("format", FORMAT)).strip()) != str(FORMAT):
        raise UsageError(f"{path}: format is {version[:20]}, and this kreplay reads {FORMAT}", "Upgrade kreplay.")
    values: dict[str, Any] = {}
    for key, value in given:
        if key in _FIELDS and _FIELDS[key].name in values:
            raise UsageError(f"{path}: {key} is there twice", "Remove one.")
        if key in _FIELDS:
            values[_FIELDS[key].name] = _converted(path, key, value)
        elif key != "format":
            raise UsageError(f"{path}: there is no key {key[:60]}", _suggestion(key))
    for key, known in _FIELDS.items():
        if known.default_factory is MISSING and not values.get(known.name):
            raise UsageError(f"{path}: {key} is missing or empty", f"Add {_example(key)}.")
    values["verdict"] = _normalized(values["verdict"])
    if values["verdict"] not in VERDICTS:
        raise UsageError(f"{path}: expect.verdict cannot be {values['verdict'][:40]!r}", f"Use {', '.join(VERDICTS)}.")
    try:
        Rules(values.get("allow", ()))
    except UsageError as error:
        raise UsageError(f"{path}: in expect.allow, {error.message}", error.hint) from None
    return Manifest(**values | {"fixture_id": values["fixture_id"].lower()})


def _normalized(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _flattened(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each value under its dotted key, such as `build.folder`."""
    for name, value in document.items():
        if _normalized(name) in _TABLES and isinstance(value, dict):
            yield from ((f"{_normalized(name)}.{_normalized(key)}", inner) for key, inner in value.items())
        else:
            yield _normalized(name), value


def _example(key: str) -> str:
    table, _, name = key.rpartition(".")
    return f"{name} = {_FORMS[_FIELDS[key].metadata['form']]} " + (f"under [{table}]" if table else "at the top")


def _suggestion(key: str) -> str:
    by_name = {known.rpartition(".")[2]: known for known in _FIELDS}
    close = [by_name[name] for name in difflib.get_close_matches(key.rpartition(".")[2], by_name, 1, 0.75)]
    close += difflib.get_close_matches(key, _FIELDS, 1)
    return f"Did you mean {_example(close[0])}?" if close else f"The keys are {', '.join(_FIELDS)}."


def _converted(path: Path, key: str, value: Any) -> Any:
    """Checks a value against its key's form, and converts it to the field's type."""

    def is_text(item: object) -> bool:
        return isinstance(item, str) and "\0" not in item

    match _FIELDS[key].metadata["form"], value:
        case "text", str() if is_text(value):
            return value.strip()
        case "list", str() if is_text(value) and key != "build.command":
            return (value,)
        case "list", list() if all(map(is_text, value)):
            return tuple(value)
        case "table", dict() if all(
            is_text(item) and is_text(name) and "=" not in name for name, item in value.items()
        ):
            return value
        case "date", date():
            return value.date() if isinstance(value, datetime) else value
        case "date", str():
            try:
                return date.fromisoformat(value.strip())
            except ValueError:
                pass
    raise UsageError(f"{path}: {key} cannot be {value!r:.60}", f"Write {_example(key)}.")


def as_toml(manifest: Manifest) -> str:
    lines, current = ["# A regression case; `kreplay library run` and pytest replay it.", f"format = {FORMAT}"], ""
    for key, known in _FIELDS.items():
        table, _, name = key.rpartition(".")
        if table != current:
            lines, current = [*lines, "", f"[{table}]"], table
        value = getattr(manifest, known.name)
        if value is not None and (value or key not in _NEWER_KEYS):
            comment = known.metadata["comment"]
            lines.append(f"{name} = {_toml_value(value)}" + (f"  # {comment}" if comment else ""))
    return "\n".join([*lines, ""])


def _toml_value(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(printable(value, keep="\n\t"), ensure_ascii=False)
    if isinstance(value, dict):
        return "{" + ",".join(f" {_toml_value(name)} = {_toml_value(item)}" for name, item in value.items()) + " }"
    if isinstance(value, tuple):
        items = list(map(_toml_value, value))
        is_short = sum(map(len, items)) < 50
        return f"[{', '.join(items)}]" if is_short else "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    return str(value)
