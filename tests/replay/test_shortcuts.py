"""A variant skips the steps that it shares with its fixture, and comes out as if it had played them all."""

import json
from dataclasses import replace

import pytest
from msgspec import structs
from support.clients import with_clients
from support.interpreters import python_with
from support.lab import BARE_PRELUDE

from kreplay.model.fixture import Step
from kreplay.replay.host_client import Caps, HostClient

MESSAGES = 40
# Each service prints the numbers that it handles, so a play's log shows which steps it really ran.
HANDLER = """
import asyncio, queue, tempfile, threading, uuid
from concurrent.futures import ThreadPoolExecutor
totals = {}

def handle(number):
    print(number)
    totals[number % 3] = totals.get(number % 3, 0) + number
    out(totals, uuid.uuid4(), time.time())
"""
ASYNCIO = """
async def main():
    pending = asyncio.Queue()

    async def work():
        while True:
            handle(await pending.get())
            pending.task_done()

    async with asyncio.timeout(3600) if hasattr(asyncio, "timeout") else asyncio.Lock():
        worker = asyncio.create_task(work())
        for number in events():
            pending.put_nowait(number)
            await pending.join()
            if number < 0:  # only in variants, and it needs the loop's socket pair
                out(await asyncio.to_thread(abs, number))
            out(len(asyncio.all_tasks()))

asyncio.run(main())
"""
AIOKAFKA = """
import asyncio, uuid
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
SERVERS, totals = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP"]}, []

async def tick(producer):
    while True:
        await asyncio.sleep(20)
        await producer.send_and_wait(OUT, repr(totals).encode())

async def main():
    consumer = AIOKafkaConsumer(IN, **SERVERS, group_id=IN, auto_offset_reset="earliest", fetch_max_wait_ms=20)
    async with AIOKafkaProducer(**SERVERS) as producer, consumer:
        ticking = asyncio.create_task(tick(producer))
        async for message in consumer:
            if (number := json.loads(message.value)) == "boom":
                raise Boom("the end")
            print(number)
            totals.append(number)
            sent = await producer.send_and_wait(OUT, repr([sum(totals), uuid.uuid4()]).encode())
            await producer.send(OUT, repr(sent.offset).encode())

asyncio.run(main())
"""
FILES = """
folder = tempfile.mkdtemp()
journal, nameless = open(f"{folder}/journal", "w+b", buffering=0), tempfile.TemporaryFile(buffering=0)
for number in events():
    handle(number)
    for file in (journal, nameless):
        file.write(b"%d," % number)
    with open(f"{folder}/new", "w") as file:
        file.write(str(number))
    os.replace(f"{folder}/new", f"{folder}/last-{number % 4}")
    if number < 0:
        os.rename(f"{folder}/journal", f"{folder}/old")
        os.makedirs(f"{folder}/deep/er")
    names = sorted(os.listdir(folder))
    contents = [open(f"{folder}/{name}").read() for name in names if name != "deep"]
    out(names, contents, os.pread(nameless.fileno(), 999, 0))
"""
POOL = """
pool, seen, confirmed = ThreadPoolExecutor(2), set(), []

def confirm(error, message):
    confirmed.append(message.offset())

for number in events():
    future = pool.submit(handle, number)  # a snapshot cannot hold it, and nothing needs it later
    future.result()
    seen.add(f"id-{number}")
    seen.discard(f"id-{number - 20}")  # a set with removals is restored in another order
    producer.poll(0)
    producer.produce(OUT, repr([len(seen), len(confirmed)]), on_delivery=confirm)
"""
TIMER = """
def report():
    while True:
        time.sleep(7)
        out("so far", totals)

threading.Thread(target=report, daemon=True).start()
for number in events():
    handle(number)
"""
HIDDEN_STATE = """
threading.Thread(target=threading.Event().wait, daemon=True).start()
vars(json).update(count=0)
for number in events():
    json.count += 1
    handle(json.count)
"""
PIPELINED = """
inbox = queue.Queue()

def work():
    while True:
        handle(inbox.get())
        inbox.task_done()

threading.Thread(target=work, daemon=True).start()
try:
    for number in events():
        inbox.put(number)
except Boom:
    inbox.join()
    producer.flush()
    raise
"""


def with_message(fixture, index, value):
    steps = list(fixture.steps)
    message = structs.replace(*steps[index].messages, value=json.dumps(value).encode())
    steps[index] = steps[index].with_messages([message])
    return replace(fixture.derive(steps, fixture.header.failing_step, "edited"), recorded_steps=index)


def outcome(trace):
    return [(step.effects, [it.type for it in step.failures]) for step in trace.played], trace.incomplete


