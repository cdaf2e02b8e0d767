"""Each reader of bytes that others can write, against seeded damage. KREPLAY_TEST_MUTATIONS=100000 fuzzes longer."""

import hashlib
import io
import json
import os
import random
from contextlib import suppress
from dataclasses import replace

import fastavro
import msgspec
import pytest
import zstandard
from support.lab import Lab

from kreplay.model.errors import KreplayError
from kreplay.model.payloads import leaves
from kreplay.model.records import Failure
from kreplay.model.rules import Rules
from kreplay.replay.execution import execute
from kreplay.replay.host_client import HostClient
from kreplay.server.worker.messages import TRIGGER_SCHEMA, parse_trigger, to_avro
from kreplay.storage.journal.base import Entry, Window
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.store import container, fixtures

MUTATIONS = int(os.environ.get("KREPLAY_TEST_MUTATIONS", 400))
SERVICE = """
import collections, dataclasses, datetime, decimal, random

@dataclasses.dataclass
class Account:
    balance: decimal.Decimal
    seen: set

accounts, recent = collections.defaultdict(list), collections.deque(maxlen=3)
for event in events():
    accounts[event % 3].append(Account(decimal.Decimal(event), {datetime.date(2020, 1, 1), (b"x", 1.5)}))
    recent.append(accounts[event % 3][-1])
    time.sleep(0.02)
    producer.produce(OUT, str(random.random()), headers={"count": str(len(recent))})
"""
VALUES = [None, True, -1, 2**70, 1e999, "", "__class__", "os:system", "\0", [], {}, [[]], {"$ref": 0}, {"$object": []}]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, broker):
    """A real recording, and the window that the journal had of it."""
    with Lab(tmp_path_factory.mktemp("readers"), broker) as lab:
        windows, outbox = [], lab.sidecar()._outbox
        add = outbox.add_failure
        outbox.add_failure = lambda info, key, mark, read: (windows.append(read()), add(info, key, mark, read))
        recording = lab.record(SERVICE, range(12), "--window", "4")
        assert recording.fixture.snapshot is not None
        yield recording, windows[0]


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 5])):
        at, size = dice.randrange(len(data) + 1), dice.choice([1, 1, 1, 4, 9])
        other = dice.randrange(len(data) + 1)
        patch = dice.choice([dice.randbytes(size), b"\xff" * size, bytes(size), data[other : other + size], b""])
        data[at : at + dice.choice([size, size, size, 0])] = patch
    return bytes(data)


def survives(read, count=MUTATIONS):
    """Only kreplay's own errors come out. Some damage must get through, and some not, or the test is too shallow."""
    accepted = 0
    for seed in range(count):
        try:
            with suppress(KreplayError):
                read(random.Random(seed))
                accepted += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert 0 < accepted < count


def test_a_damaged_fixture_is_refused_or_is_the_same_fixture(recorded):
    fixture, data = fixtures.encode(recorded[0].fixture)

    def read(dice):
        assert fixtures.encode(fixtures.decode(io.BytesIO(damaged(data, dice)), "it"))[0].id == fixture.id

    survives(read)


def test_a_fixture_whose_records_are_damaged_under_a_valid_seal(recorded):
    file = io.BytesIO(fixtures.encode(recorded[0].fixture)[1][4:])
    reader = container.Reader(file)
    ((count, data),) = reader.blocks()
    block, entries = io.BytesIO(data), []
    for _ in range(count - 1):
        start = block.tell()
        fastavro.schemaless_reader(block, fixtures.SCHEMA, None)
        entries.append(data[start : block.tell() - 5])

    def read(dice):
        victim, chain, linked = dice.randrange(len(entries)), fixtures._SEED, []
        for seq in range(count):
            if seq < len(entries):
                entry = damaged(entries[seq], dice) if seq == victim else entries[seq]
            else:
                seal, buffer = ("kreplay.Note", {"kind": "Seal", "json": chain.hex()}), io.BytesIO()
                fastavro.schemaless_writer(buffer, fixtures._UNLINKED, {"seq": seq, "record": seal})
                entry = buffer.getvalue()
            chain = hashlib.sha256(chain + entry).digest()
            linked.append(entry + b"\x08" + chain[:4])
        fixture = fixtures.decode(io.BytesIO(container.write(reader.metadata, linked)), "it")
        json.dumps([fixture.describe_failure(), fixture.build_digest, fixture.gap, len(fixture.omissions)])
        assert all(step.for_host for step in fixture.steps)

    survives(read)


def test_a_damaged_chunk_gives_a_fixture_that_can_be_stored_or_an_error(recorded):
    window = recorded[1]

    def read(dice):
        entries = list(window.entries)
        at = dice.randrange(len(entries))
        data = damaged(zstandard.decompress(entries[at].data), dice)
        entries[at] = msgspec.structs.replace(entries[at], data=zstandard.compress(data))
        if dice.random() < 0.3:
            with suppress(msgspec.MsgspecError, UnicodeDecodeError):
                labels = damaged(msgspec.msgpack.encode(msgspec.structs.replace(window.entries[at], data=b"")), dice)
                entries[at] = msgspec.structs.replace(
                    msgspec.msgpack.decode(labels, type=Entry), data=window.entries[at].data
                )
        fixtures.encode(cut(Window(window.info, entries), Mark(Failure("lost"), 0)))

    survives(read)


def test_a_damaged_journal_folder(recorded, tmp_path):
    window, journal = recorded[1], LocalJournal(tmp_path)
    journal.describe(window.info)
    journal.append(window.info.run, sorted(window.entries, key=lambda entry: entry.number))
    files = {path: path.read_bytes() for path in sorted(tmp_path.glob("*/*"))}

    def read(dice):
        victim = dice.choice(list(files))
        victim.write_bytes(damaged(files[victim], dice))
        try:
            cut(journal.read(window.info.run) or Window(window.info, []), Mark(Failure("lost"), 0))
        finally:
            victim.write_bytes(files[victim])

    survives(read)


def test_a_damaged_trigger():
    fields = {"fixture": "0123abcd", "build": "live", "idempotency_key": "k", "reason": "é", "baseline_build": None}
    forms = [json.dumps(fields).encode(), json.dumps(fields).encode("utf-16"), to_avro(TRIGGER_SCHEMA, fields)]

    def read(dice):
        odd = json.dumps(fields | {dice.choice(list(fields)): dice.choice(VALUES)}).encode()
        trigger = parse_trigger(dice.choice([damaged(dice.choice(forms), dice), odd]))
        assert set(trigger.fixture) <= set("0123456789abcdef") and msgspec.json.encode(trigger)

    survives(read, 5 * MUTATIONS)


def test_a_damaged_snapshot_ends_in_a_verdict_and_never_in_a_pass(recorded):
    fixture, verdicts = recorded[0].fixture, set()
    with HostClient(fixture, recorded[0].build) as host:
        for seed in range(MUTATIONS // 10):
            dice, state = random.Random(seed), json.loads(fixture.snapshot.state_json)
            path = dice.choice([path for path, _ in leaves(state)])
            *way, last = path[: dice.randint(1, len(path))]
            holder = state
            for key in way:
                holder = holder[key]
            holder[last] = dice.choice(VALUES)
            snapshot = msgspec.structs.replace(fixture.snapshot, state_json=json.dumps(state))
            verdicts.add(execute(replace(fixture, snapshot=snapshot), host, Rules(), shared=0).verdict.word)
    assert {"incomplete", "still_failing"} <= verdicts <= {"incomplete", "still_failing", "new_failure", "diverged"}
