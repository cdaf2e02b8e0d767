"""The main test harness: takes a tiny service through record, replay and compare.

A tiny service is a few lines after PRELUDE. It reads the topic IN and writes OUT. `events()` yields each
message's JSON and raises `Boom` on the message "boom", which `feed` puts last unless told otherwise.
"""

import itertools
import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from kreplay.model.fixture import Fixture
from kreplay.model.records import Output
from kreplay.model.rules import Rules
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.sidecar.main import Sidecar
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from support import witness
from support.servers import Process, wait_for

KREPLAY = (sys.executable, "-m", "kreplay")
BOOM = b'"boom"'
BARE_PRELUDE = """\
import json, os, sys, time

IN, OUT = os.environ["IN"], os.environ["OUT"]
SERVERS = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP"]}

class Boom(Exception):
    pass
"""
CLIENT_PRELUDE = (
    BARE_PRELUDE
    + """
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

GROUP = {**SERVERS, "group.id": IN, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10,
         "session.timeout.ms": 3000, "heartbeat.interval.ms": 200}
"""
)
PRELUDE = (
    CLIENT_PRELUDE
    + """
import atexit

consumer, producer = Consumer(GROUP), Producer({**SERVERS, "linger.ms": 0})
consumer.subscribe([IN])
atexit.register(producer.flush, 5)  # or else a crash would leave it to chance which outputs reach the broker

def messages():
    while True:
        if (message := consumer.poll(0.1)) is not None:
            if message.value() == b'"boom"':
                producer.flush()
                raise Boom("the end")
            yield message

def events():
    for message in messages():
        yield json.loads(message.value())

def out(*values):
    producer.produce(OUT, json.dumps(values[0] if len(values) == 1 else values, default=repr))
"""
)
_DELIVERY_SECONDS = 5
_labs = itertools.count()


@dataclass
class Recording:
    lab: "Lab"
    fixture: Fixture
    build: Build
    service: Process
    source: str

    def edited(self, *replacements, files=None):
        """A build whose source has each pair of old and new text replaced."""
        source = self.source
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in source, old
            source = source.replace(old, new)
        return self.lab.build(source, prelude="", files=files, python=self.build.command[0])

    def replay(self, build=None, allow=(), **options):
        return replay(self.fixture, build or self.build, Rules(allow), **options)

    def check(self, verdict="still_failing", outputs=1, all_delivered=True):
        """Replays the recorded build, checks it against the recording and the broker, and returns the report.

        Pass `all_delivered=False` if the service produces messages that never reach the broker.
        """
        execution = self.replay()
        report = execution.as_json()
        details = json.dumps(report, indent=1) + execution.judgement.trace.log
        assert report["verdict"] == verdict, details
        assert outputs <= report["outputs"]["compared"] == report["outputs"]["identical"], details
        if verdict == "still_failing" and not execution.pipelined:
            assert report["failure"]["at"] == self.fixture.describe_failure()["at"], details
        # A replay from a snapshot runs the start-up too, but its outputs are not part of the window.
        played = execution.judgement.trace.played[1 if self.fixture.start == "snapshot" else 0 :]
        self.check_against_broker([effect for step in played for effect in step.effects], all_delivered)
        return report

    def check_against_broker(self, effects, all_delivered=True):
        """Fails unless the Kafka outputs among a replay's `effects` are those that the live service sent."""
        deadline = time.monotonic() + _DELIVERY_SECONDS
        while found := list(self._disagreements(effects, all_delivered)):
            # While the service runs, its last outputs may still be on their way.
            assert self.service.running and time.monotonic() < deadline, "\n".join(found)
            time.sleep(0.1)

    def _disagreements(self, effects, all_delivered):
        outputs = [effect for effect in effects if isinstance(effect, Output)]
        fixture = self.fixture
        # With threads or several producers, the broker's order is not the service's.
        in_order = not fixture.header.threaded and len({output.client for output in outputs}) <= 1
        # After any failure but a crash of the main program, the service may have gone on producing.
        ended = fixture.failure.kind == "crash" and any(
            frame.function == "<module>" for frame in fixture.failure.frames
        )
        from_start, to_end = in_order and fixture.start == "genesis", in_order and ended
        for topic in {self.lab.out, *(output.topic for output in outputs if all_delivered)}:
            live = [(message.key(), message.value()) for message in self.lab.read(topic)]
            sent = [output for output in outputs if output.topic == topic]
            if fixture.header.threaded:
                sent = witness.without_undelivered_tails(sent, live)
            replayed = [(output.key, output.value) for output in sent]
            if all_delivered:
                for message in witness.never_sent(replayed, live):
                    yield f"replayed, but not on the broker: {message!r:.200}"
            if topic == self.lab.out:  # the test itself may have written to any other
                for message in witness.not_replayed(replayed, live, from_start, to_end):
                    yield f"on the broker, but not replayed: {message!r:.200}"


