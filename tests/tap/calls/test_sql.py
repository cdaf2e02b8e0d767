"""sqlite3, and psycopg against a real PostgreSQL; directly, through pools, and under SQLAlchemy."""

import sqlite3

import pytest
from support.dependencies import borrowed, calls, python

from kreplay.tap.core import limits

SQLITE = """
import sqlite3, datetime
class Counting(sqlite3.Connection):
    def execute(self, *arguments):
        return super().execute(*arguments)
db = sqlite3.connect(os.environ["FILE"], factory=Counting, detect_types=sqlite3.PARSE_DECLTYPES)
db.executescript("PRAGMA journal_mode=WAL; "
                 "CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, n UNIQUE, b, day DATE)")
db.row_factory = sqlite3.Row
for n in events():
    with db:
        cursor = db.execute("INSERT INTO t (n, b, day) VALUES (?, ?, ?)", (n, os.urandom(3), datetime.date.today()))
        out(cursor.lastrowid, cursor.rowcount, db.in_transaction)
    out(dict(db.execute("SELECT *, random() AS r FROM t ORDER BY id DESC").fetchone()), db.in_transaction)
    cursor = db.cursor()
    cursor.row_factory = None
    cursor.executemany("UPDATE t SET b = :b WHERE n = :n", ({"n": n - i, "b": i / 2} for i in range(3)))
    out(cursor.rowcount, cursor.execute("UPDATE t SET b = random() WHERE n = ? RETURNING b", (n,)).fetchall())
    db.rollback() if n % 2 else db.commit()
    cursor.execute("SELECT n, b FROM t ORDER BY id DESC LIMIT 4")
    out(cursor.description, cursor.fetchmany(2), list(cursor), cursor.fetchone())
    for sql, value in (("INSERT INTO t (n) VALUES (?)", n), ("SELECT ? FROM nowhere", 1), ("SELECT ?", {})):
        try:
            with db:
                db.execute(sql, (value,))
        except sqlite3.Error as error:
            out(error, getattr(error, "sqlite_errorname", None))
    time.sleep(0.02)
"""
PSYCOPG = """
import psycopg, uuid, decimal
from psycopg import sql
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb
db = psycopg.connect(os.environ["DATABASE_URL"])
db.execute("CREATE TABLE t (id serial, n int UNIQUE, doc jsonb, at timestamptz DEFAULT now(), u uuid, d numeric(9, 2))")
db.commit()
for n in events():
    with db.transaction():
        values = n, Jsonb({"n": [n]}), uuid.uuid4(), decimal.Decimal(n) / 3
        out(db.execute("INSERT INTO t (n, doc, u, d) VALUES (%s, %s, %s, %s) RETURNING *", values).fetchone())
        try:
            with db.transaction():
                db.execute("INSERT INTO t (n) VALUES (%(n)s)", {"n": n})
        except psycopg.errors.UniqueViolation as error:
            out(str(error), error.sqlstate, error.diag.constraint_name)
    for binary in (False, True):
        with db.cursor(row_factory=dict_row, binary=binary) as cursor:
            query = sql.SQL("SELECT *, random(), int4range(1, n + 1), ARRAY[n], '\\\\xff'::bytea, "
                            "{} AS s FROM {} ORDER BY id DESC")
            cursor.execute(query.format("it's a \\\\", sql.Identifier("t")))
            out(cursor.fetchmany(2), cursor.rowcount, cursor.statusmessage, cursor.description)
    cursor = db.cursor()
    cursor.executemany("UPDATE t SET d = d + 1 WHERE n = %s", ((n - i,) for i in range(3)))
    out(cursor.rowcount, db.info.transaction_status)
    cursor.executemany("UPDATE t SET d = d + 1 WHERE n = %s RETURNING d", [(n,), (n,)], returning=True)
    out(cursor.fetchall(), cursor.nextset(), cursor.fetchall())
    db.commit()
    for wrong, values in (("SELECT %s", [object]), ("SELECT 1 / 0", None), ("SELECT 1", None)):
        try:
            db.execute(wrong, values)
        except psycopg.Error as error:
            out(type(error), db.info.transaction_status)
    db.rollback()
    time.sleep(0.02)
"""
POOL = """
from psycopg_pool import ConnectionPool
def configure(db):
    db.execute("SELECT set_config('application_name', 'tiny', false)")
    db.execute("CREATE TABLE IF NOT EXISTS t (id serial, n int)")
    db.commit()
pool = ConnectionPool(os.environ["DATABASE_URL"], min_size=0, max_size=2, configure=configure, open=True,
                      check=ConnectionPool.check_connection)
for n in events():
    with pool.connection() as db:
        out(db.execute("INSERT INTO t (n) VALUES (%s) RETURNING id, random()", [n]).fetchone())
    time.sleep(0.02)
"""
ASYNC = """
import asyncio, psycopg
async def main():
    db = await psycopg.AsyncConnection.connect(os.environ["DATABASE_URL"], autocommit=True)
    await db.execute("CREATE TABLE t (n int)")
    for n in events():
        async with db.transaction(), db.cursor() as cursor:
            await cursor.executemany("INSERT INTO t VALUES (%s)", [[n], [-n]])
            out([row async for row in await cursor.execute("SELECT count(*), now() FROM t")])
        try:
            await asyncio.wait_for(db.execute("SELECT pg_sleep(5)"), 0.03)
        except asyncio.TimeoutError:
            out("gave up")
asyncio.run(main())
"""
MODEL = """
import datetime, uuid
from sqlalchemy import create_engine, func, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
class Base(DeclarativeBase):
    pass
class T(Base):
    __tablename__ = "t"
    id: Mapped[int] = mapped_column(primary_key=True)
    n: Mapped[int]
    u: Mapped[uuid.UUID] = mapped_column(default=uuid.uuid4)
    at: Mapped[datetime.datetime] = mapped_column(default=datetime.datetime.now)
def handle(session, n):
    session.add_all([row := T(n=n), T(n=-n)])
    with session.begin_nested():
        row.n += 1
    session.commit()
    out(row.id, row.u, row.at, session.scalar(select(func.sum(T.id))))
    time.sleep(0.02)
"""
# The engine first connects in a step, which a window that starts from a snapshot does not hold.
ALCHEMY = (
    MODEL
    + """
engine = create_engine(URL, pool_pre_ping=True)
for n in events():
    if n == 1:
        Base.metadata.create_all(engine)
    with Session(engine) as session:
        handle(session, n)
"""
)
ALCHEMY_ASYNC = (
    MODEL
    + """
import asyncio
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
async def main():
    engine = create_async_engine(URL, pool_pre_ping=True)
    for n in events():
        if n == 1:
            async with engine.begin() as connection:
                await connection.run_sync(Base.metadata.create_all)
        async with AsyncSession(engine) as session:
            await session.run_sync(handle, n)
asyncio.run(main())
"""
)
TO_POSTGRES = 'URL = os.environ["DATABASE_URL"].replace("postgresql", "postgresql+psycopg")'
SERVICES = {
    "sqlite3": SQLITE,
    "sqlite3 under SQLAlchemy": 'URL = "sqlite:///" + os.environ["FILE"]' + ALCHEMY,
    "psycopg": PSYCOPG,
    "psycopg async": ASYNC,
    "psycopg's pool": POOL,
    "psycopg under SQLAlchemy": TO_POSTGRES + ALCHEMY,
    "psycopg under SQLAlchemy, async": TO_POSTGRES + ALCHEMY_ASYNC,
}
# Each defines `db`, and `ask(sql, values…)`, which returns a cursor.
DRIVERS = {
    "sqlite3": """
import sqlite3 as driver
db = driver.connect(os.environ["FILE"])
def ask(sql, *values): return db.execute(sql, values)
""",
    "psycopg": """
import psycopg as driver
db = driver.connect(os.environ["DATABASE_URL"])
def ask(sql, *values): return db.execute(sql.replace("?", "%s"), values)
""",
}


