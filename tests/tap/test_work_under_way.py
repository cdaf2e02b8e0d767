"""Tasks and jobs that are in the middle of a call when the window begins, or when the recording ends."""

import json

import pytest
from support.clients import with_clients
from support.lab import BARE_PRELUDE

from kreplay.diff.diff import diff

# A message's call is answered only once three more messages have come, so three are always under way.
VENDOR = """
import asyncio, threading
seen, changed = [0], threading.Condition()
def saw(n):
    with changed:
        seen[0] = n
        changed.notify_all()
def get(n):
    with changed:
        changed.wait_for(lambda: seen[0] >= n + 3)
    return n * n
async def get_async(n):
    while seen[0] < n + 3:
        await asyncio.sleep(0.005)
    return n * n
"""
PRELUDE = (
    BARE_PRELUDE
    + """
import asyncio, logging, vendor
from concurrent.futures import ThreadPoolExecutor
from aiokafka import AIOKafkaConsumer
from confluent_kafka import Producer

producer, pool, tasks = Producer({**SERVERS, "linger.ms": 0}), ThreadPoolExecutor(8), set()

def log_an_error():
    try:
        raise Boom("no good")
    except Boom:
        logging.exception("The handler failed")

def finish(n, answer):
    if n == FAILS_AT:
        FAIL
    producer.produce(OUT, json.dumps([n, answer]), key=str(n))
    producer.flush()

def job(n):
    finish(n, vendor.get(n))

async def task(n):
    finish(n, await vendor.get_async(n))

async def main():
    servers = os.environ["KAFKA_BOOTSTRAP"]
    async with AIOKafkaConsumer(IN, bootstrap_servers=servers, group_id=IN, auto_offset_reset="earliest") as consumer:
        async for message in consumer:
            vendor.saw(n := json.loads(message.value))
            START
            await asyncio.sleep(0.05)

asyncio.run(main())
"""
)
IN_PAIRS = """
async def in_pairs(n):
    return await vendor.get_async(n ^ 1)
"""
STARTS = {"tasks": "asyncio.create_task(task(n))", "pool": "pool.submit(job, n)"}
CRASH, LOG = 'raise Boom("the end")', "return log_an_error()"
CUT_OFF, BEGUN_EARLIER = "the end of the recording cut off", "began before the window"


def record(lab, start, fail, window=1000, fails_at=20, only="", source=PRELUDE):
    source = source.replace("FAILS_AT", str(fails_at)).replace("FAIL", fail).replace("START", only + STARTS[start])
    options = "--window", window, "--boundary", "vendor:get,vendor:get_async"
    building = {"prelude": source, "files": {"vendor.py": VENDOR}, "python": with_clients()}
    return lab.record("", range(fails_at + 6), *options, boom=False, **building)


def edited(recording, *replacements):
    return recording.edited(*replacements, files={"vendor.py": VENDOR})


def names(report, words):
    return any(words in omission["subject"] for omission in report["omissions"])


@pytest.mark.parametrize(("start", "fail"), [("tasks", CRASH), ("tasks", LOG), ("pool", LOG)])
def test_work_that_the_end_cut_off_waits_and_all_other_work_needs_its_answers(lab, start, fail):
    recording = record(lab, start, fail)
    report = recording.replay().as_json()
    assert (report["verdict"], report["outputs"]["compared"], report["difference"]) == ("still_failing", 20, None)
    assert names(report, CUT_OFF)
    assert recording.replay(edited(recording, fail, "pass")).verdict.word == "fixed"

    asks_more = {
        "tasks": ("get_async(n))\n", "get_async(n)); n == WHICH and await vendor.get_async(-n)\n"),
        "pool": ("vendor.get(n))\n", "vendor.get(n)); n == WHICH and vendor.get(-n)\n"),
    }[start]
    for which in ("5", "20"):  # a healthy message, and the one that failed
        build = edited(recording, fail, "pass", *asks_more, "WHICH", which)
        report = recording.replay(build).as_json()
        assert report["verdict"] == "incomplete" and f"-{which}" in report["needed"]


