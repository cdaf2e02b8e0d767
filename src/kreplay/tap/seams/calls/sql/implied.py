"""Works out the result of a new SELECT from that of a recorded one, where the recorded rows determine it.

The two must read the same rows: all from FROM to ORDER BY is the same, parameters included. The new one may leave out
or reorder plain columns, set a lower limit, or sort a whole result by its integer columns. Nothing else is derived.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ....core.selects import Item, Select, Tokens, column_name, unquoted
from ..common import UNREAD
from .common import SqlAnswer

_INTEGER_TYPES = (20, 21, 23)  # PostgreSQL's
_PER_COLUMN = ("columns", "types", "description")
_EVERY_COLUMN = (Item(("*",), None),)

Row = list[Any]


class Implied(NamedTuple):
    answer: SqlAnswer
    order_is_open: bool  # the database would have been free to give other rows first


class _Undetermined(Exception):
    pass


def implied_result(
    asked: Select, recorded: Select, answer: SqlAnswer, added: SqlAnswer | None = None
) -> Implied | None:
    """`added` holds one row of further columns, whose values the user has supplied for every row."""
    same_rows = (asked.source, asked.offset, asked.locking) == (recorded.source, recorded.offset, recorded.locking)
    if not same_rows or "columns" not in answer or "more" in answer or answer.get("cut") not in (None, UNREAD):
        return None
    try:
        return _Derivation(asked, recorded, answer, added or {}).result()
    except _Undetermined:
        return None


class _Derivation:
    def __init__(self, asked: Select, recorded: Select, answer: SqlAnswer, added: SqlAnswer) -> None:
        self._asked, self._recorded = asked, recorded
        self._answer: dict[str, Any] = dict(answer)
        self._added: dict[str, Any] = dict(added)
        self._rows: list[Row] = self._answer.get("rows", [])
        self._items = recorded.items  # one for each recorded column
        if recorded.items == _EVERY_COLUMN:
            # A name with capitals may need quotes, and then the bare name would be an error.
            self._items = tuple(Item((name if name.islower() else f'"{name}"',), None) for name in answer["columns"])
        limit = recorded.limit
        self._has_every_row = "cut" not in answer and (limit is None or len(self._rows) < limit)

    def result(self) -> Implied:
        asked, result = self._asked, self._answer.copy()
        rows, is_sorted = self._rows, asked.order != self._recorded.order
        if is_sorted:
            rows = self._sorted()
        is_limited = asked.limit != self._recorded.limit and asked.limit is not None and asked.limit <= len(rows)
        drops_rows = is_limited and not (self._has_every_row and asked.limit == len(rows))
        if is_limited:
            if drops_rows and not asked.order:
                raise _Undetermined
            rows = rows[: asked.limit]
            result.pop("cut", None)
        elif asked.limit != self._recorded.limit and not self._has_every_row:
            raise _Undetermined
        result["rows"] = rows
        if asked.items != self._recorded.items:
            self._project(result)
        if is_limited and result.get("count", -1) >= 0:
            result["count"] = len(rows)
        if is_limited and "status" in result:
            result["status"] = f"SELECT {len(rows)}"
        order_is_open = not is_sorted and (drops_rows or len(rows) > 1) and not self._ties_are_ruled_out()
        answer: Any = result
        return Implied(answer, order_is_open)

    def _position(self, expression: Tokens) -> int | None:
        """Where the recorded rows hold this expression."""
        found = [index for index, item in enumerate(self._items) if item.expression == expression]
        return found[0] if len(found) == 1 and len(self._items) == len(self._answer["columns"]) else None

    # Rows

    def _order_keys(self) -> list[tuple[int, bool]]:
        """For each key of the new ORDER BY: its column, and whether it descends."""
        keys = []
        for key in self._asked.order:
            direction = key[-1].upper()
            expression = key[:-1] if direction in ("ASC", "DESC") else key
            position = self._position(expression)
            is_alias = any(item.alias and (item.alias,) == expression != item.expression for item in self._asked.items)
            if position is None or column_name(expression) is None or is_alias:
                raise _Undetermined
            keys.append((position, direction == "DESC"))
        return keys

    def _integer(self, row: Row, position: int) -> int:
        """Only integers sort alike in Python and in every database."""
        cell, types = row[position], self._answer.get("types")
        if types and types[position][0] in _INTEGER_TYPES and isinstance(cell, str) and "binary" not in self._answer:
            return int(cell)
        if type(cell) is not int:
            raise _Undetermined
        return cell

    def _ranks(self) -> list[tuple[int, ...]]:
        """Each recorded row's place in the new order. No two are equal."""
        keys = self._order_keys()
        ranks = [tuple(self._integer(row, at) * (-1 if down else 1) for at, down in keys) for row in self._rows]
        if len(set(ranks)) < len(ranks):
            raise _Undetermined
        return ranks

    def _sorted(self) -> list[Row]:
        if not self._has_every_row or self._asked.offset:
            raise _Undetermined
        if len(self._rows) <= 1:
            self._order_keys()  # the keys must still be columns that are known to exist
            return self._rows
        return [row for _, row in sorted(zip(self._ranks(), self._rows, strict=True))]

    def _ties_are_ruled_out(self) -> bool:
        limit = self._asked.limit
        knows_the_next_row = self._has_every_row or (limit is not None and limit < len(self._rows))
        try:
            return bool(self._asked.order and self._ranks()) and knows_the_next_row
        except _Undetermined:
            return False

    # Columns

    def _project(self, result: dict[str, Any]) -> None:
        self._require_same_meaning()
        positions = [self._source_of(item) for item in self._asked.items]
        for key in _PER_COLUMN:
            if key in result:
                known = [*result[key], *self._added.get(key, ())]
                result[key] = [known[position] for position in positions]
        for index, item in enumerate(self._asked.items):
            if item not in self._items:
                result["columns"][index] = self._name_of(item)
        added_cells = self._added.get("rows", [[]])[0]
        result["rows"] = [[[*row, *added_cells][position] for position in positions] for row in result["rows"]]

    def _require_same_meaning(self) -> None:
        """An aggregate changes how many rows there are, and later clauses can name an item by its alias or number."""
        asked = self._asked
        later = [*asked.source, *(token for key in asked.order for token in key)]
        words = {unquoted(token).upper() for token in later}
        if "GROUP" in words or any(key[0].isdigit() for key in asked.order):
            raise _Undetermined
        for item in set(asked.items) ^ set(self._items):
            name = column_name(item.expression)
            if name is None or (item.alias and item.name != name and str(item.name).upper() in words):
                raise _Undetermined

    def _source_of(self, item: Item) -> int:
        """The item's place among the recorded columns, followed by the added ones."""
        if (position := self._position(item.expression)) is not None:
            return position
        if item.name not in self._added.get("columns", ()) or "binary" in self._answer:
            raise _Undetermined
        return len(self._answer["columns"]) + int(self._added["columns"].index(item.name))

    @staticmethod
    def _name_of(item: Item) -> str:
        """Databases disagree on the case of a name that has no quotes."""
        written = item.alias or item.expression[-1]
        if written == unquoted(written) != written.lower():
            raise _Undetermined
        return unquoted(written)
