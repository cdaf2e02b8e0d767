"""How failures, differences and verdicts look in a terminal."""

import shlex
from pathlib import Path

from kreplay.cli import terminal
from kreplay.formats.display import Display
from kreplay.model import describe, failures
from kreplay.model.comparison import Comparison, Difference
from kreplay.model.fixture import Fixture
from kreplay.model.payload_text import render, with_hex_as_text
from kreplay.model.payloads import shorten
from kreplay.model.records import Failure, Omission
from kreplay.model.remedies import state_lines
from kreplay.model.verdicts import MEANINGS, Judgement, Verdict
from kreplay.replay.execution import Execution
from kreplay.tap.core import supplied

_SHOWN_OMISSIONS = 8
_SHOWN_PAYLOAD = 600
_SUGGESTED_RULES = 4
_SHOWN_TRACEBACK_LINES = 40


def style_of(verdict: Verdict) -> str:
    undecided = verdict.word in ("incomplete", "unverified", "not_reproduced", "nondeterministic")
    return "bold yellow" if undecided else "bold red" if verdict.exit_status else "bold green"


def print_verdict(verdict: Verdict, meaning: str = "") -> None:
    terminal.say((verdict.text, style_of(verdict)), f"  {meaning or MEANINGS[verdict.word]}")


def omission_rows(omissions: list[Omission]) -> list[tuple[str, str]]:
    rows = [
        ("supplied", it.subject) if it.kind == supplied.OMISSION_KIND else ("omitted", f"{it.subject}: {it.reason}")
        for it in omissions[:_SHOWN_OMISSIONS]
    ]
    more = len(omissions) - _SHOWN_OMISSIONS
    if more > 0:
        rows.append(("omitted", f"{more} more; --json lists them"))
    return rows + [("to keep it", line) for line in state_lines(omissions[:_SHOWN_OMISSIONS])]


def print_failure(fixture: Fixture, failure: Failure, step: int, display: Display | None = None) -> None:
    terminal.say()
    terminal.say((failure.kind, "bold red"), f" at {describe.failure_place(fixture, step)}")
    messages = fixture.steps[step].messages if 0 <= step < len(fixture.steps) else ()
    if len(messages) == 1:
        message = (display or Display(fixture, Path.cwd())).readable(messages[0])
        terminal.say("  ", (describe.message_line(message, _SHOWN_PAYLOAD).partition("  ")[2], "cyan"))
        if fixture.id and render(message.value, _SHOWN_PAYLOAD).is_shortened:
            terminal.say(
                (f"  shortened; `kreplay inspect FIXTURE --at {fixture.seq_of(step)} --full` shows all of it", "dim")
            )
    lines = failure.traceback.rstrip().split("\n")[-_SHOWN_TRACEBACK_LINES:] if failure.traceback else []
    ends_with_the_error = (
        bool(lines) and failure.type is not None and lines[-1].partition(":")[0].endswith(failure.type)
    )
    if lines:
        terminal.block("\n".join(shorten(line, 400) for line in lines[: -1 if ends_with_the_error else None]))
    terminal.say("  ", (shorten(failures.summary(failure), 400), "bold"))


def print_difference(
    fixture: Fixture, difference: Difference, sides: tuple[str, str], title: str = "first difference"
) -> None:
    terminal.say()
    where = describe.failure_place(fixture, difference.step)
    terminal.say((title, "bold"), f" at {where}, on ", (difference.destination, "cyan"))
    rows = [(f"  {it.field}", (it.expected, "red"), (it.actual, "green")) for it in difference.fields]
    terminal.table(("  field", *sides), rows, wrapping=(1, 2))
    rules = [it.rule for it in difference.fields if it.rule]
    if len(rules) == len(difference.fields) <= _SUGGESTED_RULES:
        terminal.say(("  If that is harmless: ", "dim"), " ".join(f"--allow {shlex.quote(it)}" for it in rules))


def print_changed_request(judgement: Judgement) -> None:
    """The last request that differs from the one whose answer it got, unless that is the first difference too."""
    changed = (answer.difference(judgement.outputs.rules) for answer in reversed(judgement.borrowed))
    last, shown = next(filter(None, changed), None), judgement.difference
    if last is not None and (shown is None or (shown.step, shown.fields) != (last.step, last.fields)):
        print_difference(judgement.fixture, last, ("recorded", "sent"), "a changed request got the old one's answer")


def print_notes(notes: list[str]) -> None:
    if notes:
        terminal.say()
    for note in notes:
        terminal.say(("note: ", "yellow"), note)


def describe_outputs(outputs: Comparison) -> str:
    if outputs.compared == 0:
        return "none compared"
    allowed = f", {outputs.allowed:,} different in an allowed way" if outputs.allowed else ""
    return f"{outputs.identical:,} of {outputs.compared:,} identical to the recording{allowed}"


def describe_build(execution: Execution) -> str:
    changes = execution.changes
    listed = ", ".join(changes[:4]) + (", …" if len(changes) > 4 else "")
    return f"{execution.build} ({f'changed: {listed}' if changes else 'the recorded build'})"


def print_execution(execution: Execution) -> None:
    judgement = execution.judgement
    fixture, trace, outputs = judgement.fixture, judgement.trace, judgement.outputs
    print_verdict(judgement.verdict, judgement.meaning)
    improvised = terminal.count(trace.improvised_reads, "clock or random read") + " not in the recording"
    terminal.facts(
        [
            (
                "fixture",
                f"{fixture.id or 'a variant'} ({fixture.process.service}, from {describe.STARTS[fixture.start]})",
            ),
            ("change", with_hex_as_text(fixture.header.change)),
            ("build", describe_build(execution)),
            ("messages", f"{judgement.messages:,} of {fixture.message_count:,} replayed"),
            ("outputs", describe_outputs(outputs)),
            ("runs", f"failed in {execution.failing_runs} of {execution.runs}" if execution.runs > 1 else ""),
            ("needed", judgement.needed or ""),
            ("rules used", ", ".join(outputs.rules.used)),
            ("made up", improvised if trace.improvised_reads else ""),
            ("isolation", ", ".join(describe.layer_name(it) for it in execution.layers)),
            *(("blocked", what) for what in trace.blocked[:_SHOWN_OMISSIONS]),
            *omission_rows(judgement.omissions),
        ]
    )
    if judgement.seen is not None:
        print_failure(fixture, judgement.seen.failure, judgement.seen.step)
    if judgement.difference is not None:
        print_difference(fixture, judgement.difference, ("recorded", "replayed"))
    print_changed_request(judgement)
    if judgement.verdict.word == "unverified":
        terminal.say()
        terminal.say(("--strict allows no pass, since this was not checked:", "bold"))
        terminal.block("\n".join(judgement.unchecked()[:_SHOWN_OMISSIONS]), "")
    print_notes(judgement.notes)
