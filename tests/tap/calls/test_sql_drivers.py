"""psycopg2 and asyncpg against a real PostgreSQL, and PyMySQL against a real MariaDB; directly and under ORMs."""

import pytest
from support.dependencies import borrowed, calls, python_with_drivers

# Each test has a table of its own, T.
COMMON = """
import asyncio, datetime, decimal, io, uuid
from urllib.parse import urlsplit
URL, T = os.environ["DATABASE_URL"], os.environ["TABLE"]
parts = urlsplit(URL)
"""
PSYCOPG2 = r"""
import psycopg2, psycopg2.errors, psycopg2.pool
from psycopg2 import extras, sql
extras.register_uuid()
pool = psycopg2.pool.ThreadedConnectionPool(1, 2, URL)
db = psycopg2.connect(URL)
with db, db.cursor() as cursor:
    cursor.execute(f"CREATE TABLE {T} (id serial, n int UNIQUE, doc jsonb, at timestamptz DEFAULT now(), u uuid, "
                   "d numeric(9, 2), s varchar(40), b bytea)")
def show(value):
    return bytes(value) if isinstance(value, memoryview) else value
for n in events():
    with db, db.cursor() as cursor:
        values = n, extras.Json({"n": [n]}), uuid.uuid4(), decimal.Decimal(n) / 3, "é'\\", psycopg2.Binary(b"\xff")
        cursor.execute(f"INSERT INTO {T} (n, doc, u, d, s, b) VALUES (%s, %s, %s, %s, %s, %s) RETURNING *", values)
        out([show(it) for it in cursor.fetchone()], [list(it) for it in cursor.description], cursor.statusmessage)
        out(cursor.query, cursor.mogrify("%(a)s %(b)s %%", {"a": ["x", None], "b": (1, b"", -1.5)}), db.status)
        rows = [(1000 * n + i, "it's \\ ü", b"\x00") for i in range(2)]
        out(extras.execute_values(cursor, f"INSERT INTO {T} (n, s, b) VALUES %s RETURNING id", rows, fetch=True))
        cursor.executemany(f"UPDATE {T} SET d = d + 1 WHERE n = %s", ((n - i,) for i in range(3)))
        out(cursor.rowcount)
        cursor.copy_from(io.StringIO(f"{-n}\n"), T, columns=["n"])
        cursor.copy_expert(f"COPY {T} (n) FROM STDIN", io.StringIO(f"{-1000 * n}\n"))
        cursor.callproc("abs", [-n])
        out(cursor.fetchall())
    query = sql.SQL("SELECT n, random(), int4range(1, 5), ARRAY[s, NULL], now() - at AS age, '' AS e, {} AS k FROM {} "
                    "ORDER BY id DESC LIMIT 3").format(sql.Literal("it's"), sql.Identifier(T))
    pooled = pool.getconn()
    for factory in (None, extras.DictCursor, extras.RealDictCursor, extras.NamedTupleCursor):
        with pooled.cursor(cursor_factory=factory) as cursor:
            cursor.execute(query)
            out(repr(cursor.fetchone()), cursor.rowcount, repr(list(cursor)), cursor.fetchmany(2))
    with pooled.cursor("named") as cursor:
        cursor.itersize = 2
        cursor.execute(query)
        out(list(cursor))
    with pooled.cursor("other", cursor_factory=extras.RealDictCursor) as cursor:
        cursor.execute(query)
        out(cursor.fetchmany(2), cursor.fetchone(), cursor.fetchall())
    pool.putconn(pooled)
    for wrong, values in ((f"INSERT INTO {T} (n) VALUES (%s)", [{}]), (f"INSERT INTO {T} (n) VALUES (%s)", [n]),
                          ("SELECT 1", None)):
        try:
            db.cursor().execute(wrong, values)
        except psycopg2.Error as error:
            out(type(error), str(error), error.pgcode, error.diag.constraint_name, db.info.transaction_status)
    db.rollback()
"""
PYMYSQL = r"""
import pymysql
from pymysql import cursors
db = pymysql.connect(host=parts.hostname, port=parts.port, user=parts.username, password=parts.password,
                     database="app", init_command="SET time_zone = '+00:00'")
db.cursor().execute(f"CREATE TABLE {T} (id serial, n int UNIQUE, at datetime(6) DEFAULT now(6), "
                    "d decimal(9, 2), b blob)")
for n in events():
    db.ping(False)
    with db.cursor() as cursor:
        out(cursor.execute(f"INSERT INTO {T} (n, d, b) VALUES (%s, %s, %s)", args=(n, n / 3, b"\xff")))
        out(cursor.lastrowid)
        out(cursor.executemany(f"INSERT INTO {T} (n) VALUES (%s)", [[-n], [1000 * n]]))
        out(cursor.executemany(f"UPDATE {T} SET d = 1 WHERE n = %(n)s", ({"n": n - i} for i in range(2))))
    db.rollback() if n % 3 == 2 else db.commit()
    for cls in (cursors.Cursor, cursors.DictCursor, cursors.SSCursor, cursors.SSDictCursor):
        with db.cursor(cls) as cursor:
            cursor.execute(f"SELECT a.*, b.n, rand(), curtime() FROM {T} a JOIN {T} b USING (id) "
                           "ORDER BY id DESC LIMIT 3")
            out(cursor.fetchone(), cursor.description, cursor.fetchall())
    db.autocommit(True)
    db.begin()
    for wrong, values in ((f"INSERT INTO {T} (n) VALUES (%s)", [1]), ("SELECT %s, %s", [1])):
        try:
            db.cursor().execute(wrong, values)
        except (pymysql.Error, TypeError) as error:
            out(error, error.args)
    db.rollback()
    db.autocommit(False)
"""
ASYNCPG = r"""
import asyncpg
async def init(db):
    await db.set_type_codec("jsonb", encoder=json.dumps, decoder=json.loads, schema="pg_catalog")
    await db.execute("SELECT set_config('application_name', 'tiny', false)")
async def main():
    db = await asyncpg.connect(URL)
    await db.execute(f"CREATE TYPE {T}_kind AS ENUM ('a'); CREATE TABLE {T} (id serial, n int UNIQUE, doc jsonb, "
                     f"at timestamptz DEFAULT now(), u uuid, d numeric, kinds {T}_kind[] DEFAULT '{{a}}')")
    latest = await db.prepare(f"SELECT n, random() FROM {T} WHERE n < $1 ORDER BY id DESC LIMIT 5")
    pool = await asyncpg.create_pool(URL, min_size=1, max_size=3, init=init)
    for n in events():
        async with pool.acquire() as pooled, pooled.transaction():
            row = await pooled.fetchrow(f"INSERT INTO {T} (n, doc, u, d) VALUES ($1, $2, $3, $4) RETURNING *",
                                        n, {"n": [n]}, uuid.uuid4(), decimal.Decimal(n) / 4)
            out(repr(row), row["n"], await pooled.execute(f"UPDATE {T} SET d = d + 1 WHERE u = $1", row["u"]))
            try:
                async with pooled.transaction():
                    await pooled.execute(f"INSERT INTO {T} (n) VALUES ($1)", n)
            except asyncpg.UniqueViolationError as error:
                out(str(error), error.sqlstate, error.constraint_name)
            await pooled.executemany(f"INSERT INTO {T} (n) VALUES ($1)", ([-100 * n - i] for i in range(2)))
            out(await pooled.copy_records_to_table(T, records=[(1000 * n,)], columns=["n"]))
            out([tuple(it) async for it in pooled.cursor(f"SELECT n FROM {T} ORDER BY id DESC LIMIT 3", prefetch=2)])
            cursor = await pooled.cursor(f"SELECT id FROM {T} ORDER BY id DESC")
            out(await cursor.fetchrow(), await cursor.fetch(2))
        out(await latest.fetch(n), latest.get_statusmsg(), latest.get_attributes(), await latest.fetchval(n))
        out(await asyncio.gather(*(pool.fetchval(f"SELECT random() + {i}") for i in range(3))))
        out(await pool.fetch("SELECT int4range(1, 5), '10.0.0.1/8'::inet, interval '1 day'"))
        for wrong, values in (("SELECT $1::int", ["x"]), ("SELECT * FROM nowhere", [])):
            try:
                await pool.fetch(wrong, *values)
            except asyncpg.PostgresError as error:
                out(type(error), str(error))
        try:
            await asyncio.wait_for(pool.execute("SELECT pg_sleep(5)"), 0.03)
        except asyncio.TimeoutError:
            out("gave up")
asyncio.run(main())
"""
DJANGO = """
import django
from django.conf import settings
engine = "mysql" if "mysql" in URL else "postgresql"
if engine == "mysql":
    import pymysql
    pymysql.install_as_MySQLdb()
settings.configure(USE_TZ=True, DATABASES={"default": {
    "ENGINE": f"django.db.backends.{engine}", "NAME": parts.path[1:], "HOST": parts.hostname, "PORT": parts.port,
    "USER": parts.username, "PASSWORD": parts.password, "CONN_HEALTH_CHECKS": True, "CONN_MAX_AGE": 0}})
django.setup()
from django.db import IntegrityError, close_old_connections, connection, models, transaction
class Item(models.Model):
    n, doc, at = models.IntegerField(unique=True), models.JSONField(default=dict), models.DateTimeField(auto_now=True)
    key = models.UUIDField(default=uuid.uuid4)
    class Meta:
        app_label, db_table = "tiny", T
with connection.schema_editor() as editor:
    editor.create_model(Item)
for n in events():
    with transaction.atomic():
        item, made = Item.objects.get_or_create(n=n, defaults={"doc": {"n": [n]}})
        Item.objects.bulk_create([Item(n=-n), Item(n=1000 * n)])
        try:
            with transaction.atomic():
                Item.objects.create(n=n)
        except IntegrityError as error:
            out(str(error))
        out(item.pk, made, Item.objects.filter(n__lt=0).update(doc={"seen": n}))
    out(list(Item.objects.order_by("-id").values()[:2]), Item.objects.aggregate(models.Sum("n")))
    out([it.doc for it in Item.objects.order_by("-id")[:3].iterator(chunk_size=2)])
    if n % 2:
        close_old_connections()
"""
MODEL = """
from sqlalchemy import JSON, create_engine, func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
class Base(DeclarativeBase):
    pass
class Item(Base):
    __tablename__ = T
    id: Mapped[int] = mapped_column(primary_key=True)
    n: Mapped[int] = mapped_column(unique=True)
    doc: Mapped[dict] = mapped_column(JSON, default=dict)
    key: Mapped[uuid.UUID] = mapped_column(default=uuid.uuid4)
    at: Mapped[datetime.datetime] = mapped_column(server_default=func.now())
def handle(session, n):
    session.add_all([Item(n=n, doc={"n": n}), Item(n=-n)])
    session.commit()
    latest = session.scalars(select(Item).order_by(Item.id.desc()).limit(2))
    out([(it.id, it.doc, it.key, it.at) for it in latest], session.scalar(select(func.count(Item.id))))
    session.add(Item(n=n))
    try:
        session.commit()
    except IntegrityError as error:
        out(type(error.orig))
"""
SQLALCHEMY = f"""{MODEL}
engine = create_engine(URL.replace("postgresql:", "postgresql+psycopg2:"), pool_pre_ping=True)
Base.metadata.create_all(engine)
for n in events():
    with Session(engine) as session:
        handle(session, n)
"""
SQLALCHEMY_ASYNC = f"""{MODEL}
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
async def main():
    engine = create_async_engine(URL.replace("postgresql:", "postgresql+asyncpg:"), pool_pre_ping=True)
    async with engine.begin() as db:
        await db.run_sync(Base.metadata.create_all)
    for n in events():
        async with AsyncSession(engine) as session:
            await session.run_sync(handle, n)
asyncio.run(main())
"""
SERVICES = {
    "psycopg2": (PSYCOPG2, "postgres", "postgresql"),
    "psycopg2 under Django": (DJANGO, "postgres", "postgresql"),
    "psycopg2 under SQLAlchemy": (SQLALCHEMY, "postgres", "postgresql"),
    "PyMySQL": (PYMYSQL, "mariadb", "mysql"),
    "PyMySQL under Django": (DJANGO, "mariadb", "mysql"),
    "PyMySQL under SQLAlchemy": (SQLALCHEMY, "mariadb", "mysql"),
    "asyncpg": (ASYNCPG, "postgres", "asyncpg"),
    "asyncpg under SQLAlchemy": (SQLALCHEMY_ASYNC, "postgres", "asyncpg"),
}