@pytest.mark.parametrize("start", STARTS)
def test_a_fix_must_end_the_failed_work_and_add_nothing_to_the_healthy(lab, start):
    recording = record(lab, start, LOG)
    stuck = {
        "tasks": ("get_async(n))\n", "get_async(n)); n == 20 and await asyncio.Event().wait()\n"),
        "pool": ("vendor.get(n))\n", "vendor.get(n)); n == 20 and vendor.threading.Event().wait()\n"),
    }[start]
    report = recording.replay(edited(recording, LOG, "pass", *stuck)).as_json()
    assert report["verdict"] == "incomplete" and "was still running at the end" in report["needed"]

    twice = "    producer.flush()", '    n == 7 and producer.produce(OUT, "again", key="7")'
    report = recording.replay(edited(recording, LOG, "pass", *twice)).as_json()
    assert (report["verdict"], report["difference"]["fields"][0]["expected"]) == ("diverged", "(absent)")


def test_tasks_that_overtook_each_other_may_keep_the_order_of_their_messages(lab):
    source = PRELUDE.replace("key=str(n)", 'key="all"').replace("await vendor.get_async(n)", "await in_pairs(n)")
    source = source.replace("async def task", IN_PAIRS + "async def task")
    recording = record(lab, "tasks", CRASH, source=source)
    recorded = [json.loads(it.value)[0] for step in recording.fixture.steps for it in step.effects]
    assert recorded[:4] == [1, 0, 3, 2]
    assert recording.replay(edited(recording, CRASH, "pass")).verdict.word == "fixed"

    changed = edited(recording, CRASH, "pass", "[n, answer]", "[n, -1]")
    assert recording.replay(changed, allow=["field:1"]).verdict.word == "fixed"
    backwards = "await in_pairs(n)", "(await in_pairs(n), await asyncio.sleep(3 - n / 10))[0]"
    assert recording.replay(edited(recording, CRASH, "pass", *backwards)).verdict.word == "diverged"


def test_work_from_before_the_snapshot_is_named_and_the_rest_is_compared(lab):
    recording = record(lab, "tasks", CRASH, window=10, fails_at=30)
    assert recording.fixture.start == "snapshot"
    report = recording.replay().as_json()
    assert (report["verdict"], report["difference"]) == ("still_failing", None)
    assert report["outputs"]["identical"] >= 5 and names(report, BEGUN_EARLIER)
    assert recording.replay(edited(recording, CRASH, "pass")).verdict.word == "fixed"
    report = recording.replay(edited(recording, CRASH, "pass", "[n, answer]", "[n, 0]")).as_json()
    assert (report["verdict"], report["difference"]["fields"][0]["field"]) == ("diverged", "value[1]")


@pytest.mark.parametrize("others", ["", "if n == 20: "], ids=["among others", "alone"])
def test_a_failure_of_a_task_from_before_the_snapshot_is_never_fixed(lab, others):
    recording = record(lab, "tasks", CRASH, window=2, only=others)
    assert recording.fixture.start == "snapshot" and len(recording.fixture.steps) <= 3
    for build in (recording.build, edited(recording, CRASH, "pass")):
        report = recording.replay(build).as_json()
        assert report["verdict"] == "incomplete" and names(report, BEGUN_EARLIER)


def test_a_fix_survives_variants(lab):
    recording = record(lab, "tasks", CRASH)
    report = diff(recording.fixture, recording.build, edited(recording, CRASH, "pass"), budget=60).as_json()
    assert report["verdict"] == "fixed"


def test_a_worker_that_the_replay_starts_anew_is_compared_and_can_be_fixed(lab):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        import logging, queue

        pool, todo = ThreadPoolExecutor(1), queue.Queue()

        def work():
            while True:
                try:
                    out(10 // (30 - todo.get()))
                except ZeroDivisionError:
                    logging.exception("The handler failed")
                todo.task_done()

        for n in events():
            if not pool._threads:
                pool.submit(work)
            todo.put(n)
            todo.join()
            time.sleep(0.02)
    """
    recording = lab.record(body, range(31), "--window", 8, boom=False)
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=7)
    assert recording.replay(recording.edited("(30 - todo.get())", "(30 - todo.get() or 1)")).verdict.word == "fixed"