class Database:
    def __init__(self, lab, request, name):
        self._lab, self._file = lab, lab.folder / "data.db"
        self._server = None if "sqlite3" in name else request.getfixturevalue("postgres")
        if self._server:
            self._server.ask("DROP TABLE IF EXISTS t")

    def record(self, body, feed, *options, **more):
        env = {"FILE": str(self._file), "DATABASE_URL": self._server.url if self._server else ""}
        return self._lab.record(body, feed, *options, env=env, python=python(), **more)

    def rows(self):
        if self._server:
            return int(self._server.ask("SELECT count(*) FROM t"))
        return sqlite3.connect(self._file).execute("SELECT count(*) FROM t").fetchone()[0]


FROM_GENESIS = ("sqlite3", "psycopg", "psycopg under SQLAlchemy")


@pytest.mark.parametrize(("name", "window"), [(name, 4) for name in SERVICES] + [(name, 1000) for name in FROM_GENESIS])
def test_results_replay_and_nothing_is_written(lab, request, name, window):
    database = Database(lab, request, name)
    recording = database.record(SERVICES[name], range(1, 4 if window == 1000 else 40), "--window", window)
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot"), recording.service.log
    assert recording.fixture.failure.type == "Boom", recording.service.log
    rows = database.rows()
    report = recording.check(outputs=9)
    assert database.rows() == rows > 0 and not report["blocked"]
    assert not [it for it in report["omissions"] if it["kind"] == "answer"]
    made = calls(recording.fixture, "sqlite3" if "sqlite3" in name else "postgresql")
    assert {"INSERT", "COMMIT"} <= {it.operation for it in made if it.effect}
    assert "SELECT" not in {it.operation for it in made if it.effect}
    assert "hunter2" not in repr(list(recording.fixture.all_records()))


