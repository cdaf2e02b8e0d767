"""`kreplay replay`: one build against one fixture."""

import base64
import json
from contextlib import ExitStack
from pathlib import Path

import click

from kreplay.cli import answers, options, reports, terminal
from kreplay.cli.options import option
from kreplay.infra.files import write_for_user
from kreplay.model.approximate import has_only_inputs
from kreplay.model.comparison import destination
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Call, Effect
from kreplay.replay.builds import Build, open_build
from kreplay.replay.config import read_config
from kreplay.replay.execution import replay
from kreplay.storage.store import catalog


@options.command(
    "replay",
    "kreplay replay 3f9a1c",
    "kreplay replay incident.kreplay --build git:v1.4.2 -- .venv/bin/python -m ledger",
)
@options.fixture
@options.build
@option(
    "--outputs", type=click.Path(path_type=Path), metavar="FILE", help="Write what the build produced, as JSON Lines."
)
@option("--runs", type=click.IntRange(1, 10_000), default=1, metavar="N", help="Replay N times; count the failures.")
@option("--variant", type=click.IntRange(1), metavar="K", help="Replay variant K of the fixture, as diff numbers them.")
@answers.answers_option
@options.schema
@option("--require-recorded-build", is_flag=True, help="Exit 11 unless BUILD is the one that was recorded.")
@option("--show-log", is_flag=True, help="Print the end of what the build printed.")
@options.strict
@options.allow
@options.environment
@options.hang_after
@options.as_json
@options.words
def command(
    reference: str,
    store: str,
    build: str,
    outputs: Path | None,
    runs: int,
    variant: int | None,
    answers_file: Path | None,
    schema: tuple[Path, ...],
    require_recorded_build: bool,
    show_log: bool,
    strict: bool,
    allow: tuple[str, ...],
    env: tuple[str, ...],
    hang_after: float | None,
    as_json: bool,
    words: tuple[str, ...],
) -> int:
    """Run one build against a fixture, with no broker and no network, and compare its outputs.

    COMMAND runs in the build's folder. Left out, it is the recorded script or module.
    """
    with ExitStack() as stack:
        reading, config = stack.enter_context(catalog.locate(reference, store).reading()), read_config(Path.cwd())
        if variant is not None and has_only_inputs(reading.opening):
            message = "the variants of an approximate fixture depend on the old build"
            raise UsageError(message, "Use `kreplay diff --save`.")
        opened = stack.enter_context(open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")))
        progress = stack.enter_context(terminal.progress("replaying"))
        opened = answers.with_answers(opened, answers_file)
        fixture = reading if variant is None else _variant(reading.whole(), opened, (*schema, *config.schemas), variant)
        execution = replay(fixture, opened, config.rules(allow), runs, hang_after, progress, require_recorded_build)
    judgement, trace = execution.judgement, execution.judgement.trace
    if strict:
        judgement.verdict = judgement.verdict.strictly(judgement.unchecked())
    if outputs is not None:
        write_outputs(outputs, trace.effects)
    stub_file = answers.write_stub(judgement, answers_file)
    if as_json:
        report = execution.as_json() | ({"stub_file": stub_file} if answers_file else {})
        options.print_json(report | ({"log": trace.log} if show_log else {}))
    else:
        reports.print_execution(execution)
        answers.print_unanswered(judgement, answers_file, stub_file is not None)
        if execution.verdict.word == "fixed" and variant is None:
            terminal.say()
            terminal.say("Only the recorded input was tried, so the fix may be partial. `kreplay diff` tries variants.")
        if show_log:
            terminal.say()
            terminal.say(("the build printed", "bold"))
            terminal.block(trace.log or "nothing")
    return execution.verdict.exit_status


def _variant(fixture: Fixture, build: Build, schemas: tuple[Path, ...], number: int) -> Fixture:
    from kreplay.diff.analysis import formats_for
    from kreplay.diff.variants import variant_number

    return variant_number(fixture, formats_for(fixture, build, schemas), number).fixture


def write_outputs(path: Path, outputs: list[Effect], partial: bool = False) -> None:
    marked = {"partial": True} if partial else {}
    write_for_user(path, "".join(json.dumps(_output_row(it) | marked) + "\n" for it in outputs).encode())


def _output_row(output: Effect) -> dict[str, object]:
    def encoded(data: bytes | None) -> str | None:
        return None if data is None else base64.b64encode(data).decode()

    if isinstance(output, Call):  # a write to a dependency; no topic has a space in its name
        request = encoded(output.request_json.encode())
        return {"topic": destination(output), "key": request, "value": encoded(output.sent)}
    headers = [[header.name, encoded(header.value)] for header in output.headers or ()]
    return {"topic": output.topic, "key": encoded(output.key), "value": encoded(output.value), "headers": headers}
