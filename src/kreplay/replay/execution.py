"""Replays one build against one fixture. `kreplay replay`, `diff`, the worker and the test plugin all call this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kreplay.model import failures, verdicts
from kreplay.model.divergence import first_differing_step
from kreplay.model.errors import BuildDidNotStart, NotReplayable
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.judge import judge
from kreplay.model.reading import Reading
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Judgement, Verdict
from kreplay.replay.answers.stubs import stub_for
from kreplay.replay.answers.unanswered import unanswered_call
from kreplay.replay.builds import Build
from kreplay.replay.host_client import HostClient, require_no_gap

Progress = Callable[[int, int], None]  # done, and of how many


@dataclass
class Execution:
    """The judgement of one or more runs of a build, and how those were run."""

    judgement: Judgement
    build: str
    changes: list[str]  # how the build differs from the recorded one
    layers: list[str]  # what kept it from the outside, such as seccomp
    pipelined: bool
    runs: int = 1
    failing_runs: int = 0

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    def as_json(self) -> dict[str, Any]:
        missing = unanswered_call(self.judgement)
        return self.judgement.as_json() | {
            "unanswered": missing and missing.as_json() | {"stub": stub_for(missing)},
            "changed": self.changes,
            "isolation": self.layers,
            "runs": {"total": self.runs, "failing": self.failing_runs},
        }


def replay(
    fixture: Fixture | Reading,
    build: Build,
    rules: Rules | None = None,
    runs: int = 1,
    hang_after: float | None = None,
    progress: Progress = lambda done, total: None,
    require_recorded_build: bool = False,
) -> Execution:
    """Raises NotReplayable or BuildDidNotStart; anything else that the build does is a verdict."""
    opening = fixture.opening if isinstance(fixture, Reading) else fixture
    try:
        with HostClient(opening, build, hang_after) as host:
            if require_recorded_build:
                _require_recorded(opening, host)
            whole = host.read_rest(fixture, progress) if isinstance(fixture, Reading) else fixture
            execution = execute(whole, host, rules or Rules(), runs, progress)
    except BuildDidNotStart:
        if isinstance(fixture, Reading):  # if the fixture will not do, then mending the build is of no use
            require_no_gap(fixture.whole())
        raise
    _note_failing_batch(execution.judgement)
    return execution


def _note_failing_batch(judgement: Judgement) -> None:
    """The failing step's outputs are not compared. In a batch, most are those of healthy messages."""
    fixture, index = judgement.fixture, judgement.fixture.header.failing_step
    if judgement.verdict.word != "fixed" or index == PROLOGUE or fixture.recorded_steps is not None:
        return
    messages, outputs = len(fixture.steps[index].messages), len(fixture.effects_in(index))
    if messages > 1 and outputs:
        what = f"the failing step, a batch of {messages:,} messages"
        judgement.left_to_diff.append(f"the recorded outputs of {what}")
        judgement.notes.append(f"The recorded outputs of {what}, were not compared. `kreplay diff` compares them.")


def execute(
    fixture: Fixture,
    host: HostClient,
    rules: Rules,
    runs: int = 1,
    progress: Progress = lambda done, total: None,
    shared: int | None = None,
) -> Execution:
    """As `replay`, in a host that the caller owns. `shared` is explained at `HostClient.play`."""
    changes, drift = host.changes(), host.drift()

    def once(pipelined: bool) -> Judgement:
        trace = host.play(fixture, shared=shared, pipelined=pipelined)
        require_start(fixture, host, trace)
        return judge(fixture, trace, rules, bool(changes), pipelined, bool(drift))

    first, pipelined = once(False), False
    if fixture.header.threaded and (first.difference or first.trace.incomplete):
        # The handlers may have run in other threads, behind the polls. Only a replay in that mode can tell.
        second = once(True)
        if _tells_more(second, first):
            first, pipelined = second, True
    all_runs = [first]
    # A difference is blamed on the build only if it is there both times.
    wanted = max(runs, 2 if first.verdict.word in ("diverged", "not_reproduced") else 1)
    while len(all_runs) < wanted:
        progress(len(all_runs), wanted)
        all_runs.append(once(pipelined))
    execution = Execution(_worst_of(all_runs), host.build.name, changes, host.layers, pipelined, wanted)
    execution.failing_runs = sum(run.seen is not None for run in all_runs)
    if execution.verdict.word not in (*verdicts.PASSING, "still_failing") and drift:
        execution.judgement.notes.append(f"Versions differ from the recorded ones: {', '.join(drift[:8])}.")
    if host.build.answers and not execution.judgement.supplied:
        execution.judgement.notes.append("The replay of the incident used none of the supplied answers.")
    return execution


