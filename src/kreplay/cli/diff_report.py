"""Prints a diff: the verdict and the cause, each way to fail, nearby weaknesses, and what was not covered."""

import shlex
from collections.abc import Callable
from pathlib import Path

from kreplay.cli import reports, terminal
from kreplay.diff.changes import ChangedField
from kreplay.diff.classify import Finding
from kreplay.diff.finds import Find
from kreplay.diff.report import Diff
from kreplay.diff.trial import Outcome
from kreplay.formats.display import Display
from kreplay.model import comparison, describe, failures, limits
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.payloads import shorten
from kreplay.model.trace import Played

_SHOWN_FINDS = 5
_SHOWN_ASIDE = 4
_SHOWN_MESSAGES = 5
_SHOWN_FIELDS = 20
_SHOWN_NOT_COVERED = 12
_SHOWN_TRACEBACK_LINES = 12
_SUGGESTED_RULES = 4
_COUNTS = {  # of one variant, and of several
    Finding.STILL_FAILS: ("still fails", "still fail"),
    Finding.REGRESSES: ("fails only on the new build", "fail only on the new build"),
    Finding.PASSES: ("breaks the old build and passes on the new", "break the old build and pass on the new"),
    Finding.OTHER_BUG: ("shows a nearby weakness", "show a nearby weakness"),
    Finding.UNANSWERED: ("needs an answer that was not recorded", "need an answer that was not recorded"),
    Finding.BEHAVES_OTHERWISE: ("gives other outputs", "give other outputs"),
    Finding.NOTHING: ("other passes", "others pass"),
}


def print_diff(report: Diff, replay_command: Callable[[Find], list[str]], written: list[str]) -> None:
    """`written` has a sentence for each kind of file that the command wrote."""
    reports.print_verdict(report.verdict, report.meaning)
    if report.cause is not None:
        terminal.say(("cause", "bold"), f"  {report.cause.sentence}")
    terminal.say()
    _print_facts(report)
    new = report.new.judgement
    if report.changed_fields:
        _print_fields("healthy outputs that the new build changes", report.changed_fields, ("old", "new"))
    elif report.parting is not None and not report.finds:
        _print_parting(report, report.parting)
    if report.strayed_fields:
        _print_fields("outputs that the old build does not repeat", report.strayed_fields, ("recorded", "old build"))
    if new.seen is not None:
        reports.print_failure(report.fixture, new.seen.failure, new.seen.step)
    reports.print_changed_request(new)
    for find in report.finds[:_SHOWN_FINDS]:
        _print_find(find, replay_command(find))
    _print_more(len(report.finds) - _SHOWN_FINDS)
    _print_groups("nearby weaknesses, which do not reject the fix", report.weaknesses())
    _print_groups("changes of behaviour", _by_changed_field(report.having(Finding.BEHAVES_OTHERWISE)))
    if report.verdict.word in ("fixed", "ok", "unverified"):
        _print_not_covered(report)
    notes = list(dict.fromkeys([*report.warnings, *report.old.judgement.notes, *new.notes]))
    if silent := sum(it.dropped_silently for it in report.outcomes):
        notes.append(f"In {terminal.count(silent, 'variant')} it drops the message with no output and no log line.")
    reports.print_notes(notes)
    for line in ["", *written] if written else ():
        terminal.say(line)
    if report.finds and (command := replay_command(report.finds[0])):
        terminal.say()
        terminal.say(("Next: ", "dim"), shlex.join(command))


def _print_facts(report: Diff) -> None:
    width = max(len(execution.verdict.text) for execution in (report.old, report.new))
    new = report.new.judgement
    outputs = [reports.describe_outputs(new.outputs)] if new.outputs.compared else []
    if report.batch_outputs:
        outputs.append(
            f"{report.batch_outputs:,} for the failing batch's healthy messages compared with the old build's"
        )
    terminal.facts(
        [
            ("old", f"{report.old.verdict.text:<{width}}  {reports.describe_build(report.old)}"),
            ("new", f"{report.new.verdict.text:<{width}}  {reports.describe_build(report.new)}"),
            ("outputs", "; ".join(outputs) or "none to compare"),
            ("variants", _counts(report)),
            ("search", _extent(report)),
            ("needed", new.needed or report.old.judgement.needed or ""),
            ("rules used", ", ".join(report.rules.used)),
            *reports.omission_rows([it for it in new.omissions if it.kind == "secret" or report.verdict.exit_status]),
        ]
    )


def _counts(report: Diff) -> str:
    """Each variant is in exactly one count."""
    counts = ((len(report.having(finding)), words) for finding, words in _COUNTS.items())
    parts = ", ".join(f"{count:,} {words[count > 1]}" for count, words in counts if count)
    return f"{len(report.outcomes):,} tried: {parts}" if report.outcomes else ""


def _extent(report: Diff) -> str:
    if not report.outcomes:
        return ""
    if report.finds:
        return (
            "stopped once the fix was rejected, so there may be more ways to fail" if report.has_more_variants else ""
        )
    more = min(2 * max(limits.VARIANTS, len(report.outcomes)), limits.VARIANTS_MOST)
    paths = f"{terminal.count(report.paths, 'distinct path')} through the new build; " if report.paths else ""
    return paths + (
        f"--budget {more} tries more variants" if report.has_more_variants else "no variants are left to try"
    )


def _heading(text: str, style: str = "bold") -> None:
    terminal.say()
    terminal.say((text, style))


