"""Which new statements the recorded rows determine. SQLite itself says what the right rows are."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.core import selects
from kreplay.tap.seams.calls.sql.implied import implied_result

ROWS = [(2, "tea", 5), (1, "jam", 5), (3, "oil", None)]


def run(sql, rows=ROWS):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE t (id, name, price)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        cursor = db.execute(sql)
        return {"columns": [column[0] for column in cursor.description], "rows": list(map(list, cursor))}


def parse(sql, parameters=(), seam="sqlite3"):
    return selects.parse(seam, json.dumps({"sql": sql, "parameters": parameters}))


def implied(asked, recorded, answer=None):
    both = parse(asked), parse(recorded)
    return implied_result(*both, answer or run(recorded)) if all(both) else None


@pytest.mark.parametrize(
    ("recorded", "asked", "order_is_open"),
    [
        ("SELECT id, name FROM t WHERE id = 1", "SELECT name AS label FROM t WHERE id = 1", False),
        ("SELECT * FROM t ORDER BY id", "SELECT price, id FROM t ORDER BY id LIMIT 2", False),
        ("SELECT id, name FROM t", "SELECT name FROM t", True),
        ("SELECT id, price FROM t ORDER BY price", "SELECT id, price FROM t ORDER BY price LIMIT 2", True),
        (
            "SELECT t.id FROM t WHERE price = 5 LIMIT 21",
            "SELECT t.id FROM t WHERE price = 5 ORDER BY t.id LIMIT 1",
            False,
        ),
        ("SELECT name FROM t WHERE id = 9 LIMIT 21", "SELECT name FROM t WHERE id = 9 ORDER BY name LIMIT 1", False),
        ("SELECT id FROM t WHERE id = 1 LIMIT 2", "SELECT id FROM t WHERE id = 1", False),
    ],
)
def test_the_recorded_rows_give_the_databases_result(recorded, asked, order_is_open):
    assert implied(asked, recorded) == (run(asked), order_is_open)


@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        ("SELECT id FROM t", "SELECT id, name FROM t"),
        ("SELECT id FROM t", "SELECT * FROM t"),
        ("SELECT id FROM t WHERE id = 1", "SELECT id FROM t WHERE id = 2"),
        ("SELECT id FROM t", "SELECT id FROM t LIMIT 1"),
        ("SELECT id FROM t ORDER BY id LIMIT 2", "SELECT id FROM t ORDER BY id LIMIT 3"),
        ("SELECT id FROM t ORDER BY id LIMIT 2", "SELECT id FROM t ORDER BY id DESC LIMIT 1"),
        ("SELECT id FROM t ORDER BY id", "SELECT id FROM t ORDER BY id LIMIT 1 OFFSET 1"),
        ("SELECT id FROM t WHERE id = 1", "SELECT id FROM t WHERE id = 1 ORDER BY misspelt"),
        ("SELECT id, name FROM t", "SELECT id, name FROM t ORDER BY name"),
        ("SELECT id, price FROM t WHERE id < 3", "SELECT id, price FROM t WHERE id < 3 ORDER BY price LIMIT 1"),
        ("SELECT name, max(id) FROM t", "SELECT name FROM t"),
        ("SELECT DISTINCT id, price FROM t", "SELECT DISTINCT price FROM t"),
        ("SELECT name, id FROM t ORDER BY 1", "SELECT id FROM t ORDER BY 1"),
        ("SELECT name AS id, price FROM t ORDER BY id", "SELECT price FROM t ORDER BY id"),
        ("SELECT id, name FROM t", "SELECT name AS id FROM t ORDER BY id"),
        ("SELECT id, name FROM t UNION SELECT 1, 2", "SELECT id FROM t UNION SELECT 1, 2"),
        ("SELECT id, name FROM t", "SELECT id -- , name\n FROM t"),
    ],
)
def test_anything_less_certain_gets_no_answer(recorded, asked):
    assert implied(asked, recorded) is None


def test_rows_that_were_never_fetched_stay_unknown():
    sql = "SELECT id, name FROM t ORDER BY id"
    answer = {"columns": ["id", "name"], "rows": [[1, "jam"]], "cut": "unread"}
    assert implied(f"{sql} LIMIT 1", sql, answer).answer == {"columns": ["id", "name"], "rows": [[1, "jam"]]}
    assert implied(f"{sql} LIMIT 2", sql, answer) is None
    assert implied("SELECT id FROM t ORDER BY id", sql, answer).answer["cut"] == "unread"


def test_parameters_are_compared_by_value():
    select = parse("SELECT a FROM t WHERE b = $2 LIMIT $1::INTEGER", [5, "x"], "asyncpg")
    assert select == parse("SELECT a FROM t WHERE b = %(b)s LIMIT 5", {"b": "x"}, "postgresql")
    assert select != parse("SELECT a FROM t WHERE b = ? LIMIT 5", ["y"])
    assert parse("SELECT a FROM t WHERE b = '%s'", ["x"], "mysql") is None


_STATEMENTS = st.builds(
    "SELECT {} FROM t{}{}".format,
    st.sampled_from(["*", "id", "id, price", "price, name, id", "price AS id", "count(*), id"]),
    st.sampled_from(["", " ORDER BY id", " ORDER BY price DESC, id", " ORDER BY 1", " ORDER BY name"]),
    st.sampled_from(["", " LIMIT 0", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1"]),
)
_TABLES = st.lists(st.tuples(st.integers(0, 5), st.sampled_from("aB"), st.none() | st.integers(0, 2)), max_size=4)


@given(_STATEMENTS, st.lists(_STATEMENTS, min_size=10, max_size=10), _TABLES)
def test_an_implied_result_is_the_databases(recorded, statements, rows):
    answer = run(recorded, rows)
    for asked in statements:
        if (result := implied(asked, recorded, answer)) and not result.order_is_open:
            assert result.answer == run(asked, rows)
