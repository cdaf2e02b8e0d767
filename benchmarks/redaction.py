"""What redaction and encryption add to writing a fixture."""

import json
import os
from functools import partial
from unittest import mock

from benchmarks.rig import Figure, Figures, once
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Failure, Header, Message, Output, Poll, Process
from kreplay.privacy import RedactionRules, redact
from kreplay.storage import encryption
from kreplay.storage.store import fixtures


def fixture_of(count: int) -> Fixture:
    """Each message has a customer of its own, who is also in its key and its output."""
    steps = []
    for n in range(count):
        email = f"person{n}@mailbox{n % 7}.org"
        event = {"id": f"order-{n}", "customer": {"email": email, "name": f"Given{n} Family{n}"}, "cents": n}
        message = Message("orders", 0, n, 1, n, email.encode(), json.dumps(event).encode())
        output = Output(1, "receipts", None, json.dumps({"to": email, "cents": n}).encode())
        steps.append(Step(Poll(0, n, (message,)), (output,)))
    return Fixture(Header("run", 0, Failure("manual"), count - 1), Process("orders"), (), None, tuple(steps))


def redaction() -> Figures:
    with mock.patch.dict(os.environ, {encryption.KEYS: f"bench={os.urandom(32).hex()}"}):
        encryption.check()
        for count in (1_000, 10_000):
            fixture = fixture_of(count)
            encoding, data = once(partial(fixtures.encode, fixture)), fixtures.encode(fixture)[1]
            redacting = once(partial(redact, fixture, RedactionRules(fields=("email", "name")), os.urandom(32)))
            encrypting = once(partial(encryption.encrypt, data))
            measured = f"{redacting:.2f} s; encoding takes {encoding:.2f} s, and encrypting {encrypting * 1e3:.1f} ms"
            yield Figure(f"redacting {count:,} messages, each of a new customer", measured)


BENCHMARKS = (redaction,)