def record(lab, server, body, feed, *options, **more):
    env = {"DATABASE_URL": server.url, "TABLE": lab.name.replace("-", "_")}
    return lab.record(COMMON + body, feed, *options, env=env, python=python_with_drivers(), **more)


# Start-up is replayed in either case, so an ORM's test from mid-stream leaves nothing for one from the start.
@pytest.mark.parametrize(
    ("service", "start"),
    [(name, "snapshot") for name in SERVICES] + [(name, "genesis") for name in SERVICES if " under " not in name],
)
def test_statements_replay_without_a_server(lab, request, service, start):
    body, server, seam = SERVICES[service]
    feed, window = (range(1, 13), 3) if start == "snapshot" else ([1, 2], 1000)
    recording = record(lab, request.getfixturevalue(server), body, feed, "--window", window)
    assert recording.fixture.start == start
    report = recording.check(outputs=10)
    assert not report["blocked"] and not [it for it in report["omissions"] if it["kind"] == "answer"]
    recorded = calls(recording.fixture, seam)
    assert {"INSERT", "COMMIT"} <= {call.operation for call in recorded if call.effect}
    assert "hunter2" not in repr(list(recording.fixture.all_records()))


def test_changed_builds_meet_what_postgresql_would_say(lab, postgres):
    body = """
import psycopg2
db = psycopg2.connect(URL)
db.cursor().execute(f"CREATE TABLE {T} (n int UNIQUE)")
for n in events():
    db.cursor().execute(f"INSERT INTO {T} VALUES (%s)", [n])
    db.commit()
"""
    recording = record(lab, postgres, body, [1, 2, 1], boom=False)
    insert = 'db.cursor().execute(f"INSERT INTO {T} VALUES (%s)", [n])'

    def catching(then):
        return recording.replay(recording.edited(insert, f"try: {insert}\n    except psycopg2.IntegrityError: {then}"))

    fixed = catching("db.rollback()")
    assert fixed.verdict.word == "fixed" and [line[:22] for line in borrowed(fixed)] == ["the answer to ROLLBACK"]
    assert catching("db.cursor().execute('SELECT 2')").as_json()["failure"]["type"] == "InFailedSqlTransaction"
    other = recording.replay(recording.edited("[n]", "[n + 1]")).as_json()
    assert (other["verdict"], other["difference"]["destination"]) == ("diverged", "postgresql INSERT")
