"""Several clients in one process, and handlers that run behind the polls."""

import pytest
from support.lab import CLIENT_PRELUDE

SHARED = (
    CLIENT_PRELUDE
    + """
import queue, threading

OTHER = os.environ["OTHER"]
counts = {}

def subscribed(topic):
    consumer = Consumer({**GROUP, "group.id": topic})
    consumer.subscribe([topic])
    return consumer

def handle(m, producer):
    if m is not None:
        if m.value() == b'"boom"':
            producer.flush()
            raise Boom("the end")
        count = counts[m.topic()] = counts.get(m.topic(), 0) + 1
        report = lambda error, sent: producer.produce(OUT, f"at {sent.offset()}", m.topic())
        producer.produce(OUT, repr((m.value(), count, time.time())), m.topic(), on_delivery=report)
        producer.flush()
        time.sleep(0.02)
"""
)
SERVICES = {
    "one thread": """
        pairs = [(subscribed(topic), Producer(SERVERS)) for topic in (OTHER, IN)]
        while True:
            for consumer, producer in pairs:
                handle(consumer.poll(0.05), producer)
    """,
    "a thread each": """
        def work(topic):
            consumer, producer = subscribed(topic), Producer(SERVERS)
            while True:
                handle(consumer.poll(0.05), producer)

        for topic in (OTHER, IN):
            threading.Thread(target=work, args=(topic,)).start()
    """,
    "assigned, a thread each": """
        def work(topic, delay):
            threading.Event().wait(delay)
            consumer, producer = Consumer(GROUP), Producer(SERVERS)
            consumer.assign([TopicPartition(topic, 0, 0)])
            while True:
                handle(consumer.poll(0.05), producer)

        threading.Thread(target=work, args=(OTHER, 0.05), daemon=True).start()
        work(IN, 0)
    """,
}
BEHIND = {
    "a queue": """
        jobs, consumer, producer = queue.Queue(), subscribed(IN), Producer(SERVERS)

        def work():
            while True:
                handle(jobs.get(), producer)
                jobs.task_done()

        threading.Thread(target=work).start()
        while True:
            if (m := consumer.poll(0.05)) is not None:
                jobs.put(m)
    """,
    "a bounded queue, polled for by a thread": """
        jobs, consumer, producer = queue.Queue(2), subscribed(IN), Producer(SERVERS)

        def fetch():
            while True:
                jobs.put(consumer.poll(0.05))

        threading.Thread(target=fetch, daemon=True).start()
        while True:
            handle(jobs.get(), producer)
    """,
    "a pool that is waited for": """
        from concurrent.futures import ThreadPoolExecutor

        pool, consumer, producer = ThreadPoolExecutor(3), subscribed(IN), Producer(SERVERS)
        while True:
            pool.submit(handle, pool.submit(consumer.poll, 0.05).result(), producer).result()
    """,
}
PAUSING = """
                if m.offset() % 3 == 2:
                    jobs.join()
                    time.sleep(0.08)
"""
ASSIGNED = """
        def assigned(topic):
            consumer = Consumer(GROUP)
            consumer.assign([TopicPartition(topic, 0, 0)])
            return consumer

        def work(consumer):
            while True:
                handle(consumer.poll(0.05), producer)

        producer, first = Producer(SERVERS), assigned(OTHER)
"""


def record(lab, body, window):
    other, count = lab.topic("other"), 6 if window == 1000 else 40
    lab.feed([({"topic": other, "value": -n},) for n in range(6)], boom=False)
    return lab.record(body, range(count), "--window", window, prelude=SHARED, env={"OTHER": other})


@pytest.mark.parametrize("window", [1000, 8])
@pytest.mark.parametrize("name", SERVICES)
def test_several_consumers_and_producers(lab, name, window):
    recording = record(lab, SERVICES[name], window)
    assert len({step.opener.client for step in recording.fixture.steps}) == 2 or window < 1000
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    assert recording.check(outputs=10)["outputs"] == recording.check()["outputs"]


@pytest.mark.parametrize("name", BEHIND)
def test_handlers_in_another_thread_than_the_polls(lab, name):
    recording = record(lab, BEHIND[name], 1000)
    assert recording.check(outputs=10)["outputs"] == recording.check()["outputs"]
    assert recording.replay(recording.edited('raise Boom("the end")', "return")).verdict.word == "fixed"
    wrong = recording.edited('raise Boom("the end")', "return", "count, time", "-count, time")
    assert recording.replay(wrong).verdict.word == "diverged"


def test_a_snapshot_waits_for_a_worker_to_finish_its_message(lab):
    recording = record(lab, BEHIND["a queue"].replace("jobs.put(m)", "jobs.put(m); time.sleep(0.015)") + PAUSING, 8)
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=10)["omissions"] == []


def test_a_snapshot_waits_for_the_handler_of_another_assigned_consumer(lab):
    body = """
        threading.Thread(target=work, args=(first,), daemon=True).start()
        second = assigned(IN)
        while True:
            if (m := second.poll(0.05)) is not None:
                threading.Event().wait(0.12)  # the other consumer polls meanwhile, and may find a snapshot due
                handle(m, producer)
    """
    recording = lab.record(ASSIGNED + body, range(15), "--window", 6, prelude=SHARED, env={"OTHER": lab.topic("other")})
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=10)["omissions"] == []


def test_a_consumer_that_only_loaded_a_table_is_no_work_in_progress(lab):
    body = """
        while (m := first.poll(0.05)) is None or m.offset() < 5:
            pass
        threading.Thread(target=work, args=(assigned(IN),)).start()
    """
    recording = record(lab, ASSIGNED + body, 8)
    assert recording.fixture.message_count < 30, "a snapshot waited for it"
    assert recording.check(outputs=10)["omissions"] == []


def test_a_worker_that_is_never_idle_is_named(lab):
    other = lab.topic("other")
    body = BEHIND["a bounded queue, polled for by a thread"]
    recording = lab.record(body, range(90), "--window", 8, prelude=SHARED, env={"OTHER": other})
    report = recording.replay().as_json()
    assert (recording.fixture.start, report["verdict"]) == ("snapshot", "still_failing")
    assert any("work in progress" in omission["subject"] for omission in report["omissions"])


def test_a_handler_that_is_stuck_keeps_the_replay_from_ending_well(lab):
    recording = record(lab, SERVICES["a thread each"], 1000)
    stuck = recording.edited('raise Boom("the end")', "threading.Event().wait()")
    assert recording.replay(stuck, hang_after=1.5).as_json()["failure"]["kind"] == "hang"


def test_a_thread_that_serves_reports(lab):
    recording = lab.record("""
        import threading

        def serve():
            while True:
                producer.poll(0.1)

        threading.Thread(target=serve, daemon=True).start()
        for event in events():
            done = threading.Event()
            producer.produce(OUT, str(event), callback=lambda error, m: (out(m.offset()), done.set()))
            assert done.wait(10)
    """)
    recording.check(outputs=6)


def test_a_timer_thread_fires_as_often_as_it_did(lab):
    recording = lab.record(
        """
        import threading

        def tick():
            while True:
                time.sleep(1.5)  # long, since replay fires it also where a pause of the machine kept it from firing
                producer.produce(OUT, str(time.time()), "tick")

        threading.Thread(target=tick, daemon=True).start()
        for event in events():
            producer.produce(OUT, str(event), "event")
            time.sleep(0.45)
        """,
        range(9),
    )
    recording.check(outputs=11)
