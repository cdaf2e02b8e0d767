"""A host and a controller of different releases understand each other. The dicts here are the first release's."""

from kreplay.tap.core import wire
from kreplay.tap.core.host_protocol import Plan, Setup

RELEASED_PLAN = {
    "snapshot": (0, "{}"),
    "steps": [b"step"],
    "hold": True,
    "pipelined": False,
    "variant": False,
    "step_seconds": 10.0,
    "cpu_seconds": 0.5,
    "memory_bytes": 1024,
}
RELEASED_SETUP = {
    "root": "/build",
    "scratch": "/scratch",
    "process": {},
    "prologue": [],
    "files": ["service.py"],
    "environment": {},
    "hang_after": 300.0,
    "probe": None,
    "approximate": False,
}


def test_the_first_releases_messages_are_read_and_written():
    for cls, released in ((Plan, RELEASED_PLAN), (Setup, RELEASED_SETUP)):
        read = cls.from_wire(wire.encode({**released, "from_a_later_release": 1}))
        assert released.items() <= read.to_wire().items()
    assert Plan.from_wire(wire.encode(RELEASED_PLAN)).checkpoint
    assert Plan.from_wire(wire.encode(None)) is None
