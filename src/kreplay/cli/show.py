"""`kreplay show`: the recorded outputs, and optionally how a build's outputs differ from them."""

import sys
from pathlib import Path
from typing import Any

import click

from kreplay.cli import options, reports, terminal
from kreplay.cli.options import option
from kreplay.cli.replay import write_outputs
from kreplay.model import describe
from kreplay.model.errors import UsageError
from kreplay.model.records import Effect
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.replay.execution import Execution, replay
from kreplay.storage.inspect import paging
from kreplay.storage.inspect.envelopes import check_envelope, read_envelope
from kreplay.storage.store import catalog
from kreplay.storage.store.catalog import locate

_FILE = click.Path(path_type=Path)


@options.command(
    "show",
    "kreplay show 3f9a1c --at 31",
    "kreplay show 3f9a1c --verify-envelope message.json",
    "kreplay show 3f9a1c --show-diff --build git:v1.5.0",
)
@options.fixture
@option("--at", type=click.IntRange(0), metavar="SEQ", help="Only the step that holds this record.")
@option("--limit", type=click.IntRange(1, paging.PAGE_MOST), default=paging.PAGE, metavar="OUTPUTS")
@option("--cursor", metavar="CURSOR", help="Go on where the page before ended.")
@option("--output", type=_FILE, metavar="FILE", help="Write the outputs of all pages, as `replay --outputs` does.")
@option("--verify-envelope", type=_FILE, metavar="FILE", help="Exit 11 unless this message is the recorded input.")
@option("--force", is_flag=True, help="Accept an incomplete fixture as far as it is verified.")
@option("--show-diff", is_flag=True, help="Also replay BUILD, and list the outputs that differ; exit 1 if any do.")
@options.build
@options.allow
@options.environment
@options.as_json
@options.words
def command(
    reference: str,
    store: str,
    at: int | None,
    limit: int,
    cursor: str | None,
    output: Path | None,
    verify_envelope: Path | None,
    force: bool,
    show_diff: bool,
    build: str,
    allow: tuple[str, ...],
    env: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...],
) -> int:
    """Show what the recorded run produced. No code is run, unless --show-diff asks for it."""
    source = locate(reference, store)
    if output is not None and isinstance(source.content, Path) and output.resolve() == source.content.resolve():
        raise UsageError("--output names the fixture itself", "Choose another file.")
    envelope = check_envelope(source, read_envelope(verify_envelope), at, force) if verify_envelope else None
    at = envelope["at"]["seq"] if envelope else at
    with terminal.progress("reading") as progress:
        page = paging.outputs(source, cursor, limit, at=at, force=force, progress=progress)
    if output is not None:
        entries = paging.outputs(source, limit=sys.maxsize, at=at, force=force).entries
        write_outputs(output, [it.record for it in entries if isinstance(it.record, Effect)], page.partial)
    document = page.as_json("outputs") | ({"envelope": envelope} if envelope else {})
    if not as_json:
        _print_page(page, envelope)
    status = 0
    if show_diff:
        fixture, rules = catalog.open_fixture(reference, store), read_config(Path.cwd()).rules(allow)
        with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as opened:
            execution = replay(fixture, opened, rules)
        status, document["diff"] = _compare(execution, at, limit, as_json)
    if as_json:
        options.print_json(document)
    return status


def _print_page(page: paging.Page, envelope: dict[str, Any] | None) -> None:
    found = page.verification
    if envelope:
        terminal.say(
            ("matches", "bold green"), f"  the input at seq {envelope['at']['seq']}, {describe.place(envelope['at'])}"
        )
        terminal.facts([("sha256", envelope["sha256"] or ""), ("not compared", ", ".join(envelope["unchecked"]))])
        terminal.say()
    if page.partial:
        last = "nothing" if found.last_verified_seq is None else f"only up to seq {found.last_verified_seq}"
        terminal.say(("partial", "bold yellow"), f"  {found.diagnostics[0].message}; {last} is verified")
    shown = f"{len(page.entries):,} of {terminal.count(page.total, 'recorded output')}"
    terminal.say((shown if page.total else "No output was recorded there.", "bold"))
    terminal.facts(reports.omission_rows(list(found.omissions)))
    for entry in page.entries:
        terminal.say((f"{entry.seq:>7}  ", "dim"), describe.lines(entry.record, 2_000)[0])
    if page.next_cursor:
        terminal.say(("More: ", "dim"), f"--cursor {page.next_cursor}")


def _compare(execution: Execution, at: int | None, limit: int, quietly: bool) -> tuple[int, dict[str, Any]]:
    judgement = execution.judgement
    fixture, outputs = judgement.fixture, judgement.outputs
    differences = [it for it in outputs.differences if at is None or _holds(execution, it.step, at)]
    recorded = sum(len(step.effects) for step in fixture.steps)
    if not quietly:
        terminal.say()
        reports.print_verdict(execution.verdict)
        tally = f"{outputs.compared:,} of {recorded:,} outputs; {len(differences):,} differ"
        terminal.facts([("build", reports.describe_build(execution)), ("compared", tally)])
        for difference in differences[:limit]:
            reports.print_difference(fixture, difference, ("recorded", "replayed"), "difference")
    listed = [it.as_json(fixture.seq_of(it.step)) for it in differences[:limit]]
    return int(bool(differences)), {"total": len(differences), "differences": listed, "replay": execution.as_json()}


def _holds(execution: Execution, step: int, seq: int) -> bool:
    fixture = execution.judgement.fixture
    return fixture.seq_of(step) <= seq < fixture.seq_of(step + 1)
