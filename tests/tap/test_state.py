"""A window that starts mid-stream replays, wherever and however the service keeps its state."""

import json
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.core.build import OwnCode
from kreplay.tap.core.masking import Masker
from kreplay.tap.core.state.changes import Changes
from kreplay.tap.core.state.merge import Merge
from kreplay.tap.core.state.scopes import HookScope
from kreplay.tap.core.state.walk import Walk

keys = st.sampled_from(["a", "b", "$c", 2, 3, None, (1, "x"), b"k"])
values = st.sampled_from([0, 0.0, False, None, "", float("nan"), (0,), (0.0,), b"\xff", 2**70])

# Even with no budget to keep to, a snapshot is followed by a rest as long as it took.
PACED = """
def paced():
    for event in events():
        time.sleep(0.005)
        yield event
"""

IN_MODULES = """
import collections, dataclasses, decimal, enum, fractions, itertools, pathlib, queue, random, re, threading, typing
import types, uuid, zoneinfo, pydantic, helper
from datetime import date, datetime, timedelta, timezone

class Colour(enum.Enum):
    RED, BLUE = "red", "blue"

class Point(typing.NamedTuple):
    x: int
    trail: list

@dataclasses.dataclass(frozen=True)
class Key:
    kind: str
    number: int

@dataclasses.dataclass(slots=True)
class Account:
    cents: decimal.Decimal
    colour: Colour
    opened: datetime

class Profile(pydantic.BaseModel):
    name: str
    visits: list[int] = []
    _private: int = 0

class Slotted:
    __slots__ = ("total",)

class Ledger(dict):
    made = 0
    def __init__(self):
        Ledger.made += 1
        self.lock = threading.Lock()
        self.producer = producer

class Label(str):
    pass

def remembering(event, seen=[]):
    seen.append(event)
    return sum(seen)

count, ratio, flag, nothing = 0, 0, 0, 1
by_key, accounts, profiles, ledgers = {}, {}, [], []
nested = collections.defaultdict(lambda: collections.defaultdict(lambda: 7))
recent, tally, ordered = collections.deque(maxlen=3), collections.Counter(), collections.OrderedDict(a=0, b=0, c=0)
numbers, raw, serial, dice = set(), bytearray(), itertools.count(5), random.Random(1)
space, slotted, waiting, gate = types.SimpleNamespace(n=0), Slotted(), queue.Queue(), threading.Event()
slotted.total = 0
shared = alias = []
ring, oslo = {}, zoneinfo.ZoneInfo("Europe/Oslo")
values = ()

for event in paced():
    out(repr((count, ratio, flag, nothing, by_key, accounts, profiles, [it._private for it in profiles],
        ledgers, Ledger.made, {k: dict(v) for k, v in nested.items()}, nested[0][event], recent, tally, ordered,
        sorted(numbers), raw, next(serial), dice.random(), space, slotted.total, list(waiting.queue), gate.is_set(),
        alias, ring.get("me") is ring, values, remembering(event), helper.add(event), helper.calls)))
    count, ratio, flag, nothing = count + 1, 0.0, False, None
    by_key[Key("k", event % 3)] = by_key[(event % 2, "t")] = Point(event, shared)
    accounts[event % 4] = Account(decimal.Decimal(event) / 8, Colour.BLUE, datetime.now(oslo))
    if event < 3:
        profiles.append(Profile(name=str(event)))
        ledgers.append(Ledger())
    profiles[0].visits.append(event)
    profiles[0]._private += 1
    with ledgers[0].lock:
        ledgers[0][event % 5] = ledgers[0].producer is producer
    nested[event % 3][event % 2] += 1
    recent.append(event)
    tally[event % 3] += 1
    ordered.move_to_end("abc"[event % 3])
    numbers.add(event * 7 % 11)
    raw.append(200 + event % 50)
    space.n += 1
    slotted.total += event
    waiting.put(event)
    gate.set()
    shared.append(event)
    ring["me"] = ring
    values = (uuid.uuid4(), date.today(), timedelta(event), fractions.Fraction(event, 3), frozenset([event]), 10**30,
              b"\\xff", float("nan"), 1j, pathlib.Path("/a"), Label("x"), range(event), re.compile("a"), timezone.utc)
"""
HELPER = """
calls = []

def adder():
    total = 0
    def add(amount):
        nonlocal total
        total += amount
        calls.append(len(calls))
        return total
    return add

add = adder()
"""

PLACES = {
    "locals and closures": """
        class Reader:
            def __init__(self):
                self.seen = 0
            def __iter__(self):
                last = None
                for event in paced():
                    self.seen += 1
                    yield event, last
                    last = event

        def main():
            total, reader, handlers = 0, Reader(), {}
            def bump(amount):
                nonlocal total
                total += amount
            def counter(start):
                return lambda: start
            for event, last in reader:
                bump(event)
                handlers.setdefault(event % 3, counter(event))
                out(total, last, reader.seen, [handler() for handler in handlers.values()])
        main()
    """,
    "a task's frame": """
        import asyncio

        async def main():
            total, loop, stream = 0, asyncio.get_running_loop(), paced()
            while True:
                event = await loop.run_in_executor(None, next, stream)
                total += event
                out(total)
        asyncio.run(main())
    """,
    "a module imported late": """
        for event in paced():
            import helper
            out(helper.calls[:], event)
            helper.calls.append(event)
    """,
    "explicit state": """
        import array, kreplay
        native = array.array("q")
        kreplay.state("native", native.tolist, native.extend)
        for event in paced():
            native.append(event)
            out(sum(native))
    """,
}


def mid_stream(lab, body, **options):
    recording = lab.record(PACED + dedent(body), range(60), "--window", 6, files={"helper.py": HELPER}, **options)
    assert recording.fixture.start == "snapshot"
    assert 6 < recording.fixture.message_count < 60
    return recording