def _print_more(count: int) -> None:
    if count > 0:
        terminal.say((f"  and {count:,} more; --json lists them", "dim"))


def _place(outcome: Outcome) -> str:
    assert outcome.seen is not None
    failure = outcome.seen.failure
    where = f"  ({failure.frame.file}:{failure.frame.line})" if failure.frame else ""
    refusal = {"dead_letter": "dead-lettered: ", "logged_error": "logged: "}.get(failure.kind, "")
    return refusal + shorten(failures.summary(failure), 160) + where


def _print_find(find: Find, command: list[str]) -> None:
    terminal.say()
    terminal.say((_place(find.example), "bold red"), (f"  in {terminal.count(len(find.outcomes), 'variant')}", "dim"))
    display, messages = Display(find.fixture, Path.cwd()), find.messages
    lines = [describe.message_line(display.readable(it), 300) for it in messages[-_SHOWN_MESSAGES:]]
    if len(messages) > _SHOWN_MESSAGES:
        lines.insert(0, f"{len(messages) - _SHOWN_MESSAGES:,} earlier messages, then")
    if find.fixture.snapshot is not None:
        lines.insert(0, "the fixture's snapshot, then")
    label = find.name if find.example.variant.number is None else f"variant {find.name}"
    terminal.facts(
        [
            (label, shorten(with_hex_as_text(find.example.variant.change), 400)),
            ("why it counts", find.example.reason),
            *(("smallest input" if index == 0 else "", line) for index, line in enumerate(lines)),
            ("replay", shlex.join(command)),
        ]
    )
    if traceback := find.seen.failure.traceback.rstrip():
        terminal.block("\n".join(f"  {shorten(it, 300)}" for it in traceback.split("\n")[-_SHOWN_TRACEBACK_LINES:]))


def _by_changed_field(outcomes: list[Outcome]) -> list[list[Outcome]]:
    groups: dict[object, list[Outcome]] = {}
    for outcome in outcomes:
        assert outcome.difference is not None
        groups.setdefault((outcome.difference.destination, outcome.difference.fields[0].field), []).append(outcome)
    return list(groups.values())


def _print_groups(heading: str, groups: list[list[Outcome]]) -> None:
    if groups:
        total = terminal.count(sum(map(len, groups)), "variant")
        terminal.say()
        terminal.say((heading, "bold"), (f"  {terminal.count(len(groups), 'kind')}, in {total}", "dim"))
    for example, *others in groups[:_SHOWN_ASIDE]:
        terminal.say(f"  {_place(example) if example.seen else _changed_output(example)}")
        number = f"variant {example.variant.number}: " if example.variant.number else ""
        more = f" (and {len(others):,} more)" if others else ""
        terminal.say((f"    {number}{shorten(with_hex_as_text(example.variant.change), 160)}{more}", "dim"))
    _print_more(len(groups) - _SHOWN_ASIDE)


def _changed_output(outcome: Outcome) -> str:
    assert outcome.difference is not None
    field = outcome.difference.fields[0]
    return (
        f"{outcome.difference.destination} {field.field}: {shorten(field.expected, 60)} → {shorten(field.actual, 60)}"
    )


def _print_not_covered(report: Diff) -> None:
    lines = [f"{it.file}:{it.line}  {shorten(it.code, 80)}  ({it.what})" for it in report.untaken_branches]
    lines += report.unchecked
    if not lines and not report.outcomes:
        return
    _heading("not covered")
    for line in lines[:_SHOWN_NOT_COVERED]:
        terminal.say(f"  {line}")
    _print_more(len(lines) - _SHOWN_NOT_COVERED)
    for line in report.never_covered():
        terminal.say(f"  {line}")


def _print_fields(heading: str, fields: list[ChangedField], sides: tuple[str, str]) -> None:
    _heading(heading)
    shown = fields[:_SHOWN_FIELDS]
    rows = (
        (f"  {it.destination}", it.field, f"{it.outputs:,}", (it.first.expected, "red"), (it.first.actual, "green"))
        for it in shown
    )
    terminal.table(("  topic", "field", "outputs", f"first: {sides[0]}", sides[1]), rows, wrapping=(3, 4))
    _print_more(len(fields) - _SHOWN_FIELDS)
    rules = list(dict.fromkeys(it.rule for it in fields if it.rule))
    if all(it.rule for it in fields) and len(rules) <= _SUGGESTED_RULES:
        terminal.say(("  If that is harmless: ", "dim"), " ".join(f"--allow {shlex.quote(it)}" for it in rules))


def _what_it_did(played: Played) -> list[tuple[str, str]]:
    lines = [(f"{comparison.destination(it)}  {comparison.show(it)}", "") for it in played.effects[:_SHOWN_ASIDE]]
    if len(played.effects) > _SHOWN_ASIDE:
        lines.append((f"and {len(played.effects) - _SHOWN_ASIDE} more", "dim"))
    lines += [(shorten(failures.summary(failure), 200), "red") for failure in played.failures[:1]]
    return lines or [("no output", "dim")]


def _print_parting(report: Diff, step: int) -> None:
    terminal.say()
    terminal.say(("the builds first differ", "bold"), f" at {describe.failure_place(report.fixture, step)}")
    old, new = (_what_it_did(execution.judgement.trace.step(step)) for execution in (report.old, report.new))
    rows = range(max(len(old), len(new)))
    cells = ([("", ""), *((side[row] if row < len(side) else ("", "")) for side in (old, new))] for row in rows)
    terminal.table(("", "old", "new"), cells, wrapping=(1, 2))
