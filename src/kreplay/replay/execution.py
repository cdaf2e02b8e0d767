"""One build against one recording: the function behind `kreplay replay`, the worker and every other front."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kreplay.model import failures, verdicts
from kreplay.model.divergence import first_differing_step
from kreplay.model.errors import BuildDidNotStart, NotReplayable
from kreplay.model.fixture import PROLOGUE, Fixture
from kreplay.model.judge import judge
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Judgement, Verdict
from kreplay.replay.builds import Build
from kreplay.replay.host_client import HostClient

Progress = Callable[[int, int], None]  # done, and of how many


@dataclass
class Execution:
    judgement: Judgement
    build: str
    changes: list[str]
    layers: list[str]
    pipelined: bool
    runs: int = 1
    failing_runs: int = 0

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    def as_json(self) -> dict[str, Any]:
        return self.judgement.as_json() | {
            "changed": self.changes,
            "isolation": self.layers,
            "runs": {"total": self.runs, "failing": self.failing_runs},
        }


def replay(
    fixture: Fixture,
    build: Build,
    rules: Rules | None = None,
    runs: int = 1,
    hang_after: float | None = None,
    progress: Progress = lambda done, total: None,
    require_recorded_build: bool = False,
) -> Execution:
    """Raises NotReplayable or BuildDidNotStart; anything else that the build does is a verdict."""
    with HostClient(fixture, build, hang_after) as host:
        if require_recorded_build:
            _require_recorded(fixture, host)
        return execute(fixture, host, rules or Rules(), runs, progress)


def execute(
    fixture: Fixture,
    host: HostClient,
    rules: Rules,
    runs: int = 1,
    progress: Progress = lambda done, total: None,
    shared: int | None = None,
) -> Execution:
    changes, drift = host.changes(), host.drift()

    def once(pipelined: bool) -> Judgement:
        trace = host.play(fixture, shared=shared, pipelined=pipelined)
        require_start(fixture, host, trace)
        return judge(fixture, trace, rules, bool(changes), pipelined, bool(drift))

    first, pipelined = once(False), False
    if fixture.header.threaded and (first.difference or first.trace.incomplete):
        # Whether handlers ran behind the polls is found by trying.
        second = once(True)
        if second.difference is None and second.trace.incomplete is None:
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
    return execution


class AnotherBuild(NotReplayable):
    code = "another_build"


def _require_recorded(fixture: Fixture, host: HostClient) -> None:
    """The host has only hashed the build's files by now, and run none of them."""
    if not fixture.code.files:
        raise AnotherBuild("the fixture does not say which build was recorded", "Leave out --require-recorded-build.")
    if changes := host.changes():
        listed = ", ".join(changes[:8]) + (", …" if len(changes) > 8 else "")
        commit = fixture.process.git_commit[:12]
        message = f"{host.build.title} is not the recorded one, {fixture.build_digest}; changed: {listed}"
        raise AnotherBuild(message, f"Try --build git:{commit}." if commit else "Name the recorded one with --build.")


def require_start(fixture: Fixture, host: HostClient, trace: Trace) -> None:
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
    """A run that failed, if any did; never the cleanest."""
    failing = [run for run in runs if run.seen is not None]
    chosen = next(iter(failing), None) or next((run for run in runs if run.verdict.exit_status), runs[0])
    steps = (first_differing_step(chosen.trace, run.trace, chosen.outputs.rules) for run in runs if run is not chosen)
    parting = min((step for step in steps if step is not None), default=None)
    if parting is not None and len(failing) < len(runs):
        chosen.verdict = Verdict("nondeterministic", chosen.fixture.seq_of(parting))
        chosen.notes.append("The build reads something that is not recorded, or depends on the timing of threads.")
    return chosen
