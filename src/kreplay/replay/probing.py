"""Replays with a probe inside the build, for a debugger or to read its state or invariants.

See `kreplay.tap.replay.debug.probe` for the other end.
"""

import bisect
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import failures
from kreplay.model.errors import KreplayError, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.judge import judge
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Judgement
from kreplay.replay.builds import Build
from kreplay.replay.execution import Execution, execute, require_start
from kreplay.replay.host_client import Caps, HostClient
from kreplay.replay.host_connection import ProbeRequest

_State = tuple[list[tuple[str, str]], int, list[tuple[str, str | None, str | None]], int, bool]


class NotReached(KreplayError):
    code = "not_reached"


def step_at(fixture: Fixture, seq: int) -> int:
    """The index of the step that holds a record."""
    starts = [fixture.seq_of(index) for index in range(len(fixture.steps) + 1)]
    if not starts[0] <= seq < starts[-1]:
        known = f"The steps run from seq {starts[0]} to {starts[-1] - 1}." if fixture.steps else "The fixture has none."
        raise UsageError(f"no step holds seq {seq}", known)
    return bisect.bisect_right(starts, seq) - 1


def play_probed(fixture: Fixture, build: Build, probe: ProbeRequest, patient: bool = False) -> Judgement:
    """One replay. With `patient` it has no time limits, for a person at a debugger."""
    pipelined = False
    if fixture.header.threaded:
        with HostClient(fixture, build) as host:
            pipelined = execute(fixture, host, Rules()).pipelined
    with HostClient(fixture, build, probe=probe) as host:
        changed = bool(host.changes())
        trace = host.play(fixture, Caps(float("inf")) if patient else None, pipelined=pipelined)
        require_start(fixture, host, trace)
    return judge(fixture, trace, Rules(), changed, pipelined)


def replay_with_invariants(fixture: Fixture, build: Build, rules: Rules) -> tuple[Execution, list[str]]:
    """A replay, and the names of the invariants that the build declared in it."""
    names: set[str] = set()
    probe = ProbeRequest({"kind": "invariants"}, lambda topic, name, link: names.add(str(name)))
    with HostClient(fixture, build, probe=probe) as host:
        return execute(fixture, host, rules), sorted(names)


@dataclass(frozen=True)
class StateAt:
    seq: int
    entries: list[tuple[str, str]]  # path and value, before the step
    total_entries: int
    changes: list[tuple[str, str | None, str | None]]  # path, before and after; None where it is absent
    total_changes: int
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "seq": self.seq,
            "before": [{"path": path, "value": value} for path, value in self.entries],
            "total_before": self.total_entries,
            "changes": [dict(zip(("path", "before", "after"), change, strict=True)) for change in self.changes],
            "total_changes": self.total_changes,
            "notes": self.notes,
        }


def state_at(fixture: Fixture, build: Build, index: int, matching: str = "", most: int = 100) -> StateAt:
    """Replays up to the end of a step, since only a snapshot's state was recorded. Raises NotReached."""
    reported: list[_State] = []

    def on_message(topic: str, content: Any, link: object) -> None:
        if topic == "state":
            reported.append(msgspec.json.decode(content, type=_State))

    judgement = play_probed(
        fixture, build, ProbeRequest({"kind": "state", "step": index, "matching": matching, "most": most}, on_message)
    )
    if not reported:
        seen, seq = judgement.seen, fixture.seq_of(index)
        cause = failures.summary(seen.failure) if seen else judgement.trace.incomplete or "it exited"
        message = f"the replay ends at seq {fixture.seq_of(judgement.trace.last_step)}: {cause[:200]}"
        raise NotReached(message, f"Choose an earlier step, or stop before this one with `kreplay debug --at {seq}`.")
    entries, total_entries, changes, total_changes, is_whole = reported[0]
    notes = [] if is_whole else ["The state is too large to list whole."]
    if judgement.difference is not None and judgement.difference.step < index:
        notes.append(f"This build differs from the recording at seq {fixture.seq_of(judgement.difference.step)}.")
    lacking = [it.subject for it in judgement.omissions if it.kind in ("state", "approximate")]
    notes += [f"Not recorded, so it may differ from the live state: {subject}." for subject in lacking[:5]]
    return StateAt(fixture.seq_of(index), entries, total_entries, changes, total_changes, notes)
