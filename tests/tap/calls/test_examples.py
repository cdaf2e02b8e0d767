"""The examples that use a database, taken through the steps of their READMEs."""

import shutil
from pathlib import Path

from support.dependencies import python_with_drivers
from support.interpreters import python_with

from kreplay.replay.builds import Build
from kreplay.replay.execution import replay

EXAMPLES = Path(__file__).parents[3] / "examples"


def record(lab, postgres, name, command, topics, set_up=()):
    """Sends the messages of the example's README to the first topic. Returns the fixture and a copy of the example."""
    build = Build(name, shutil.copytree(EXAMPLES / name, lab.folder / name), command)
    env = {"DATABASE_URL": postgres.url}
    for topic in topics:
        lab.broker.create_topic(topic)
    if set_up:
        assert lab.start("set-up", *set_up, cwd=build.folder, env=lab.env | env).wait() == 0
    lines = [line for line in (build.folder / "README.md").read_bytes().splitlines() if line.startswith(b"{")]
    lab.feed([({"topic": topics[0], "value": line},) for line in lines], boom=False)
    lab.sidecar()
    service = lab.run(build, env=env)
    fixture = lab.fixture(service)
    service.stop()
    assert "will not replay" not in service.log
    execution = replay(fixture, build)
    assert execution.verdict.word == "still_failing", execution.as_json()
    replayed = [it.value for it in execution.judgement.trace.effects if getattr(it, "topic", None) == topics[1]]
    assert replayed == [message.value() for message in lab.read(topics[1])] != []
    return fixture, build


def last_output_once_fixed(fixture, build, file, old, new):
    (build.folder / file).write_text((build.folder / file).read_text().replace(old, new))
    execution = replay(fixture, build)
    assert execution.verdict.word == "fixed", execution.as_json()
    return execution.judgement.trace.effects[-1].value


def test_fastapi_with_asyncpg(own_broker_lab, postgres):
    python = python_with(*(EXAMPLES / "fastapi-asyncpg/requirements.txt").read_text().split())
    command = [python, "-m", "uvicorn", "app:app", "--port", "0"]
    recorded = record(own_broker_lab, postgres, "fastapi-asyncpg", command, ["points.orders", "points.totals"])
    fix = 'order["cents"] // 100', '(order["cents"] or 0) // 100'
    assert last_output_once_fixed(*recorded, "app.py", *fix) == b'{"customer": "ada", "total": 12}'


def test_django(own_broker_lab, postgres):
    manage = [python_with_drivers(), "manage.py"]
    topics, migrate = ["shop.events", "shop.shipments"], [*manage, "migrate", "--run-syncdb"]
    recorded = record(own_broker_lab, postgres, "django", [*manage, "consume"], topics, migrate)
    fix = '.get(email=event["email"])', '.filter(email=event["email"]).last()'
    assert last_output_once_fixed(*recorded, "shop/management/commands/consume.py", *fix) == (
        b'{"order": 2, "city": "York"}'
    )
