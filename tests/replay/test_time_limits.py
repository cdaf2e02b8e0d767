"""What counts towards a hang: the step's own time, and neither restoring state nor waiting for a core."""

import os
import subprocess
import sys

from kreplay.replay.host_client import Caps, HostClient


def test_restoring_a_snapshot_is_not_a_hang(lab):
    recording = lab.record(
        """
        import kreplay
        seen = []

        def restore(value):
            sum(range(40_000_000))  # stands for a large state
            seen[:] = value

        kreplay.state("seen", snapshot=lambda: len(seen), restore=lambda count: restore([0] * count))
        for event in events():
            seen.append(0)
            out(len(seen))
        """,
        range(12),
        "--window",
        4,
    )
    assert recording.fixture.start == "snapshot"
    with HostClient(recording.fixture, recording.build, hang_after=0.1) as host:
        for pipelined in (False, True):
            trace = host.play(recording.fixture, Caps(0.1, cpu_seconds=0.1), shared=0, pipelined=pipelined)
            assert [failure.type for _, failures in trace.failures for failure in failures] == ["Boom"]


def test_waiting_for_a_core_is_not_a_hang_but_blocking_is(lab):
    recording = lab.record("for event in events():\n    out(event)", [1])
    core = min(os.sched_getaffinity(0))
    starved = recording.edited("out(event)", f"os.sched_setaffinity(0, [{core}]); os.nice(7); sum(range(5_000_000))")
    blocked = recording.edited("out(event)", "__import__('threading').Event().wait()")
    rival = subprocess.Popen([sys.executable, "-c", f"import os\nos.sched_setaffinity(0, [{core}])\nwhile True: pass"])
    lab.callback(rival.wait)
    lab.callback(rival.kill)
    for build, kind in ((starved, "crash"), (blocked, "hang")):
        with HostClient(recording.fixture, build) as host:
            assert host.play(recording.fixture, Caps(0.3)).failures[-1][1][0].kind == kind