def test_state_of_every_supported_type(lab):
    assert mid_stream(lab, IN_MODULES).check(outputs=6)["omissions"] == []


@pytest.mark.parametrize("place", PLACES)
def test_state_in(lab, place):
    mid_stream(lab, PLACES[place]).check(outputs=6)


SETTINGS = """
import dataclasses
LIMIT = 1000
settings = {"scale": 1, "handled": 0}

@dataclasses.dataclass(slots=True)
class Row:
    total: int

class Plain:
    def __init__(self):
        self.total = 0

def main():
    rows, plains = {}, {}
    for event in paced():
        settings["handled"] += 1
        row, plain = rows.setdefault(event % 2, Row(0)), plains.setdefault(event % 2, Plain())
        row.total += event
        out(LIMIT, settings["scale"], settings["handled"], row.total)
main()
"""


def test_only_what_changed_since_the_first_poll_is_merged(lab):
    recording = mid_stream(lab, SETTINGS)
    build = recording.edited(
        *("LIMIT = 1000", "LIMIT = 5"),
        *('"scale": 1,', '"scale": 2, "added": 3,'),
        *("    total: int\n", "    total: int\n    notes: list = dataclasses.field(default_factory=list)\n"),
        *("self.total = 0\n", "self.total = 0\n        self.flags = {}\n"),
        *("row.total)", 'row.total, settings["added"], row.notes, plain.flags)'),
        *("main(", "serve("),
    )
    last = recording.replay(build).judgement.trace.effects[-1]
    assert json.loads(last.value) == [5, 2, 60, sum(range(1, 60, 2)), 3, [], {}]


def test_a_renamed_variable_is_named_and_the_verdict_says_so(lab):
    recording = mid_stream(lab, SETTINGS)
    report = recording.replay(recording.edited("settings", "options", 'raise Boom("the end")', "continue")).as_json()
    assert report["verdict"] == "diverged"
    assert any("settings" in omission["subject"] for omission in report["omissions"])
    assert "may depend on what was omitted" in report["notes"][0]


def test_what_cannot_be_restored_is_an_omission_with_its_variable_and_file(lab):
    recording = mid_stream(
        lab,
        """
        import functools, itertools
        turns = itertools.cycle(range(1000))
        @functools.lru_cache
        def cached(event):
            return event
        api_token = ""
        for event in paced():
            api_token = f"hunter2-{event}"
            out(cached(event), next(turns))
            if event == 59:
                assert next(turns) != 60
        """,
    )
    report = recording.replay().as_json()
    subjects = {omission["subject"] for omission in report["omissions"]}
    assert {"service.py: turns", "service.py: cached", "service.py: api_token"} <= subjects
    assert "hunter2" not in recording.fixture.snapshot.state_json
    assert report["verdict"] == "incomplete"
    assert "service.py: turns" in report["notes"][0]


def test_awkward_state_never_raises_into_the_service(lab):
    recording = mid_stream(
        lab,
        """
        import threading, weakref

        class Hostile:
            def __getattribute__(self, name):
                os._exit(9)
            __repr__ = __len__ = __eq__ = __reduce__ = __iter__ = lambda *_: os._exit(9)

        class Node:
            def __init__(self, before):
                self.before = before

        def churn():
            while True:
                for n in range(50):
                    churning[n] = n
                churning.clear()
                time.sleep(0.001)

        churning, chain, deep, hostile = {}, None, (), Hostile()
        threading.Thread(target=churn, daemon=True).start()

        def main():
            global chain, deep
            earlier = None
            for event in paced():
                for _ in range(30):
                    chain = Node(chain)
                deep = (((deep,),),)
                temporary = Node(None)
                released = weakref.ref(temporary)
                assert not earlier or earlier() is None, "the tap kept an object alive"
                earlier, node, length = released, chain, 0
                while node:
                    node, length = node.before, length + 1
                out(length)
                time.sleep(0.03)
        main()
        """,
    )
    assert recording.fixture.failure.type == "Boom"
    assert "service.py: deep" in {omission["subject"] for omission in recording.check(outputs=6)["omissions"]}


def test_large_state_is_walked_in_a_child(lab):
    recording = lab.record(
        """
        table = dict.fromkeys(range(30_000), 0)
        for event in events():
            table[event] += event
            out(sum(table.values()))
            time.sleep(0.05)
        """,
        range(100),
        "--window",
        4,
    )
    assert recording.fixture.start == "snapshot"
    assert len(recording.fixture.snapshot.state_json) < 5_000  # the changes, not the table
    recording.check(outputs=4)


def test_snapshots_keep_to_their_share_and_the_window_stretches(lab):
    body = "table = [[] for _ in range(2000)]\nfor event in events(): out(event)"
    recording = lab.record(body, range(60), "--window", 4, "--snapshot-share", 0.0001)
    assert (recording.fixture.start, recording.fixture.message_count) == ("genesis", 61)


@given(st.dictionaries(keys, values), st.lists(st.tuples(keys, values | st.just(...)), max_size=8))
def test_a_changed_mapping_is_restored_exactly(before, edits):
    code, live, recorded = OwnCode("/nowhere"), dict(before), dict(before)

    def scopes(table):
        return [HookScope("table", lambda: table, lambda _: None)]

    baseline = Walk(code, scopes(recorded)).baseline
    for key, value in edits:
        recorded.pop(key, None) if value is ... else recorded.update({key: value})
    snapshot = Changes(Walk(code, scopes(recorded), baseline), baseline, Masker()).as_json()
    Merge(code, snapshot, lambda *omission: pytest.fail(str(omission))).apply(lambda: scopes(live))
    assert repr(live) == repr(recorded)