@pytest.mark.parametrize("name", DRIVERS)
def test_changed_builds(lab, request, name):
    body = """
ask("CREATE TABLE t (name text, price int NOT NULL)")
db.commit()
for name, price in events():
    known = ask("SELECT count(*) FROM t WHERE name = ?", name).fetchone()[0]
    ask("INSERT INTO t VALUES (?, ?)", name, price)
    db.commit()
    out(known)
"""
    feed = [["tea", 3], ["tea", 4], ["jam", None]]
    recording = Database(lab, request, name).record(DRIVERS[name] + body, feed, boom=False)
    recording.check(outputs=8)
    insert = '    ask("INSERT INTO t VALUES (?, ?)", name, price)\n'

    def replay(*replacements):
        return recording.replay(recording.edited(*replacements))

    skipped = replay(insert, f"    if price is not None:\n    {insert}", "count(*) FROM", "count(*)    FROM")
    assert (skipped.verdict.word, borrowed(skipped)) == ("fixed", [])
    caught = f"    try:\n    {insert}    except driver.IntegrityError:\n        THEN\n"
    assert replay(insert, caught.replace("THEN", "db.rollback()")).verdict.word == "fixed"
    # Whether the database takes another value is the very thing that the recording cannot say.
    guessed = replay("name, price)\n", "name, price or 0)\n").as_json()
    assert guessed["verdict"] == "incomplete" and "was refused" in guessed["needed"]
    forgot = replay(insert + "    db.commit()\n", f"    if price:\n    {insert}").as_json()
    assert (forgot["verdict"], forgot["difference"]["destination"].split()[1]) == ("diverged", "COMMIT")
    asks_more = replay(insert, f'    ask("SELECT max(price) FROM t")\n{insert}').as_json()
    assert asks_more["verdict"] == "incomplete" and "max(price)" in asks_more["needed"]
    if name == "psycopg":
        went_on = replay(insert, caught.replace("THEN", 'ask("SELECT 1")')).as_json()
        assert (went_on["verdict"], went_on["failure"]["type"]) == ("new_failure", "InFailedSqlTransaction")
        copies = replay(insert, '    with db.cursor().copy("COPY t FROM STDIN"): pass\n').as_json()
        assert copies["verdict"] == "incomplete" and "COPY" in copies["needed"]


@pytest.mark.parametrize("name", DRIVERS)
def test_a_transaction_that_was_open_at_the_snapshot(lab, request, name):
    body = """
ask("CREATE TABLE t (n int)")
for n in events():
    db.commit()
    ask("INSERT INTO t VALUES (?)", n)
    out(n)
    time.sleep(0.02)
"""
    recording = Database(lab, request, name).record(DRIVERS[name] + body, range(40), "--window", 4)
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=12)


@pytest.mark.parametrize("name", DRIVERS)
def test_many_rows_reach_the_service_whole(lab, request, name):
    body = """
for n in events():
    rows = ask("WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < ?) SELECT i FROM c", n)
    out(len(rows.fetchall()))
"""
    recording = Database(lab, request, name).record(DRIVERS[name] + body, [limits.CALL_ROWS, limits.CALL_ROWS + 1])
    assert [int(it.value()) for it in lab.read(lab.out)] == [limits.CALL_ROWS, limits.CALL_ROWS + 1]
    report = recording.replay().as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("incomplete", 1)
    assert "too many to record" in report["needed"]


@pytest.mark.parametrize("name", DRIVERS)
def test_a_connection_that_the_service_makes_on_first_use(lab, request, name):
    """No snapshot holds a connection, so the replay connects, and sets up, in a step where the run did not."""
    body = (
        DRIVERS[name].replace("db = driver", "db = None\ndef connect(): return driver")
        + """
for n in events():
    if db is None:
        db = connect()
        ask("PRAGMA foreign_keys = ON" if "sqlite" in driver.__name__ else "SET statement_timeout = 5000")
        ask("CREATE TABLE IF NOT EXISTS t (n int)")
        db.commit()
    ask("INSERT INTO t VALUES (?)", n)
    db.commit()
    out(ask("SELECT count(*) FROM t").fetchone())
    time.sleep(0.02)
"""
    )
    recording = Database(lab, request, name).record(body, range(40), "--window", 4)
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=12)
