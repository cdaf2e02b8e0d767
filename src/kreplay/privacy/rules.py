"""What to redact, as the user writes it in a TOML table."""

import difflib
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from kreplay.infra.files import read_text
from kreplay.model import limits
from kreplay.model.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ANY_ITEM = "*"  # in a path: an item of a list, or an entry of a table
_GLOB_KEYS = ("headers", "keys", "topics", "omit")
_KEYS = ("fields", *_GLOB_KEYS, "schemas")
_SEPARATOR = re.compile(r"[,;\n](?![^\[]*\])")  # but not inside a glob's brackets
_POSITION = re.compile(r"(field|column)\d+")
_EXAMPLE = 'Write, for example: fields = ["email"]'


def _plain(name: str) -> str:
    """first_name, firstName and First-Name are one name."""
    return re.sub(r"[\s_-]", "", name).lower()


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def _split(text: str) -> list[str]:
    """The rules in a text such as "email, phone"."""
    return [part.strip() for part in _SEPARATOR.split(text) if part.strip()] or [text]


def _readings(texts: Iterable[str]) -> list[str]:
    """Each text both split and whole, since a field's own name may have a comma in it."""
    return list(dict.fromkeys(reading for text in texts for reading in (*_split(text), text)))


@dataclass(frozen=True)
class RedactionRules:
    fields: tuple[str, ...] = ()  # PATH or SCOPE:PATH; a scope is a topic, a kind of call such as http, or state
    headers: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()  # topics whose message keys are replaced
    topics: tuple[str, ...] = ()  # topics in which every value is replaced
    omit: tuple[str, ...] = ()  # topics left out whole
    schemas: tuple[Path, ...] = ()

    @classmethod
    def from_table(cls, table: object, source: Path) -> "RedactionRules":
        """`source` is the file that held the table. Raises UsageError: a rule that is ignored would be a leak."""
        if not isinstance(table, Mapping):
            raise UsageError(f"{source}: the redaction rules are not a table", _EXAMPLE)
        lists: dict[str, Any] = {}
        for key, value in table.items():
            if (name := key.strip().lower()) not in _KEYS:
                close = difflib.get_close_matches(name, _KEYS, 1)
                hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(_KEYS)}."
                raise UsageError(f"{source}: the redaction rules have no key {key[:60]!r}", hint)
            items = [value] if isinstance(value, str) else value
            if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
                raise UsageError(f"{source}: {name} is not a list of names", f'Write {name} = ["…"].')
            lists[name] = (*lists.get(name, ()), *(item.strip() for item in items))
        schemas = tuple(source.parent / name.replace("\\", "/") for name in lists.pop("schemas", ()))
        return cls(**lists, schemas=schemas).checked(f"{source}: ")

    def checked(self, prefix: str = "") -> "RedactionRules":
        count = sum(len(_split(text)) for text in self.fields + self.headers + self.keys + self.topics + self.omit)
        if not count:
            raise UsageError(f"{prefix}there is no redaction rule", _EXAMPLE)
        if count > limits.REDACTION_RULES:
            message = f"{prefix}there are more than {limits.REDACTION_RULES:,} redaction rules"
            raise UsageError(message, "Join some with globs.")
        for text, (_, segments) in self._fields.items():
            if not segments:
                raise UsageError(f"{prefix}the rule {text[:80]!r} names no field", "Write PATH or TOPIC:PATH.")
        return self

    @cached_property
    def _globs(self) -> dict[str, list[str]]:
        return {kind: _readings(getattr(self, kind)) for kind in _GLOB_KEYS}

    @cached_property
    def _fields(self) -> dict[str, tuple[str, list[str]]]:
        parsed = {}
        for text in _readings(self.fields):
            scope, _, path = text.rpartition(":")
            names = re.sub(r"\[[\d*]*\]", ".", path).split(".")
            parsed[text] = scope.strip() or "*", [name for name in map(_plain, names) if name not in ("", "$")]
        return parsed

    def rules_covering(self, scope: str, path: tuple[str, ...]) -> list[str]:
        """The rules that cover this path. A rule's path may begin at any depth, and covers all that is inside."""
        names = [_plain(part) for name in path if name != ANY_ITEM for part in name.split(".")]
        return [
            text
            for text, (glob, wanted) in self._fields.items()
            if _matches(scope, [glob]) and _contains(names, wanted)
        ]

    def has_field_rule_for(self, scope: str) -> bool:
        return any(_matches(scope, [glob]) for glob, _ in self._fields.values())

    def has_numbered_rule_for(self, scope: str) -> bool:
        """Whether the user has said which fields matter in payloads whose fields have only numbers."""
        return any(_matches(scope, [glob]) and _POSITION.fullmatch(path[0]) for glob, path in self._fields.values())

    def covers_header(self, name: str) -> bool:
        return _matches(name, self._globs["headers"])

    def covers_key(self, topic: str) -> bool:
        return _matches(topic, self._globs["keys"])

    def covers_topic(self, topic: str) -> bool:
        return _matches(topic, self._globs["topics"])

    def omits(self, topic: str) -> bool:
        return _matches(topic, self._globs["omit"])

    def unmatched(self, used_fields: set[str], headers: set[str], topics: set[str]) -> list[str]:
        """The rules that matched nothing, given the field rules that did, and the headers and topics that were met."""
        found = [rule for text in self.fields for rule in _split(text) if not {rule, text} & used_fields]
        for kind in _GLOB_KEYS:
            met = headers if kind == "headers" else topics
            for text in getattr(self, kind):
                idle = (rule for rule in _split(text) if not any(_matches(name, (rule, text)) for name in met))
                found += [f"{kind} = {rule}" for rule in idle]
        return list(dict.fromkeys(found))


def _contains(names: list[str], wanted: list[str]) -> bool:
    """Whether `wanted` matches consecutive names. A `*` may also stand for a list's items, which have no name."""
    forms = (wanted, [name for name in wanted if name != ANY_ITEM] or wanted)
    return any(
        all(map(fnmatchcase, names[start:], form)) for form in forms for start in range(len(names) - len(form) + 1)
    )


class NoRules(UsageError):
    """The file is a valid pyproject.toml with no table of redaction rules."""


def read_rules(path: Path) -> RedactionRules:
    """From `[tool.kreplay.redact]`, from `[redact]`, or from a file that holds nothing but the rules."""
    try:
        table: Any = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}", _EXAMPLE) from None
    if path.name == "pyproject.toml" or _child(table, "tool") is not None:
        table = _child(_child(_child(table, "tool"), "kreplay"), "redact")
        if table is None:
            raise NoRules(f"{path} has no table [tool.kreplay.redact]", f"Add it. {_EXAMPLE}")
    elif len(table) == 1 and _child(table, "redact") is not None:
        table = _child(table, "redact")
    return RedactionRules.from_table(table, path)


def _child(table: object, name: str) -> object:
    entries = table.items() if isinstance(table, dict) else ()
    return next((value for key, value in entries if key.strip().lower() == name), None)