def _tells_more(pipelined: Judgement, by_step: Judgement) -> bool:
    """A replay by step stops at the first call that outlasted its step, and so says nothing of the calls after it."""
    trace, stopped = pipelined.trace, by_step.trace
    if pipelined.difference is None and trace.incomplete is None:
        return True
    return stopped.incomplete is not None and (trace.incomplete is None or trace.last_step > stopped.last_step)


class AnotherBuild(NotReplayable):
    code = "another_build"


def _require_recorded(fixture: Fixture, host: HostClient) -> None:
    """At this point the build's files have been hashed, and none of its code has run."""
    if not fixture.code.files:
        raise AnotherBuild("the fixture does not say which build was recorded", "Leave out --require-recorded-build.")
    if changes := host.changes():
        listed = ", ".join(changes[:8]) + (", …" if len(changes) > 8 else "")
        commit = fixture.process.git_commit[:12]
        message = f"{host.build.title} is not the recorded one, {fixture.build_digest}; changed: {listed}"
        raise AnotherBuild(message, f"Try --build git:{commit}." if commit else "Name the recorded one with --build.")


def require_start(fixture: Fixture, host: HostClient, trace: Trace) -> None:
    """Raises BuildDidNotStart if the build ended before its first poll, unless the recorded run did so too."""
    if trace.started or trace.incomplete is not None:
        return
    failure = failures.worst(trace.step(PROLOGUE).failures)
    if failure and fixture.header.failing_step == PROLOGUE and failures.same_kind(fixture.failure, failure):
        return
    cause = "it ended without polling a consumer" if failure is None else failures.summary(failure)
    if failure is not None and failure.type == "SystemExit":
        cause = ": ".join([cause, *trace.log.strip().splitlines()[-1:]])
    elif failure is not None and failure.frame is not None:
        cause += f" ({failure.frame.file}:{failure.frame.line})"
    hints = {
        "ModuleNotFoundError": "Give it the service's own interpreter, as in `-- .venv/bin/python service.py`.",
        "KeyError": "If it needs a variable that the recorded build did not read, add --env NAME=VALUE.",
    }
    hint = hints.get((failure and failure.type) or "", "Check --build, and the command after --.")
    if lacking := host.lacking():
        hint = f"It lacks {', '.join(lacking[:3])}, which the recorded run used. Commit that, or name a folder."
    raise BuildDidNotStart(f"{host.build.title} did not start: {cause.splitlines()[0][:400]}", hint)


def _worst_of(runs: list[Judgement]) -> Judgement:
    """Picks a run that failed, if any did. When only some fail or their outputs differ, it is `nondeterministic`."""
    failing = [run for run in runs if run.seen is not None]
    chosen = next(iter(failing), None) or next((run for run in runs if run.verdict.exit_status), runs[0])
    steps = (first_differing_step(chosen.trace, run.trace, chosen.outputs.rules) for run in runs if run is not chosen)
    differing_step = min((step for step in steps if step is not None), default=None)
    if differing_step is not None and len(failing) < len(runs):
        chosen.verdict = Verdict("nondeterministic", chosen.fixture.seq_of(differing_step))
        chosen.notes.append("The build reads something that is not recorded, or depends on the timing of threads.")
    return chosen
