"""How a diff looks in a terminal."""

import shlex
from pathlib import Path

from kreplay.cli import reports, terminal
from kreplay.diff.classify import Finding, Weighed
from kreplay.diff.diff import ENOUGH_REPRODUCING
from kreplay.diff.report import BLOCKING, Diff
from kreplay.model import comparison, describe, failures
from kreplay.model.payloads import shorten
from kreplay.model.trace import Played

_STRAYS = "the old build differs from the recording too, and the two agree with each other"
_SHOWN = 8
_SHOWN_ASIDE = 4


def print_diff(report: Diff, replay_arguments: list[str], saved: list[Path]) -> None:
    survives = "the new build gets through the incident and every variant that reproduces it"
    reports.print_verdict(report.verdict, survives if report.verdict.word == "fixed" else "")
    width = max(len(execution.verdict.text) for execution in (report.old, report.new))
    new = report.new.judgement
    terminal.facts(
        [
            ("old", f"{report.old.verdict.text:<{width}}  {reports.describe_build(report.old)}"),
            ("new", f"{report.new.verdict.text:<{width}}  {reports.describe_build(report.new)}"),
            ("outputs", reports.describe_outputs(new.outputs)),
            ("but", _STRAYS * (report.old.judgement.difference is not None and report.verdict.word == "fixed")),
            ("variants", _tally(report)),
            ("needed", new.trace.incomplete or report.old.judgement.trace.incomplete or ""),
            ("rules used", ", ".join(report.rules.used)),
            *reports.omission_rows(new.omissions),
        ]
    )
    if report.difference is not None:
        reports.print_difference(report.fixture, report.difference, ("old", "new"))
    elif report.parting is not None:
        _print_parting(report, report.parting)
    if new.seen is not None:
        reports.print_failure(report.fixture, new.seen.failure, new.seen.step)
    failing = report.having(*BLOCKING)
    _print_variants("variants that the new build fails", "bold red", failing, _SHOWN)
    groups = report.other_bugs()
    _print_variants("other bugs, which are not this incident's", "bold", [it[0] for it in groups], _SHOWN_ASIDE)
    _print_variants("changes of behaviour", "bold", report.having(Finding.BEHAVES_OTHERWISE), _SHOWN_ASIDE)
    silent = sum(it.dropped_silently for it in report.weighed)
    dropped = [f"It drops the message of {terminal.count(silent, 'variant')} with no output and no log line."]
    reports.print_notes(
        [*report.warnings, *dropped * bool(silent), *dict.fromkeys(report.old.judgement.notes + new.notes)]
    )
    if saved:
        terminal.say()
        terminal.say(f"Saved {terminal.count(len(saved), 'failing variant')} in {saved[0].parent}.")
    if failing:
        words = [replay_arguments[0], "--variant", str(failing[0].variant.number), *replay_arguments[1:]]
        terminal.say()
        terminal.say(("Next: ", "dim"), f"kreplay replay {shlex.join(words)}")


def _tally(report: Diff) -> str:
    if not report.weighed:
        return "none could be made of this fixture" if report.verdict.word == "unverified" else ""
    passing, unanswered = len(report.having(Finding.PASSES)), len(report.having(Finding.UNANSWERED))
    parts = [f"{len(report.weighed)} tried", f"{report.reproducing} reproduce on the old build"]
    parts += [f"the new build passes {passing} of those", *[f"{unanswered} incomplete"] * bool(unanswered)]
    needed = f"; {ENOUGH_REPRODUCING} must reproduce" if report.verdict.word == "unverified" else ""
    return ", ".join(parts) + needed + ("; --budget tries more" if report.has_more_variants else "")


def _what_it_did(played: Played) -> list[tuple[str, str]]:
    lines = [(f"{comparison.destination(it)}  {comparison.show(it)}", "") for it in played.effects[:_SHOWN_ASIDE]]
    if len(played.effects) > _SHOWN_ASIDE:
        lines.append((f"and {len(played.effects) - _SHOWN_ASIDE} more", "dim"))
    lines += [(shorten(failures.summary(failure), 200), "red") for failure in played.failures[:1]]
    return lines or [("no output", "dim")]


def _print_parting(report: Diff, step: int) -> None:
    terminal.say()
    terminal.say(("the builds part", "bold"), f" at {describe.failure_place(report.fixture, step)}")
    old, new = (_what_it_did(execution.judgement.trace.step(step)) for execution in (report.old, report.new))
    rows = range(max(len(old), len(new)))
    cells = ([("", ""), *((side[row] if row < len(side) else ("", "")) for side in (old, new))] for row in rows)
    terminal.table(("", "old", "new"), cells, wrapping=(1, 2))


def _print_variants(heading: str, style: str, variants: list[Weighed], most: int) -> None:
    if variants:
        terminal.say()
        terminal.say((heading, style), (f"  ({len(variants)})", "dim"))
    for weighed in variants[:most]:
        terminal.say((f"  {weighed.variant.number:>4}  ", "bold"), weighed.variant.change)
        terminal.say(" " * 8, (shorten(_outcome(weighed), 160), "dim"))
    if len(variants) > most:
        terminal.say((f"{' ' * 8}{len(variants) - most} more; --json lists them", "dim"))


def _outcome(weighed: Weighed) -> str:
    if weighed.seen is not None:
        frame = weighed.seen.failure.frame
        newly = "newly " if weighed.finding is Finding.REGRESSES else ""
        return newly + failures.summary(weighed.seen.failure) + (f"  ({frame.file}:{frame.line})" if frame else "")
    assert weighed.difference is not None
    field = weighed.difference.fields[0]
    return (
        f"{weighed.difference.destination} {field.field}: {shorten(field.expected, 60)} → {shorten(field.actual, 60)}"
    )
