"""Clock reads and random draws come back in replay, also to a build that reads more or less."""

import _thread
import ast
import os
import queue
import signal
import sys
from pathlib import Path

import pytest

import kreplay.tap
from kreplay.model.records import Read
from kreplay.tap.core import real, records, wire
from kreplay.tap.core.build import OwnCode
from kreplay.tap.core.guard import Guard, strict_guard
from kreplay.tap.core.sites import Sites
from kreplay.tap.record.reads import Readers
from kreplay.tap.record.sink import RecordSink
from kreplay.tap.seams.runtime import randomness

READS = {
    "time": "time.time(), time.time_ns(), time.monotonic(), time.perf_counter_ns(), time.process_time()",
    "time as text": "time.strftime('%H:%M:%S %Z'), time.ctime(), time.asctime(), time.gmtime(), time.localtime(None)",
    "datetime": "datetime.now(), datetime.now(timezone.utc), datetime.utcnow(), datetime.today(), date.today()",
    "random": "random.random(), random.randint(0, 10**30), random.choice('abcdef'), random.sample(range(99), 5)",
    "gauss": "random.gauss(0, 1)",
    "own generators": "random.Random().random(), shared.random(), random.SystemRandom().random()",
    "uuid": "uuid.uuid4(), uuid.uuid1()",
    "secrets": "secrets.token_hex(), secrets.randbelow(1000), os.urandom(5)",
    "identity": "os.getpid(), socket.gethostname()",
    "set order": "list({'alpha', 'beta', 'gamma', 'delta', 'epsilon', 'zeta'})",
    "default factories": "Stamped(), Model().model_dump_json()",
    "kept on a class": "Clocked().clock(), Clocked().now()",
}
SERVICE = """
import dataclasses, random, secrets, socket, uuid, pydantic
from datetime import date, datetime, timezone

@dataclasses.dataclass
class Stamped:
    at: float = dataclasses.field(default_factory=time.time)

class Model(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    at: datetime = pydantic.Field(default_factory=datetime.now)

class Clocked:
    clock = time.time
    now = datetime.now

shared = random.Random()
for event in events():
"""


@pytest.mark.parametrize("window", [1000, 4])
def test_every_kind_of_read_replays(lab, window):
    body = SERVICE + "".join(f"    out({name!r}, {reads})\n" for name, reads in READS.items()) + "    time.sleep(0.03)"
    recording = lab.record(body, range(9 if window == 1000 else 51), "--window", window, env={"TZ": "Asia/Kathmandu"})
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    assert recording.check(outputs=4 * len(READS))["improvised_reads"] == 0


def test_patched_functions_behave_as_the_originals(lab):
    recording = lab.record("""
        import copy, datetime, logging, pickle, random, uuid

        class Later(datetime.datetime):
            pass

        assert type(Later.now()) is Later and type(datetime.datetime.now()).__module__ == "datetime"
        assert pickle.loads(pickle.dumps(time.time))() and copy.deepcopy(time.time)()
        assert pickle.loads(pickle.dumps(uuid.uuid4)) is uuid.uuid4
        drawn = [uuid.uuid4() for _ in range(200)]
        assert all(it.__getstate__() == uuid.UUID(bytes=it.bytes, version=4).__getstate__() for it in drawn)
        assert sum(len({it.int >> bit & 1 for it in drawn}) == 2 for bit in range(128)) == 122
        assert logging.Formatter("%(asctime)s").format(logging.makeLogRecord({}))
        assert time.gmtime(0).tm_year == 1970 and time.time.__name__ == "time"
        random.seed(1)
        assert random.random() == random.Random(1).random() == 0.13436424411240122
        for event in events():
            out(event)
    """)
    assert recording.fixture.failure.type == "Boom"


STAMPING = """
import logging, uuid
logging.basicConfig(level="INFO")

def now():
    return time.time()

def stamp(event):
    identity = uuid.uuid4()
    at = time.time()
    out(event, identity, at, now())

for event in events():
    stamp(event)
"""
HARMLESS_EDITS = {
    "a log line": ("    stamp(event)\n", "    logging.info('at %s', event)\n    stamp(event)\n"),
    "reads ahead of the recorded ones": ("    identity =", "    print(time.time(), uuid.uuid4())\n    identity ="),
    "a read through the same helper": ("    out(event, id", "    print(now())\n    out(event, id"),
    "a renamed helper": ("stamp(", "annotate("),
    "an edited line": ("at = time.time()", "at = float(time.time())"),
    "a timing": ("    identity =", "    start = time.monotonic()\n    1 / (time.monotonic() - start)\n    identity ="),
}


def test_harmless_edits_are_no_divergence(lab):
    recording = lab.record(STAMPING)
    for name, edit in HARMLESS_EDITS.items():
        report = recording.replay(recording.edited(*edit)).as_json()
        assert (name, report["outputs"]["identical"], report["difference"]) == (name, 3, None)


def test_improvised_reads_are_counted_and_alike_in_every_replay(lab):
    recording = lab.record(STAMPING)
    build = recording.edited("    stamp(event)\n", "    out(os.urandom(4), time.monotonic())\n    stamp(event)\n")
    first, second = (recording.replay(build).as_json() for _ in range(2))
    assert first["improvised_reads"] == 6
    assert first["outputs"] == second["outputs"]


