"""Fixtures put together from records, for tests that need no recording."""

import json
import random

from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Failure, Header, Message, Output, Poll, Process, Read
from kreplay.storage.store import fixtures


def message(offset, value=None, **fields):
    value = json.dumps({"n": offset}).encode() if value is None else value
    return Message(
        **{"topic": "in", "partition": 0, "key": b"k"} | fields,
        offset=offset,
        timestamp_type=1,
        timestamp=5,
        value=value,
    )


def step(offset, *more, padding=0, **fields):
    noise = random.Random(offset).randbytes(padding)
    inner = Read("time", "service.py:main#0000", 1.5 + offset), Output(1, "out", None, b"%d" % offset + noise), *more
    return Step(Poll(0, 1.0 + offset, (message(offset, **fields),)), inner)


def made(steps, run="run-1", prologue=()):
    header = Header(run, 100.0, Failure("crash", "Boom", "the end"), len(steps) - 1)
    return Fixture(header, Process("tiny"), tuple(prologue), None, tuple(steps))


def saved(path, fixture):
    path.write_bytes(fixtures.encode(fixture)[1])
    return path
