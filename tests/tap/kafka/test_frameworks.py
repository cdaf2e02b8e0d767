"""Quix Streams and FastStream, unchanged, from the start and from mid-stream."""

import pytest
from support.clients import with_clients, with_quix
from support.lab import BARE_PRELUDE

from kreplay.model.records import Call

QUIX = (
    BARE_PRELUDE
    + """
import tempfile
from quixstreams import Application
from quixstreams.models import TopicAdmin, TopicConfig, TopicManager

class Admin(TopicAdmin):
    '''The mock cluster makes a topic on first use, and describes no settings.'''

    def inspect_topics(self, topic_names, timeout=30):
        found = {name: self.admin_client.list_topics(name, timeout=timeout).topics[name] for name in topic_names}
        settings = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "compact"}
        return {name: TopicConfig(len(topic.partitions), 1, settings) for name, topic in found.items()}

ADDRESS = SERVERS["bootstrap.servers"]
app = Application(
    ADDRESS, consumer_group="group", auto_offset_reset="earliest", commit_every=3, consumer_poll_timeout=0.1,
    state_dir=os.path.join(tempfile.gettempdir(), "state"), consumer_extra_config={"fetch.wait.max.ms": 10},
    topic_manager=TopicManager(Admin(ADDRESS, extra_config={"allow.auto.create.topics": True}), "group",
                               auto_create_topics=False),
)

def check(event):
    if event == "boom":
        raise Boom("the end")
    time.sleep(0.03)
    return event

events = app.dataframe(app.topic(IN)).apply(check)
"""
)
PIPELINES = {
    "stateless": "events.apply(lambda event: [event, time.time()]).to_topic(app.topic(OUT))",
    "stateful": """
        def total(event, state):
            state.set("total", state.get("total", 0) + event)
            return state.get("total"), state.exists("never")

        events.apply(total, stateful=True).to_topic(app.topic(OUT))
    """,
    "windowed": "events.tumbling_window(4000).sum().final().to_topic(app.topic(OUT))",
    "two topics": """
        other = app.dataframe(app.topic(os.environ["OTHER"]))
        events.join_asof(other.apply(lambda n: {"other": n}), on_merge=lambda *both: both).to_topic(app.topic(OUT))
    """,
    "large": """
        def append(event, state):
            state.set("text", (state.get("text") or "x" * 200_000) + str(event))
            return state.get("text")[-20:]

        events.apply(append, stateful=True).to_topic(app.topic(OUT))
    """,
}
FIXED = 'raise Boom("the end")', "return 0"


def record_quix(lab, name, window):
    lab.into, lab.env["OTHER"] = lab.topic("events", partitions=4), lab.topic("other", partitions=4)
    lab.env["IN"], count = lab.into, 7 if window == 1000 else 40
    stamped = [{"key": f"key-{n % 2}", "value": n, "timestamp": 1000 * (n + 1)} for n in range(count)]
    lab.feed([({**it, "topic": lab.env["OTHER"]},) for it in stamped[::3]], boom=False)
    feed = [(it,) for it in (*stamped, {**stamped[-1], "value": b'"boom"'})]
    body = PIPELINES[name].replace("\n        ", "\n").rstrip() + "\napp.run()"
    recording = lab.record(body, feed, "--window", window, boom=False, prelude=QUIX, python=with_quix())
    assert recording.fixture.failure.type == "Boom", recording.service.log
    return recording


@pytest.mark.parametrize("name", ["stateful", "two topics"])
def test_quix_from_the_start(own_broker_lab, name):
    recording = record_quix(own_broker_lab, name, 1000)
    assert recording.fixture.start == "genesis"
    recording.check(outputs=4)


@pytest.mark.parametrize("name", ["stateless", "stateful", "windowed", "large"])
def test_quix_from_mid_stream(own_broker_lab, name):
    recording = record_quix(own_broker_lab, name, 8)
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=4)["omissions"] == []
    reads = [
        it for step in recording.fixture.steps for it in step.records if isinstance(it, Call) and it.seam == "rocksdb"
    ]
    assert bool(reads) == (name == "large")
    if name in ("stateful", "large"):
        # A key that the recorded build never read is known to be absent only where the whole store was copied.
        asking = recording.edited(*FIXED, "    state.set(", "    assert state.get('new') is None\n    state.set(")
        assert recording.replay(asking).verdict.word == ("incomplete" if name == "large" else "fixed")


def test_quix_warns_at_start_up_of_a_store_that_it_cannot_record(own_broker_lab):
    body = """
        from quixstreams.state.memory import MemoryStore
        app._state_manager._default_store_type = MemoryStore
        events.apply(lambda event, state: event, stateful=True)
        app.run()
    """
    lab = own_broker_lab
    lab.env["IN"] = lab.into = lab.topic("events", partitions=4)
    recording = lab.record(body, [], prelude=QUIX, python=with_quix())
    assert "the store default will not replay from mid-stream" in recording.service.log
    assert [it.subject for it in recording.fixture.omissions] == ["Quix Streams: the store default"]


FASTSTREAM = """
import asyncio
from faststream import FastStream
from faststream.{client} import KafkaBroker

broker = KafkaBroker(SERVERS["bootstrap.servers"], allow_auto_create_topics=False)
totals = {{}}

def add(name, amount):
    totals[name] = totals.get(name, 0) + amount
    return {{"total": totals[name], "at": time.time()}}

@broker.subscriber(IN, group_id=IN, auto_offset_reset="earliest", fetch_max_wait_ms=20)
@broker.publisher(OUT, key=b"in")
async def handle(amount: int | str):
    await asyncio.sleep(0.03)
    return add("in", amount)

@broker.subscriber(os.environ["OTHER"], group_id="other" + IN, auto_offset_reset="earliest", fetch_max_wait_ms=20)
@broker.publisher(OUT, key=b"other")
def handle_in_a_thread(amount: int):
    return add("other", amount)

asyncio.run(FastStream(broker).run())
"""


@pytest.mark.parametrize("window", [1000, 6])
@pytest.mark.parametrize("client", ["confluent", "kafka"])
def test_faststream(lab, client, window):
    lab.env["OTHER"] = lab.topic("other")
    lab.feed([({"topic": lab.env["OTHER"], "value": n},) for n in range(3)], boom=False)
    body, feed = FASTSTREAM.format(client=client), range(8 if window == 1000 else 40)
    recording = lab.record(body, feed, "--window", window, prelude=BARE_PRELUDE, python=with_clients())
    fixture = recording.fixture
    assert (fixture.failure.kind, fixture.start) == ("logged_error", "genesis" if window == 1000 else "snapshot")
    assert recording.check(outputs=5)["omissions"] == []
    fixed = recording.edited('    return add("in"', '    return {} if isinstance(amount, str) else add("in"')
    report = recording.replay(fixed).as_json()
    assert report["verdict"] == "fixed", report


def test_quix_with_a_source(own_broker_lab):
    body = """
        from quixstreams.sources import Source

        class Numbers(Source):
            def run(self):
                for value in (b"1", b"2", b"3", b'"boom"'):
                    self.produce(key=b"key", value=value)
                self.flush()

        if __name__ == "__main__":
            topic = app.topic(os.environ["OTHER"])
            app.dataframe(topic, source=Numbers("numbers")).apply(check).to_topic(app.topic(OUT))
            app.run()
    """
    lab = own_broker_lab
    lab.env["OTHER"] = lab.topic("other")
    recording = lab.record(body, (), boom=False, prelude=QUIX, python=with_quix())
    recording.check(outputs=3, all_delivered=False)
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"
