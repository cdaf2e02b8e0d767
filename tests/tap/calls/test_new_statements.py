"""A fix's new statements under the ORMs, with real servers: derived rows, supplied columns and supplied rows."""

import json
from dataclasses import replace

import pytest
from support.dependencies import python_with_drivers

from kreplay.replay.answers.file import read_answers

DJANGO = """
import datetime, decimal, django
from urllib.parse import urlsplit
from django.conf import settings
url = urlsplit(os.environ["DATABASE_URL"])
if url.scheme.startswith("mysql"):
    import pymysql
    pymysql.install_as_MySQLdb()
settings.configure(USE_TZ=True, DATABASES={"default": {
    "ENGINE": "django.db.backends." + url.scheme.partition("+")[0], "NAME": url.path[1:], "HOST": url.hostname,
    "PORT": url.port, "USER": url.username, "PASSWORD": url.password}})
django.setup()
from django.db import connection, models
class Item(models.Model):
    n = models.IntegerField()
    class Meta:
        app_label, db_table = "tiny", os.environ["TABLE"]
with connection.schema_editor() as editor:
    editor.create_model(Item)
Item.objects.bulk_create([Item(id=1, n=1), Item(id=9, n=2), Item(id=5, n=2)])
for n in events():
    item = Item.objects.get(n=n)
    out(item.id)
"""
SQLALCHEMY = """
import asyncio
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine
async def main():
    engine = create_async_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+asyncpg:"))
    async with engine.connect() as db:
        for n in events():
            sql = "SELECT n, m FROM (VALUES (1, 5, 6), (2, NULL, 7)) AS t (n, m, k) WHERE n = :n"
            row = (await db.execute(text(sql), {"n": n})).one()
            out(row.m + 1)
asyncio.run(main())
"""


def record(lab, server, body):
    env = {"DATABASE_URL": server.url, "TABLE": lab.name.replace("-", "_")}
    return lab.record(body, [1, 2], boom=False, env=env, python=python_with_drivers())


def last_output(recording, build, answer=None):
    """With `answer`, the stub that the build's first replay asks for is filled in with it."""
    if answer is not None:
        path = recording.lab.folder / "answers.json"
        stub = recording.replay(build).as_json()["unanswered"]["stub"]
        assert stub["answer"].keys() == answer.keys()
        path.write_text(json.dumps({"answers": [stub | {"answer": answer}]}))
        build = replace(build, answers=read_answers(path))
    execution = recording.replay(build)
    assert execution.verdict.word == "fixed", json.dumps(execution.as_json(), indent=1)
    assert bool(execution.judgement.unchecked()) == (answer is not None)
    return json.loads(execution.judgement.trace.effects[-1].value)


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_django(lab, request, server):
    recording = record(lab, request.getfixturevalue(server), DJANGO)
    assert recording.fixture.failure.type.endswith("MultipleObjectsReturned")
    first = "get(n=n)", "filter(n=n).first()"
    assert last_output(recording, recording.edited(*first)) == 5
    field = 'models.DecimalField(max_digits=5, decimal_places=2).contribute_to_class(Item, "price")'
    priced = recording.edited(
        *("for n in events", f"{field}\nfor n in events"),
        *("Item.objects.get(n=n)", "list(Item.objects.filter(n=n)[:21])[0]"),
        *("out(item.id)", "out(item.id if n == 1 else str(item.price * 2))"),
    )
    assert last_output(recording, priced, {"new_columns": {"price": {"$decimal": "1.25"}}}) == "2.50"


def test_sqlalchemy_on_asyncpg_which_asks_for_the_columns_first(lab, postgres):
    recording = record(lab, postgres, SQLALCHEMY)
    assert last_output(recording, recording.edited("n, m FROM", "m FROM", "row.m +", "(row.m or 0) +")) == 1
    wider = recording.edited("n, m FROM", "n, m, k FROM", "row.m +", "(row.m or row.k) +")
    assert last_output(recording, wider, {"new_columns": {"k": 7}}) == 8
    asks = recording.edited("row.m +", '(row.m or (await db.scalar(text("SELECT now()"))).utcoffset().seconds) +')
    assert (
        last_output(recording, asks, {"columns": ["now"], "rows": [[{"$datetime": "2030-01-31T10:00+01:00"}]]}) == 3601
    )
