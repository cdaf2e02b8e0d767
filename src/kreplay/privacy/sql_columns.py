"""Finds the columns that each value of a SQL statement is stored in or compared with. Needs the `sql` extra."""

import logging
from collections.abc import Iterator
from functools import lru_cache

import sqlglot
from sqlglot import exp

# It would log a statement that it cannot parse. The caller handles those.
logging.getLogger("sqlglot").disabled = True

_DIALECTS = {"postgresql": "postgres", "asyncpg": "postgres", "mysql": "mysql", "sqlite3": "sqlite"}


@lru_cache(maxsize=1_024)
def columns_of_values(numbered_sql: str, database: str) -> dict[int, list[str]]:
    """By a value's number, the names that it belongs to. A value that the parser did not place is not listed.

    In `numbered_sql` each literal and each placeholder has been replaced by its number, in quotes or without.
    """
    try:
        statements = sqlglot.parse(numbered_sql, read=_DIALECTS.get(database))
    except Exception:  # unusual statements make it raise more than its own errors
        return {}
    # A statement that sqlglot does not know is a Command, which holds the rest of its text as one literal.
    known = (statement for statement in statements if statement and not isinstance(statement, exp.Command))
    literals = (literal for statement in known for literal in statement.find_all(exp.Literal))
    return {int(literal.name): list(_names_for(literal)) for literal in literals if literal.name.isdecimal()}


def _names_for(literal: exp.Expr) -> Iterator[str]:
    """Goes up to the nearest comparison or assignment, or to the value's place in a row that is inserted."""
    node = literal
    while (parent := node.parent) is not None and not isinstance(parent, exp.Limit | exp.Offset):
        if isinstance(parent, exp.Predicate):  # sqlglot also parses `SET column = value` as a comparison
            yield from _names_in(parent)
            return
        if isinstance(parent, exp.Func | exp.Binary):  # as in coalesce(email, 'none'), or json_object('email', ?)
            yield from _names_in(parent)
        elif isinstance(parent, exp.Alias):
            yield parent.alias
        elif isinstance(parent, exp.ColumnDef):  # its default
            yield parent.name
        elif isinstance(parent, exp.Tuple | exp.Select) and node.arg_key == "expressions":
            yield from _columns_at(parent, node.index or 0)
        node = parent


def _names_in(expression: exp.Expr) -> Iterator[str]:
    """Its columns, and the keys of JSON that it reads."""
    return (found.name for found in expression.find_all(exp.Column, exp.JSONPathKey))


def _columns_at(row: exp.Expr, position: int) -> Iterator[str]:
    """The name of a row's column, where an INSERT or an alias lists the columns."""
    direct = row.parent.parent if isinstance(row.parent, exp.Values) else row.parent
    owner = row.parent
    while owner is not None:
        lists = [owner.args.get("alias"), owner.this if isinstance(owner, exp.Insert) else None]
        if isinstance(owner, exp.Insert) and isinstance(owner.this, exp.Table):  # INSERT INTO t AS alias (columns)
            lists.append(owner.this.args.get("alias"))
        for listed in lists:
            if isinstance(listed, exp.Schema | exp.TableAlias):
                columns = listed.expressions if isinstance(listed, exp.Schema) else listed.columns
                # Rows that pass through a subquery may be reordered on the way, so any of the columns may get it.
                is_direct = owner is row.parent or owner is direct
                yield from (column.name for column in (columns[position : position + 1] if is_direct else columns))
        owner = owner.parent