def steps_replayed(recording, pipelined=False):
    """Plays variants back and forth, checks each against a whole replay, and returns how many messages each handled."""
    fixture = recording.fixture
    indexes = [index for index, step in enumerate(fixture.steps) if step.messages]
    edits = [(indexes[-1], -5), (indexes[-1], 7), (indexes[-6], -2), (indexes[-1], -5), (indexes[-2], 100)]
    handled = []
    with HostClient(fixture, recording.build) as host, HostClient(fixture, recording.build) as fresh:
        assert fresh.play(fixture, pipelined=pipelined).failures[-1][1][0].type == "Boom"
        for index, value in edits:
            variant = with_message(fixture, index, value)
            trace = host.play(variant, shared=index, pipelined=pipelined)
            assert outcome(trace) == outcome(fresh.play(variant, pipelined=pipelined)), trace.log
            handled.append(sum(line.lstrip("-").isdigit() for line in trace.log.splitlines()))
    return handled


def record(lab, body, *options, **building):
    return lab.record(HANDLER + body, range(1, MESSAGES + 1), *options, **building)


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_a_running_event_loop_is_forked(lab, version):
    recording = record(lab, ASYNCIO, python=python_with("confluent-kafka", version=version))
    assert max(steps_replayed(recording)) <= 9


def test_an_aiokafka_service_is_forked_after_its_snapshot(lab):
    feed = range(1, MESSAGES + 1)
    recording = lab.record(AIOKAFKA, feed, "--window", 15, prelude=BARE_PRELUDE, python=with_clients())
    assert recording.fixture.start == "snapshot"
    assert max(steps_replayed(recording)) <= 9


def test_files_are_put_back_between_variants(lab):
    assert max(steps_replayed(record(lab, FILES))) <= 9


@pytest.mark.parametrize("window", [1000, 25])
def test_a_build_with_threads_resumes_from_saved_state(lab, window):
    handled = steps_replayed(record(lab, POOL, "--window", window))
    assert handled[0] == 1 and max(handled) <= 9


def test_a_timer_keeps_its_rhythm_after_a_resume_point(lab):
    recording = record(lab, TIMER)
    fixture, start = recording.fixture, recording.fixture.process.started
    # Spread the polls over 40 seconds, so that the timer fires between them.
    steps = [Step(structs.replace(step.opener, time=start + index)) for index, step in enumerate(fixture.steps)]
    recording.fixture = replace(fixture, steps=tuple(steps))
    assert max(steps_replayed(recording)) <= 9


def test_handlers_that_ran_behind_the_polls_resume_too(lab):
    handled = steps_replayed(record(lab, PIPELINED), pipelined=True)
    assert handled[0] == 1 and max(handled) <= 9


def test_saved_state_is_not_used_when_it_misses_something(lab):
    assert min(steps_replayed(record(lab, HIDDEN_STATE))) >= MESSAGES


def test_the_services_own_at_fork_hooks_do_not_run(lab):
    body = "os.register_at_fork(after_in_child=lambda: out('forked'))\nfor number in events(): handle(number)"
    assert max(steps_replayed(record(lab, body))) <= 9


def test_libraries_do_not_notice_a_checkpoints_fork(lab):
    body = """
import multiprocessing
worker = multiprocessing.Process(target=print)
for number in events():
    assert not worker.is_alive()  # which checks that this process made it
    handle(number)
"""
    assert max(steps_replayed(record(lab, body))) <= 9


def test_a_slow_leak_counts_against_the_memory_limit_across_checkpoints(lab):
    recording = record(lab, "leaked = []\nfor number in events():\n    handle(number)")
    leaking = recording.edited("    handle(number)", "    leaked.append(b'x' * (2 << 20)); sum(range(1_000_000))")
    fixture = recording.fixture
    with HostClient(fixture, leaking) as host:
        host.caps = Caps(10, memory_bytes=56 << 20)  # more than any stretch between two checkpoints takes
        assert host.play(fixture, shared=fixture.header.failing_step).failures[-1][1][0].kind == "killed"


@pytest.mark.parametrize(("state", "skips"), [("pass", True), ("json.count += 1; number = json.count", False)])
def test_a_few_large_batches_are_worth_skipping_too(lab, state, skips):
    body = f"""
threading.Thread(target=threading.Event().wait, daemon=True).start()
vars(json).update(count=0)
while True:
    for message in consumer.consume(12, 5):
        if (number := json.loads(message.value())) == "boom":
            raise Boom("the end")
        {state}
        handle(number)
"""
    recording = lab.record(HANDLER + body, range(47))
    with HostClient(recording.fixture, recording.build) as host:
        assert host.skips_shared_steps(host.caps, pipelined=False) is skips