class Lab(ExitStack):
    """One test's folder, topics, processes and store."""

    def __init__(self, folder, broker):
        super().__init__()
        self.folder, self.broker = folder, broker
        self.spool, self.store = folder / "spool", Store(str(folder / "store"), create=True)
        self.name = f"t{os.getpid()}-{next(_labs)}"
        self.into, self.out = self.topic("in"), self.topic("out")
        self.env = {"KAFKA_BOOTSTRAP": broker.address, "IN": self.into, "OUT": self.out}
        self.env["KREPLAY_FAULTS_RAISE"] = "1"
        self.env["KREPLAY_SNAPSHOT_SHARE"] = "1"  # so that where a window starts does not depend on the machine's speed
        self._names = itertools.count()
        self._sidecar = None

    def topic(self, name, partitions=1):
        self.broker.create_topic(f"{self.name}.{name}", partitions)
        return f"{self.name}.{name}"

    def feed(self, items, boom=True):
        """Bytes are a value, a tuple is `(keywords for produce,)`, and anything else is JSON.

        A partition's items go in as few record batches as they fit. The mock cluster serves one batch a fetch, so the
        batches decide what each of a service's polls returns, and must not depend on the machine's load.
        """
        settings = {"bootstrap.servers": self.broker.address, "message.max.bytes": 20_000_000, "linger.ms": 60_000}
        producer, known = Producer(settings), set()
        for item in itertools.chain(items, [BOOM] if boom else []):
            fields = item[0] if isinstance(item, tuple) else {"value": item}
            if not isinstance(fields.get("value"), bytes | None):
                fields = {**fields, "value": json.dumps(fields["value"])}
            fields = {"topic": self.into, "partition": 0, **fields}
            if fields["topic"] not in known:  # until then messages wait apart, and reach their partition one by one
                known.update(producer.list_topics(fields["topic"], 30).topics)
            producer.produce(**fields)
        assert producer.flush(30) == 0

    def read(self, topic):
        settings = {"bootstrap.servers": self.broker.address, "group.id": "witness", "fetch.wait.max.ms": 10}
        consumer = Consumer({**settings, "enable.auto.commit": False, "enable.partition.eof": True})
        partitions = consumer.list_topics(topic, 10).topics[topic].partitions
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        messages, ended = [], set()
        while len(ended) < len(partitions):
            message = consumer.poll(10)
            assert message is not None
            ended.add(message.partition()) if message.error() else messages.append(message)
        consumer.close()
        return messages

    def build(self, body, prelude=PRELUDE, files=None, python=sys.executable):
        folder = self.folder / f"build-{next(self._names)}"
        for name, text in {"service.py": prelude + textwrap.dedent(body), **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        return Build(folder.name, folder, [python, "service.py"])

    def _environment(self, more):
        inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        return (
            inherited
            | {"AWS_EC2_METADATA_DISABLED": "true", "TMPDIR": str(self.folder), "KREPLAY_TRACEBACK": "1"}
            | (more or {})
        )

    def start(self, name, *command, cwd=None, env=None):
        log = self.folder / f"{name}-{next(self._names)}.log"
        process = Process(log, command, cwd=cwd or self.folder, env=self._environment(env))
        self.callback(process.kill)
        return process

    def kreplay(self, *arguments, cwd=None, env=None):
        command = [*KREPLAY, *map(str, arguments)]
        options = {"cwd": cwd or self.folder, "env": self._environment(env), "timeout": 180}
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)

    def ask(self, verb, *arguments, **options):
        """The exit status and the JSON answer of a command."""
        done = self.kreplay(verb, "--json", *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, json.loads(done.stdout)

    def sidecar(self):
        """A sidecar in this process, which spares each test an interpreter's start."""
        if self._sidecar is None:
            self._sidecar, stop = Sidecar(self.spool, self.store), threading.Event()
            thread = threading.Thread(target=self._sidecar.serve, args=(stop,), daemon=True)
            thread.start()
            self.callback(thread.join, 30)
            self.callback(stop.set)
        return self._sidecar

    def run(self, build, *options, env=None):
        command = [*KREPLAY, "run", "--service", "tiny", "--spool", self.spool, *options, "--", *build.command]
        return self.start("service", *command, cwd=build.folder, env=self.env | (env or {}))

    def incidents(self):
        return [incident.as_json(self.store) for incident in list_incidents(self.store)]

    def fixture(self, service=None):
        """The first incident's fixture, once there is one."""
        found = wait_for(lambda: f"fixture; the service said:\n{service and service.log}", self.incidents, 40)
        return catalog.load(self.store, found[-1]["id"])

    def wait_until_drained(self):
        def busy():
            return [*self.spool.glob("*.ring"), *(self.spool / "outbox").glob("*.case")]

        wait_for("empty spool", lambda: not busy())

    def record(self, body, feed=(1, 2, 3), *options, boom=True, env=None, **building):
        """Run a tiny service to its first failure. `options` are those of `kreplay run`."""
        build = self.build(body, **building)
        self.sidecar()
        self.feed(feed, boom)
        service = self.run(build, *options, env=env)
        return Recording(self, self.fixture(service), build, service, Path(build.folder, "service.py").read_text())
