"""Calls of background threads, tasks and rebalance listeners that are still under way when the next poll returns."""

import sys

import pytest
from support.clients import with_clients
from support.lab import BARE_PRELUDE, PRELUDE

from kreplay.diff.diff import diff

# Its answers come only when the handler lets them, so that each lies in a known step.
VENDOR = """
import asyncio, itertools, threading
_gate, _rates = threading.Semaphore(0), itertools.count(1)
def let_one_answer():
    _gate.release()
def get_rate(currency="EUR"):
    _gate.acquire()
    return next(_rates)
async def get_rate_async():
    while not _gate.acquire(blocking=False):
        await asyncio.sleep(0.005)
    return next(_rates)
"""
IN_A_THREAD = """
import threading, vendor
state = {}
def refresh():
    while state.get("rate", 0) < len(ANSWERED_AT):
        state["rate"] = vendor.get_rate()
thread = threading.Thread(target=refresh, daemon=True)
thread.start()
for n in events():
    out(n, "before", state)
    if n in ANSWERED_AT:
        vendor.let_one_answer()
        time.sleep(0.4)
    out(n, "after", state)
    time.sleep(0.02)
"""
ASYNC_PRELUDE = (
    BARE_PRELUDE
    + """
import asyncio, vendor
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener

SERVERS = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP"]}
state, listener = {}, None

async def out(*values):
    await producer.send_and_wait(OUT, repr(values).encode())

async def consume(subscribes_first=True):
    global producer, consumer
    async with AIOKafkaProducer(**SERVERS) as producer:
        consumer = AIOKafkaConsumer(**SERVERS, group_id=IN, auto_offset_reset="earliest")
        if subscribes_first:  # the listener then begins before the first poll, and otherwise inside it
            consumer.subscribe([IN], listener=listener)
        async with consumer:
            if not subscribes_first:
                consumer.subscribe([IN], listener=listener)
            async for message in consumer:
                if (n := json.loads(message.value)) == "boom":
                    raise Boom("the end")
                await out(n, "before", state)
                if n in ANSWERED_AT:
                    vendor.let_one_answer()
                    await asyncio.sleep(0.4)
                await out(n, "after", state)
                time.sleep(0.02)
"""
)
IN_A_TASK = """
async def refresh():
    while state.get("rate", 0) < len(ANSWERED_AT):
        state["rate"] = await vendor.get_rate_async()
async def main():
    task = asyncio.create_task(refresh())
    await consume()
asyncio.run(main())
"""
WITH_A_TIME_OUT = """
async def within(seconds):
    async with asyncio.timeout(seconds):
        return await vendor.get_rate_async()
"""
IN_A_LISTENER = """
class Listener(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked):
        pass
    async def on_partitions_assigned(self, assigned):
        while state.get("rate", 0) < len(ANSWERED_AT):
            state["rate"] = await vendor.get_rate_async()
            await out("loaded", state, await consumer.end_offsets(assigned), time.time())
listener = Listener()
asyncio.run(consume())
"""
SERVICES = {
    "thread": IN_A_THREAD,
    "task": IN_A_TASK,
    "listener": IN_A_LISTENER,
    "listener in a poll": IN_A_LISTENER.replace("consume()", "consume(subscribes_first=False)"),
}
FIXED = 'raise Boom("the end")', "continue"


def record(lab, body, answered_at, messages=8, window=1000):
    prelude = PRELUDE if "events()" in body else ASYNC_PRELUDE
    prelude += f"ANSWERED_AT = {answered_at}\n"
    options = "--window", window, "--boundary", "vendor:get_rate,vendor:get_rate_async"
    building = {"prelude": prelude, "files": {"vendor.py": VENDOR}}
    if "events()" not in body:
        building["python"] = with_clients()
    return lab.record(body, range(messages), *options, **building)


def edited(recording, *replacements):
    return recording.edited(*replacements, files={"vendor.py": VENDOR})


@pytest.mark.parametrize("name", SERVICES)
def test_an_answer_comes_at_its_recorded_place(lab, name):
    recording = record(lab, SERVICES[name], answered_at=[2, 5])
    report = recording.check(outputs=16)
    assert (report["omissions"], report["improvised_reads"]) == ([], 0)
    assert not recording.replay().pipelined
    assert recording.replay(edited(recording, *FIXED)).verdict.word == "fixed"


@pytest.mark.parametrize("name", ["thread", "task"])
def test_an_answer_in_the_window_goes_to_the_call_of_the_start_up(lab, name):
    recording = record(lab, SERVICES[name], answered_at=[1, 28], messages=30, window=4)
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=8)["omissions"] == []


@pytest.mark.parametrize("name", ["thread", "task", "listener"])
def test_a_call_that_was_answered_before_the_window_is_left_waiting(lab, name):
    recording = record(lab, SERVICES[name], answered_at=[1], messages=30, window=4)
    assert recording.fixture.start == "snapshot"
    (omission,) = recording.check(outputs=8)["omissions"]
    assert "vendor.get_rate" in omission["subject"] and "left waiting" in omission["reason"]
    assert recording.replay(edited(recording, *FIXED)).verdict.word == "fixed"


@pytest.mark.parametrize("window", [1000, 4])
def test_a_background_call_that_a_fix_adds_is_incomplete(lab, window):
    recording = record(lab, IN_A_THREAD, answered_at=[1], messages=30, window=window)
    another = "threading.Thread(target=lambda: vendor.get_rate('USD'), daemon=True).start()\nfor n in"
    report = recording.replay(edited(recording, *FIXED, "\nfor n in events", f"\n{another} events")).as_json()
    assert report["verdict"] == "incomplete" and "USD" in report["needed"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio.timeout is new in Python 3.11")
def test_a_time_out_of_a_call_that_is_left_waiting_is_no_failure(lab):
    body = WITH_A_TIME_OUT + IN_A_TASK.replace("await vendor.get_rate_async()", "await within(30)")
    recording = record(lab, body, answered_at=[1], messages=30, window=4)
    recording.check(outputs=8)
    assert recording.replay(edited(recording, *FIXED)).verdict.word == "fixed"  # the last polls skip a minute
    assert recording.replay(edited(recording, *FIXED, "within(30)", "within(0)")).verdict.word == "incomplete"


def test_a_handler_that_waits_for_the_early_call_does_not_hang(lab):
    recording = record(lab, IN_A_THREAD, answered_at=[5])
    report = recording.replay(edited(recording, 'out(n, "before"', 'thread.join(); out(n, "before"')).as_json()
    assert report["verdict"] == "incomplete" and "vendor.get_rate" in report["needed"]


@pytest.mark.parametrize("name", ["thread", "task"])
def test_variants_of_the_incident_get_the_background_answers_too(lab, name):
    recording = record(lab, SERVICES[name], answered_at=[2, 9], messages=12)
    report = diff(recording.fixture, recording.build, edited(recording, *FIXED), budget=30).as_json()
    assert (report["verdict"], report["variants"]["incomplete"], report["new"]["borrowed"]) == ("fixed", 0, [])
