"""Every kind of failure becomes a fixture and replays; what is no failure becomes none."""

import os
import signal

import pytest
from support.lab import CLIENT_PRELUDE, PRELUDE
from support.servers import wait_for

from kreplay.replay.execution import replay

LOOP = """
import asyncio, ctypes, logging, re, signal, threading
log, tasks = logging.getLogger("tiny"), []

def work(event):
    if event == 3:
        {fault}

def guarded(event, report):
    try:
        1 / (event - 3)
    except ZeroDivisionError as error:
        report(error)

async def job(event):
    work(event)

{setup}
for event in events():
    out(event)
    producer.flush()
    {handle}
"""
# name: what happens, `kreplay run` options, and the kind, type and function expected
FAILURES = {
    "crash": ({"fault": "[][1]"}, (), ("crash", "IndexError", "work")),
    "crash with the service's own excepthook": (
        {"fault": "[][1]", "setup": "sys.excepthook = lambda *_: None"},
        (),
        ("crash", "IndexError", "work"),
    ),
    "crash in a thread": (
        {
            "fault": "[][1]",
            "handle": "thread = threading.Thread(target=work, args=[event]); thread.start(); thread.join()",
        },
        (),
        ("crash", "IndexError", "work"),
    ),
    "crash in a task that nobody awaits": (
        {
            "fault": "[][1]",
            "setup": "loop = asyncio.new_event_loop()",
            "handle": "tasks.append(loop.create_task(job(event))); loop.run_until_complete(asyncio.sleep(0.01))",
        },
        (),
        ("crash", "IndexError", "work"),
    ),
    "exit status": ({"fault": "sys.exit(4)"}, (), ("crash", "SystemExit", None)),
    "logged, then raised": (
        {"handle": "guarded(event, lambda error: (log.exception('bad'), work(event)))", "fault": "raise"},
        (),
        ("crash", "ZeroDivisionError", "guarded"),
    ),
    "logged": (
        {"handle": "guarded(event, lambda error: log.exception('bad'))"},
        (),
        ("logged_error", "ZeroDivisionError", "guarded"),
    ),
    "logged without its traceback, then exit": (
        {"handle": "guarded(event, lambda error: (log.error('bad: %s', error), sys.exit(1)))"},
        (),
        ("logged_error", "ZeroDivisionError", "guarded"),
    ),
    "logged by structlog": (
        {
            "setup": "import structlog",
            "handle": "guarded(event, lambda error: structlog.get_logger().exception('bad'))",
        },
        (),
        ("logged_error", "ZeroDivisionError", "guarded"),
    ),
    "logged by loguru": (
        {"setup": "import loguru", "handle": "guarded(event, lambda error: loguru.logger.exception('bad'))"},
        (),
        ("logged_error", "ZeroDivisionError", "guarded"),
    ),
    "dead letter": (
        {"handle": "guarded(event, lambda error: (log.exception('bad'), producer.produce(OUT + '.dlq', b'x')))"},
        ("--dead-letter", "*.dlq"),
        ("dead_letter", "ZeroDivisionError", "guarded"),
    ),
    "segfault": ({"fault": "ctypes.string_at(0)"}, (), ("killed", None, "work")),
    "SIGKILL": ({"fault": "os.kill(os.getpid(), signal.SIGKILL)"}, (), ("killed", None, None)),
    "busy hang": ({"fault": "while True: pass"}, ("--hang-after", 1), ("hang", None, "work")),
    "deadlock": ({"fault": "threading.Event().wait()"}, ("--hang-after", 1), ("hang", None, "work")),
    "retrying for ever": ({"fault": "while True: time.sleep(0.2)"}, ("--hang-after", 1), ("hang", None, "work")),
    "hang that keeps the GIL": (
        {"fault": "re.match('(a+)+$', 'a' * 60 + '!')"},
        ("--hang-after", 1),
        ("hang", None, "work"),
    ),
}


def service(fault="pass", setup="", handle="work(event)"):
    return LOOP.format(fault=fault, setup=setup, handle=handle)


@pytest.mark.parametrize("name", FAILURES)
def test_failure(lab, name):
    parts, options, expected = FAILURES[name]
    recording = lab.record(service(**parts), [1, 2, 3, 4], *options, boom=False)
    recording.service.kill()
    failure = recording.fixture.failure
    assert (failure.kind, failure.type, failure.frame and failure.frame.function) == expected
    assert recording.fixture.describe_failure()["at"]["offset"] == 2
    assert expected[2] is None or expected[2] in failure.traceback
    recording.check(outputs=2)
    assert recording.replay(recording.edited("== 3", "== 9", "- 3", "- 9")).verdict.text == "fixed"


def test_a_kill_from_outside_is_an_incident_that_does_not_reproduce(lab):
    lab.sidecar()
    lab.feed([1, 2], boom=False)
    build = lab.build(service(handle="print('pid', os.getpid(), event, flush=True)"))
    running = lab.run(build)
    running.wait_for_line(" 2\n")
    os.kill(int(running.log.split()[-2]), signal.SIGKILL)
    assert running.wait() == -signal.SIGKILL
    assert lab.fixture().failure.subject == "SIGKILL"
    status, report = lab.ask("replay", lab.incidents()[0]["uri"], "--build", build.folder)
    assert (status, report["verdict"], report["outputs"]["identical"]) == (1, "not_reproduced", 1)
    assert "killed from outside" in report["notes"][0]


