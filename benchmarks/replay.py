"""How quickly the thin loop replays: against the live loop, and against Retrace."""

import statistics
import subprocess
from pathlib import Path

from msgspec import structs
from support.lab import Lab
from support.servers import wait_for

from benchmarks import loop, peer
from benchmarks.rig import Figure, Figures, Sidecar, figure_of, laboratory, on_one_core, once
from kreplay.model.fixture import NO_FAILURE, Fixture
from kreplay.replay.builds import Build
from kreplay.storage.store import fixtures

MESSAGES, FEW, ROUNDS = 20_000, 10, 7


def _first_steps(fixture: Fixture, path: Path) -> Path:
    """A fixture whose replay takes only as long as the start-up does."""
    short = fixture.derive(fixture.steps[:FEW], FEW - 1, "its first steps")
    header = structs.replace(short.header, failure=NO_FAILURE)
    path.write_bytes(fixtures.encode(Fixture(header, short.process, short.prologue, short.snapshot, short.steps))[1])
    return path


def _replay_seconds(lab: Lab, build: Build, fixture: object, outputs: int) -> float:
    def run() -> None:
        done = lab.kreplay("replay", fixture, "--build", build.folder, "--", *build.command)
        assert f"{outputs:,} of {outputs:,} identical" in done.stdout, done.stdout + done.stderr

    return once(run)


def long_replay() -> Figures:
    with laboratory() as lab:
        loop.feed(lab, MESSAGES)
        sidecar = Sidecar(lab)
        build, trace = loop.build(lab, MESSAGES, end="raise Boom"), lab.folder / "loop.retrace"
        figure_of(lab.run(build, "--window", MESSAGES))
        long = wait_for("fixture", lab.incidents)[0]["uri"]
        short = _first_steps(lab.fixture(), lab.folder / "short.kreplay")
        sidecar.process.stop()
        figure_of(peer.record(lab, build, trace))
        program = peer.extract(trace)

        def retrace() -> None:
            done = subprocess.run([program], cwd=build.folder, capture_output=True, text=True)
            assert "figure" in done.stdout, done.stdout + done.stderr

        def ours() -> tuple[float, float]:
            return _replay_seconds(lab, build, long, MESSAGES), _replay_seconds(lab, build, short, FEW)

        rounds = []
        for _ in range(ROUNDS):
            live = statistics.mean(figure_of(lab.start("bare", *build.command, cwd=build.folder, env=lab.env)))
            with on_one_core():
                on_one = ours()
            rounds.append((live * MESSAGES / 1e6, once(retrace), *ours(), *on_one))
        # A busy machine only ever adds time.
        live, theirs, whole, start_up, whole_on_one, start_up_on_one = map(min, zip(*rounds, strict=True))
        for cores, taken in (("two cores", whole - start_up), ("one core", whole_on_one - start_up_on_one)):
            measured = f"{taken / live:.1f}× ({MESSAGES / taken:,.0f} messages a second)"
            yield Figure(f"a replay over the live loop, on {cores}", measured, "at most 3×", taken <= 3 * live)
        for cores, taken in (("two cores", whole), ("one core", whole_on_one)):
            measured = f"{theirs / taken:.1f}× as quick ({taken:.2f} s against {theirs:.2f})"
            yield Figure(
                f"the same with its start-up, against Retrace's, on {cores}",
                measured,
                "at least 3×",
                theirs >= 3 * taken,
            )
        yield Figure("that fixture", f"{Path(long).stat().st_size / MESSAGES:.0f} bytes a message")


BENCHMARKS = (long_replay,)