def test_sleeping_costs_nothing_and_moves_the_clock(lab):
    recording = lab.record("for event in events():\n    out(event)")
    waiting = "start = time.time(); time.sleep(200); assert time.time() - start >= 200; out(event)"
    assert recording.replay(recording.edited("out(event)", waiting)).as_json()["outputs"]["identical"] == 3


def test_timers_fire_after_the_last_step(lab):
    recording = lab.record("for event in events():\n    out(event)")
    deferring = recording.edited(
        'raise Boom("the end")',
        "due = time.time() + 30\n                while time.time() < due: consumer.poll(1)\n                1 / 0",
    )
    report = recording.replay(deferring).as_json()
    assert (report["verdict"], report["failure"]["type"]) == ("new_failure", "ZeroDivisionError")


def test_the_tap_takes_its_own_clocks_and_draws_from_before_the_patches():
    tap, replaced = Path(kreplay.tap.__file__).parent, set(real.__all__)
    for path in set(tap.rglob("*.py")) - {tap / "core" / "real.py"}:
        imports = (it for it in ast.walk(ast.parse(path.read_text())) if isinstance(it, ast.ImportFrom))
        taken = {name.name for it in imports if it.module in ("time", "os") for name in it.names}
        assert not taken & replaced, path
        assert "seams" not in path.parts or "from _thread import" not in path.read_text(), path


def test_two_functions_that_read_at_the_same_instruction_are_told_apart(lab):
    recording = lab.record(
        """
        def one(): return time.time()
        def other(): return time.time()
        for event in events():
            out(one(), other(), one())
        """,
        [1, 2],
    )
    sites = [it.site.partition("#")[0] for it in recording.fixture.steps[-2].records if isinstance(it, Read)]
    assert sites == ["service.py:one", "service.py:other", "service.py:one"]


@pytest.mark.parametrize(
    ("source", "value", "size"),
    [("time", 1e9 + 0.25, 0), ("time_ns", 10**18, 0), ("urandom", b"abc", 0), ("urandom", b"\0s" * 8, 16)],
)
def test_the_quick_encodings_of_a_read_are_those_of_its_record(source, value, size):
    sink, sites = RecordSink(), Sites(OwnCode(str(Path(__file__).parent)))
    read = Readers(sites, sink, strict_guard("reads")).make(source, lambda *_: value, 1, size)
    for _ in range(2):
        returned, site = read(size), sites.find(sys._getframe())
    assert returned == value
    assert sink.prologue == [wire.encode(records.read(source.encode(), site, value))] * 2


@pytest.fixture
def readers():
    """The readers, their sink, and the faults that their guard reports."""
    sink, faults = RecordSink(), []
    guard = Guard("reads", lambda _seam, fault: faults.append(fault))
    return Readers(Sites(OwnCode(str(Path(__file__).parent))), sink, guard), sink, faults


@pytest.mark.parametrize("reads_before", [0, 1], ids=["at the first read", "at a later read"])
def test_a_fault_in_one_reader_is_reported_once_and_switches_off_all(readers, reads_before):
    readers, sink, faults = readers
    values = [*[0.5] * reads_before, object(), object()]  # marshal refuses an `object`
    healthy, faulty = readers.make("time", lambda: 1.0, 1, 0), readers.make("random", iter(values).__next__, 1, 0)
    assert [(healthy(), faulty()) for _ in values] == [(1.0, value) for value in values]
    assert len(sink.prologue) == 2 * reads_before + 1
    assert [fault.split()[0] for fault in faults] == ["ValueError"]


@pytest.mark.parametrize("kind", [KeyError, ValueError])
def test_a_signal_handlers_exception_is_not_taken_for_the_readers_own(readers, kind):
    readers, sink, faults = readers
    read, caught = readers.make("time", lambda: 1.0, 1, 0), []

    def handler(number, frame):
        raise kind

    sink.write = lambda data: signal.raise_signal(signal.SIGUSR1)
    previous = signal.signal(signal.SIGUSR1, handler)
    for _ in range(2):
        try:
            read()
        except kind as error:
            caught.append(error)
    signal.signal(signal.SIGUSR1, previous)
    assert len(caught) == 2 and not faults


def test_a_read_with_no_python_frame_above_it_is_no_fault(readers):
    readers, sink, faults = readers
    results = queue.SimpleQueue()
    _thread.start_new_thread(list, (map(results.put, map(readers.make("urandom", bytes, 1, 0), [1, 2])),))
    assert [results.get(timeout=10), results.get(timeout=10)] == [bytes(1), bytes(2)]
    assert not faults and not sink.prologue


@pytest.mark.parametrize("refusal", [BlockingIOError, PermissionError, None], ids=["early boot", "sandbox", "missing"])
def test_uuids_are_drawn_from_urandom_where_getrandom_does_not_work(monkeypatch, refusal):
    def getrandom(*_):
        raise refusal

    if refusal is None:
        monkeypatch.delattr(os, "getrandom", raising=False)
    else:
        monkeypatch.setattr(os, "getrandom", getrandom, raising=False)
    assert randomness._quickest_urandom() is real.urandom