def test_a_kill_for_memory_replays(lab):
    hoarding = "hoard = []; print('pid', os.getpid(), 'hoards', flush=True)\n        while len(hoard) < 400: "
    build = lab.build(service(fault=hoarding + "hoard.append(b'x' * (1 << 20))\n        threading.Event().wait()"))
    lab.sidecar()
    lab.feed([1, 2, 3], boom=False)
    running = lab.run(build)
    running.wait_for_line("hoards")
    os.kill(int(running.log.split()[-2]), signal.SIGKILL)
    report = replay(lab.fixture(), build).as_json()
    assert (report["verdict"], report["failure"]["subject"]) == ("still_failing", "SIGKILL")


ENDINGS = {
    "a clean exit": ({"fault": "sys.exit()"}, None, 0),
    "SIGTERM": ({}, signal.SIGTERM, -signal.SIGTERM),
    "SIGINT": ({}, signal.SIGINT, -signal.SIGINT),
    "a handled SIGTERM": ({"setup": "signal.signal(15, lambda *_: sys.exit(1))"}, signal.SIGTERM, 1),
    "an error line with no exception": ({"fault": "log.error('odd'); sys.exit()"}, None, 0),
    "an awaited task's exception": (
        {
            "setup": "async def fail(): 1 / 0\nasync def main():\n    try: await asyncio.create_task(fail())\n"
            "    except ZeroDivisionError: pass",
            "fault": "asyncio.run(main()); sys.exit()",
        },
        None,
        0,
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_no_incident(lab, name):
    parts, number, status = ENDINGS[name]
    lab.sidecar()
    lab.feed([1, 2, 3], boom=False)
    running = lab.run(lab.build(service(**parts)))
    wait_for("outputs", lambda: len(lab.read(lab.out)) == 3)
    if number:
        running.popen.send_signal(number)
    assert running.wait() == status
    lab.wait_until_drained()
    assert lab.incidents() == []


def test_an_idle_service_is_not_hanging(lab):
    recording = lab.record("consumer.poll(3)\nconsumer.poll(0)\nraise Boom", [], "--hang-after", 1, boom=False)
    assert recording.fixture.failure.kind == "crash"


def test_an_error_storm_is_one_incident_with_a_count(lab):
    body = "import logging\nfor event in events():\n    try: 1 / 0\n    except Exception: logging.exception('bad')"
    lab.record(body, range(500)).service.wait()
    wait_for("the count", lambda: sorted(it["count"] for it in lab.incidents()) == [1, 500])
    storm = next(it for it in lab.incidents() if it["count"] == 500)
    assert storm["failure"]["at"]["offset"] == 0
    assert len(storm["fixtures"]) <= 4


def test_an_earlier_failure_of_another_incident_is_not_the_verdict(lab):
    recording = lab.record(service(handle="guarded(event, lambda error: log.exception('bad'))"), [1, 3, 4])
    wait_for("both incidents", lambda: len(lab.incidents()) == 2)
    crash = next(it for it in lab.incidents() if it["failure"]["kind"] == "crash")
    fixed = recording.edited('raise Boom("the end")', "continue")
    assert lab.ask("replay", crash["uri"], "--build", fixed.folder)[1]["verdict"] == "fixed"


def test_a_crash_loop_is_one_incident_that_keeps_its_first_fixture(lab):
    # It never subscribes: librdkafka drops an assignment that is made while a rebalance waits for the next poll.
    assigned = PRELUDE.replace("subscribe([IN])", "assign([TopicPartition(IN, 0, int(os.environ['FROM']))])")
    recording = lab.record(service(), [1, 2], env={"FROM": "0"}, prelude=assigned)
    for _ in range(3):
        assert lab.run(recording.build, env={"FROM": "2"}).wait() == 1
    wait_for("the count", lambda: lab.incidents()[0]["count"] == 4)
    [incident] = lab.incidents()
    assert (incident["fixtures"], incident["messages"]) == ([recording.fixture.id], 3)
    assert incident["first"] < incident["last"]


WORKER = """
import multiprocessing, random

def work(topic, salt):
    consumer, producer = Consumer({**GROUP, "group.id": topic}), Producer(SERVERS)
    consumer.subscribe([topic])
    while True:
        if (message := consumer.poll(0.1)) is not None:
            producer.produce(OUT, json.dumps([salt, random.random(), 1 / json.loads(message.value())]))
            producer.flush()

if __name__ == "__main__":
    salt = random.random()
    for topic in (os.environ["IDLE"], IN):
"""
STARTS = {
    "os.fork": "        if os.fork() == 0: work(topic, salt)\n    os.wait()",
    **{
        method: f"        multiprocessing.get_context({method!r}).Process(target=work, args=(topic, salt)).start()"
        for method in ("fork", "spawn", "forkserver")
    },
}


@pytest.mark.parametrize("start", STARTS)
def test_a_worker_process_is_a_run_of_its_own(lab, start):
    env = {"IDLE": lab.topic("idle")}
    recording = lab.record(WORKER + STARTS[start], [1, 2, 0], boom=False, prelude=CLIENT_PRELUDE, env=env)
    assert recording.fixture.failure.type == "ZeroDivisionError"
    recording.check(outputs=2)


def test_many_workers_that_start_before_the_sidecar_are_all_recorded(lab):
    body = "for _ in range(12):\n    if os.fork() == 0: consumer = Consumer(GROUP); time.sleep(60)\nos.wait()"
    lab.run(lab.build(body, prelude=CLIENT_PRELUDE), "--ring-bytes", 1 << 16)
    wait_for("a ring each", lambda: len(list(lab.spool.glob("*.ring"))) == 12)
