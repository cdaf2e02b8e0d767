"""Completes a fixture that was captured from a topic, and so has only inputs, with the results of one replay."""

from dataclasses import replace

from msgspec import structs

from kreplay.diff.editing import rerecorded
from kreplay.model import limits
from kreplay.model.approximate import has_only_inputs
from kreplay.model.fixture import Fixture
from kreplay.model.records import Code
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.tap.core.build import file_digest


def with_baseline(fixture: Fixture, build: Build, hang_after: float | None = None) -> Fixture:
    """The fixture as if `build` had been recorded on its inputs, up to the first failure. Others are returned as is."""
    if not has_only_inputs(fixture):
        return fixture
    judgement = replay(fixture, build, hang_after=hang_after).judgement
    seen, trace = judgement.seen, judgement.trace
    if seen is None and trace.incomplete is not None:
        return fixture
    last = min(seen.step, len(fixture.steps) - 1) if seen else len(fixture.steps) - 1
    sources = [path for path in build.sources() if path.suffix == ".py"][: limits.SOURCE_FILES]
    code = Code(tuple((str(path.relative_to(build.folder)), file_digest(str(path))) for path in sources))
    process = structs.replace(fixture.process, arguments=tuple(build.command[1:]) or fixture.process.arguments)
    cut = fixture.derive(
        fixture.steps[: last + 1],
        last,
        "outputs and failure are from a replay",
        process=process,
        prologue=(*fixture.prologue, code, *trace.played[0].effects),
    )
    return replace(rerecorded(cut, trace, seen.failure if seen else fixture.failure, last), id=fixture.id)
