"""`kreplay inspect`: a fixture's header, failure and records, and optionally the service's state at a step."""

from pathlib import Path
from typing import Any

import click

from kreplay.cli import options, reports, terminal
from kreplay.cli.options import option
from kreplay.formats.display import Display
from kreplay.model import describe
from kreplay.model.approximate import has_only_inputs
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.payload_text import WHOLE, with_hex_as_text
from kreplay.model.payloads import shorten
from kreplay.model.records import Record
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.replay.probing import StateAt, state_at, step_at
from kreplay.storage.inspect import paging, summary
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import iso_time

_STYLES = {"poll": "cyan", "output": "green", "failure": "red", "gap": "red", "omission": "yellow"}


@options.command(
    "inspect",
    "kreplay inspect 3f9a1c",
    "kreplay inspect incident.kreplay --page 1 --full",
    "kreplay inspect 3f9a1c --at 31 --state --matching cents",
)
@options.fixture
@option("--page", type=click.IntRange(1), metavar="N", help="[default: the last, which ends at the failure]")
@option("--page-size", type=click.IntRange(1, paging.PAGE_MOST), default=30, metavar="RECORDS")
@option("--cursor", metavar="CURSOR", help="Go on where the page before ended.")
@option("--at", type=click.IntRange(0), metavar="SEQ", help="Only the step that holds this record.")
@option("--state", is_flag=True, help="Replay BUILD; show the state before the step, and what the step changed.")
@option("--matching", default="", metavar="TEXT", help="Only the parts of the state whose path holds this text.")
@option("--full", is_flag=True, help="Do not shorten payloads.")
@options.schema
@options.build
@options.environment
@options.as_json
@options.words
def command(
    reference: str,
    store: str,
    page: int | None,
    page_size: int,
    cursor: str | None,
    at: int | None,
    state: bool,
    matching: str,
    full: bool,
    schema: tuple[Path, ...],
    build: str,
    env: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Show a fixture's header, its failure, and its records page by page. No code is run, except for --state."""
    if page is not None and (cursor or at is not None or state):
        raise UsageError("--page does not go with --cursor, --at or --state", "Leave it out.")
    if words and not state:
        raise UsageError(f"inspect takes one fixture, and {words[0][:60]!r} follows it", "COMMAND is for --state.")
    fixture = catalog.open_fixture(reference, store)
    failing = fixture.seq_of(fixture.header.failing_step)
    step = step_at(fixture, failing if at is None else at) if state or at is not None else None
    shown, found = summary.excerpt(fixture, page_size, page, cursor, step), None
    if state and step is not None:
        with open_build(build, words, options.pairs(env, "--env", "NAME=VALUE")) as opened:
            found = state_at(fixture, opened, step, matching.strip(), page_size)
    display = Display(fixture, Path(build), (*schema, *read_config(Path.cwd()).schemas))
    if as_json:
        document: dict[str, Any] = summary.header_of(fixture) | shown.as_json(display.annotated)
        document["warnings"] = display.warnings
        return options.print_json(document | ({"state": found.as_json()} if found else {}))
    if step is None:
        _print_header(fixture, display)
        span = f"Records {shown.records[0][0]} to {shown.records[-1][0]}" if shown.records else "No records"
        terminal.say()
        terminal.say((f"{span} of {shown.total:,}", "bold"), (f"  (--page 1 to {shown.pages})", "dim"))
    else:
        terminal.say((f"The step at {describe.failure_place(fixture, step)}", "bold"))
    for seq, record in shown.records:
        is_failing = seq == failing and not has_only_inputs(fixture) and not fixture.is_segment
        _print_record(seq, display.readable(record), WHOLE if full else 160, is_failing)
    for warning in display.warnings:
        terminal.say(("warning: ", "yellow"), warning)
    if shown.next_cursor and page is None:
        terminal.say(("More: ", "dim"), f"--cursor {shown.next_cursor}")
    if found is not None:
        _print_state(found, WHOLE if full else 120)
    elif step is None and not fixture.is_segment:
        _print_skipping(fixture)
        terminal.say()
        terminal.say(("Next: ", "dim"), "`kreplay replay` reproduces the failure, and `kreplay diff` judges a fix.")
    return None


def _print_state(state: StateAt, most: int) -> None:
    def heading(title: str, shown: int, total: int) -> None:
        part = f"  ({shown:,} of {total:,}; see --matching and --page-size)" if shown < total else ""
        terminal.say()
        terminal.say((title, "bold"), (part if total else "  (nothing)", "dim"))

    heading("The state before it", len(state.entries), state.total_entries)
    for path, value in state.entries:
        terminal.say("  ", (path, "cyan"), " = ", shorten(value, most))
    heading("What it changed", len(state.changes), state.total_changes)
    for path, *sides in state.changes:
        before, after = (shorten(side or "(absent)", most) for side in sides)
        terminal.say("  ", (path, "cyan"), "  ", (before, "red"), " → ", (after, "green"))
    reports.print_notes(state.notes)


def _print_skipping(fixture: Fixture) -> None:
    if commands := summary.skip_commands(fixture):
        lost = terminal.count(len(fixture.steps[fixture.header.failing_step].messages), "message")
        terminal.say()
        terminal.say(("In a crash loop? ", "bold"), f"With the service stopped, this skips the step's {lost} for good,")
        terminal.say("and any earlier ones that were not committed. kreplay never runs it.")
        terminal.block("\n".join(commands), "")


def _print_header(fixture: Fixture, display: Display) -> None:
    process, header = fixture.process, fixture.header
    terminal.say((fixture.id, "bold"), "  ", (process.service, "cyan"), "  ", iso_time(header.time))
    window = f"{terminal.count(fixture.message_count, 'message')} in {terminal.count(len(fixture.steps), 'step')}"
    is_whole = (
        fixture.snapshot is None or header.origin or fixture.is_segment or fixture.message_count >= process.window
    )
    limited = f"; --window was {process.window:,}, but a window is also limited in bytes and in empty polls"
    commit = f", git commit {process.git_commit[:12]}" if process.git_commit else ""
    run = [
        ("command", " ".join(["python", *process.arguments]) + f"  (on {process.hostname})"),
        ("build", fixture.build_digest + commit),
        ("versions", ", ".join([f"Python {process.python}", *map(" ".join, fixture.code.packages[:8])])),
    ]
    terminal.facts(
        [
            ("window", f"{window}, from {describe.STARTS[fixture.start]}" + ("" if is_whole else limited)),
            ("gap", "" if fixture.gap is None else f"at seq {fixture.seq_of(fixture.gap)}, so it does not replay"),
            *([] if has_only_inputs(fixture) else run),
            ("made from", header.origin and f"{header.origin}: {with_hex_as_text(header.change)}"),
            *reports.omission_rows(fixture.omissions),
        ]
    )
    if fixture.is_segment:
        terminal.say()
        terminal.say("This is a segment of the archive: traffic, and no incident.")
    else:
        reports.print_failure(fixture, fixture.failure, header.failing_step, display)


def _print_record(seq: int, record: Record, most: int, failing: bool) -> None:
    kind = describe.kind_of(record)
    for number, line in enumerate(describe.lines(record, most)):
        lead = f"{'✗' if failing else ' '}{seq:>6}  {kind:<8}  " if number == 0 else " " * 19
        terminal.say((lead, "bold red" if failing else _STYLES.get(kind, "dim")), line)
