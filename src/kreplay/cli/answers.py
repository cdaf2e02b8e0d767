"""`--answers FILE`, for `replay` and `diff`: supplies answers to a build, and drafts the next one that it needs."""

from dataclasses import replace
from pathlib import Path

import click

from kreplay.cli import terminal
from kreplay.cli.options import option
from kreplay.formats.calls import kind_of
from kreplay.model import describe
from kreplay.model.comparison import destination
from kreplay.model.payloads import shorten
from kreplay.model.verdicts import Judgement
from kreplay.replay.answers.file import add_stub, read_answers
from kreplay.replay.answers.forms import BLANK, SEAMS
from kreplay.replay.answers.stubs import stub_for
from kreplay.replay.answers.unanswered import unanswered_call
from kreplay.replay.builds import Build

answers_option = option(
    "--answers",
    "answers_file",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Your answers to calls that were not recorded. A stub for a missing one is added to FILE, which may be new.",
)


def with_answers(build: Build, path: Path | None) -> Build:
    return replace(build, answers=read_answers(path)) if path is not None and path.exists() else build


def write_stub(judgement: Judgement, path: Path | None) -> str | None:
    """Returns the file's name if a stub was added to it."""
    missing = None if path is None else unanswered_call(judgement)
    stub = missing and stub_for(missing)
    return str(path) if path and stub and add_stub(path, stub) else None


def print_unanswered(judgement: Judgement, path: Path | None, stub_written: bool) -> None:
    if (missing := unanswered_call(judgement)) is None:
        return
    terminal.say()
    terminal.say(("no recorded answer", "bold"), " to ", (destination(missing.asked), "cyan"))
    if missing.nearest is None:
        terminal.say("  The recording has no similar call.")
    else:
        asked, recorded = (kind_of(call).readable(call) for call in (missing.asked, missing.nearest))
        missing = replace(missing, asked=asked, nearest=recorded)
        place = describe.failure_place(judgement.fixture, missing.nearest_step)
        nearest = f"{destination(recorded)} {shorten(recorded.request_json, 200)}"
        terminal.say(f"  The nearest recorded call, at {place}: ", (nearest, "dim"))
        if rows := [(f"  {it.field}", (it.expected, "red"), (it.actual, "green")) for it in missing.fields()]:
            terminal.table(("  field", "recorded", "asked"), rows, wrapping=(1, 2))
    if missing.asked.seam not in SEAMS:
        advice = "try this build against the dependency itself; an answer to this kind of call cannot be supplied"
    elif path is None:
        advice = "add --answers answers.json, which writes a stub for you to fill in"
    elif stub_written:
        advice = f'replace each "{BLANK}" in {path} with what the dependency would say, and run this again'
    else:
        advice = f"{path} has an entry for this call that cannot be applied here; give its whole answer"
    terminal.say()
    terminal.say(("Next: ", "dim"), advice)
