"""Splits a simple SELECT into its parts, so that two of them can be compared. Any other statement is refused.

Each placeholder becomes a token that holds its parameter's value, so statements that number their parameters
differently still compare equal.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

Tokens = tuple[str, ...]

VALUE = "\0"  # starts the token of a parameter; the rest is its value as JSON
_PERCENT = r"%\((?P<name>\w+)\)[sbt]|%[sbt]"
# By seam
PLACEHOLDERS = {
    "sqlite3": r"\?(?P<number>\d+)?|[:@$](?P<name>\w+)",
    "postgresql": _PERCENT,
    "mysql": _PERCENT,
    "asyncpg": r"\$(?P<number>\d+)",
}
# Comments, backslashes, variables and dollar quotes differ between databases, so they are left out and refused.
_TOKEN = r"""'(?:[^'\\]|'')*'|"[^"\\]+"|`[^`]+`|\w+|::|%%|(?!--|/\*)[-+*/%<>=!~|&^.,()\[\]]"""
_NAME = r"""[^\W\d]\w*|"[^"]+"|`[^`]+`"""
_CLAUSES = ("FROM", "ORDER", "LIMIT", "OFFSET", "FOR")
_REFUSED = ("DISTINCT", "DISTINCTROW", "UNION", "INTERSECT", "EXCEPT", "FETCH", "LOCK")
_LONGEST_SQL = 20_000


class Item(NamedTuple):
    """One entry of the select list."""

    expression: Tokens
    alias: str | None

    @property
    def name(self) -> str | None:
        """The name of its column in the result, if the statement shows that."""
        return unquoted(self.alias) if self.alias else column_name(self.expression)


class Select(NamedTuple):
    items: tuple[Item, ...]
    source: Tokens  # from FROM up to ORDER BY: it decides which rows there are
    order: tuple[Tokens, ...]  # the keys of ORDER BY
    limit: int | None
    offset: int
    locking: Tokens  # what follows FOR, as in FOR UPDATE


class _NotSimple(Exception):
    pass


def unquoted(name: str) -> str:
    return name.strip('"`')


def column_name(expression: Tokens) -> str | None:
    """The last name in `column` or `table.column`. None for any other expression."""
    is_path = len(expression) % 2 == 1 and all(token == "." for token in expression[1::2])
    if is_path and all(re.fullmatch(_NAME, token) for token in expression[::2]):
        return unquoted(expression[-1])
    return None


def parse(seam: str, request: str, with_values: bool = True) -> Select | None:
    """`request` is a CALL record's. Without `with_values`, parameters count as equal, apart from a limit or offset."""
    data = json.loads(request)
    if seam not in PLACEHOLDERS or not isinstance(data, dict) or not set(data) <= {"sql", "parameters"}:
        return None
    try:
        select = _split(tuple(_tokens(seam, str(data.get("sql")), data.get("parameters", []))))
    except _NotSimple:
        return None
    if with_values:
        return select
    return select._replace(source=tuple(VALUE if token.startswith(VALUE) else token for token in select.source))


def select_list(seam: str, sql: str) -> tuple[Item, ...]:
    """The items of a statement whose parameters are not known yet. Empty if it is not a simple SELECT."""
    select = parse(seam, json.dumps({"sql": re.sub(PLACEHOLDERS[seam], "0", sql)}))
    return select.items if select else ()


def _tokens(seam: str, sql: str, parameters: object) -> Iterator[str]:
    if len(sql) > _LONGEST_SQL or not isinstance(parameters, list | dict):
        raise _NotSimple
    values: Mapping[object, object] = parameters if isinstance(parameters, dict) else dict(enumerate(parameters, 1))
    unused, position = set(values), 0
    pattern = rf"(?P<placeholder>{PLACEHOLDERS[seam]})|(?P<token>{_TOKEN})|\S"
    for match in re.finditer(pattern, sql.rstrip("; ")):
        parts = match.groupdict()
        if parts["token"]:
            yield match[0]
            continue
        position = int(parts.get("number") or position + 1)
        key = parts.get("name") or position
        if not parts["placeholder"] or key not in values:
            raise _NotSimple
        unused.discard(key)
        yield VALUE + json.dumps(values[key])
    if unused:  # a driver may fill in a placeholder even inside quotes
        raise _NotSimple


def _with_depth(tokens: Tokens) -> Iterator[tuple[str, int]]:
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[")) - (token in (")", "]"))
        yield token, depth


def _split(tokens: Tokens) -> Select:
    if not tokens or tokens[0].upper() != "SELECT":
        raise _NotSimple
    current: list[str] = []
    found = {"SELECT": current}
    for token, depth in _with_depth(tokens[1:]):
        word = token.upper() if depth == 0 else ""
        if word in _REFUSED or word in found:
            raise _NotSimple
        if word in _CLAUSES:
            current = found[word] = []
        else:
            current.append(token)
    clauses = {word: tuple(clause) for word, clause in found.items()}
    if "FROM" not in clauses or list(clauses)[1:] != [word for word in _CLAUSES if word in clauses]:
        raise _NotSimple
    return Select(
        items=tuple(map(_item, _between_commas(clauses["SELECT"]))),
        source=clauses["FROM"],
        order=_between_commas(clauses["ORDER"][1:]) if "ORDER" in clauses else (),
        limit=_count(clauses["LIMIT"]) if "LIMIT" in clauses else None,
        offset=_count(clauses.get("OFFSET", ("0",))),
        locking=clauses.get("FOR", ()),
    )


def _between_commas(tokens: Tokens) -> tuple[Tokens, ...]:
    parts: list[list[str]] = [[]]
    for token, depth in _with_depth(tokens):
        if token == "," and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    if not all(parts):
        raise _NotSimple
    return tuple(map(tuple, parts))


def _item(tokens: Tokens) -> Item:
    if len(tokens) > 2 and tokens[-2].upper() == "AS":
        return Item(tokens[:-2], tokens[-1])
    return Item(tokens, None)


def _count(tokens: Tokens) -> int:
    """The number after LIMIT or OFFSET. SQLAlchemy casts it for some drivers."""
    match = re.fullmatch(rf"{VALUE}?([0-9]{{1,18}})( :: INTEGER)?", " ".join(tokens))
    if match is None:
        raise _NotSimple
    return int(match[1])
