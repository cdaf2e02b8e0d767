"""Renders the templates. Every value is HTML-escaped, and control and bidirectional characters are shown as escapes."""

import functools
import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from kreplay.diff.classify import Finding
from kreplay.diff.mutators import candidate
from kreplay.diff.report import Diff
from kreplay.model import describe, verdicts
from kreplay.model.comparison import ABSENT
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.payloads import printable, shorten
from kreplay.server.jobs import details
from kreplay.server.jobs.history import is_unchecked_fix
from kreplay.server.studio import charts, excerpts
from kreplay.server.studio.advice import Advice, recorded_revision
from kreplay.storage.archive import coverage
from kreplay.storage.store.incidents import iso_time

_SPACES = "\u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # all but the usual one
# The CSS class that colours each verdict, state or finding. Any other word is "bad".
_TONES = {
    "good": (*verdicts.PASSING, "completed", "improved", "passes"),
    "warn": (
        "incomplete",
        "unverified",
        "unchecked",
        "not_reproduced",
        "nondeterministic",
        "medium",
        "low",
        "other_bug",
    ),
    "busy": ("queued", "running", "comparing", "new", "behaves_otherwise"),
    "calm": ("ready", "cancelled", "unchanged", "none", "manual", "nothing", "unanswered", None),
}
_FAMILIES = {
    candidate.KEEP: "the suspect value stays, and something else changes",
    candidate.MOVE: "the suspect value goes to another field or topic",
    candidate.KIND: "other unusual values take its place",
    candidate.HISTORY: "messages are repeated, dropped or reordered",
    candidate.WORLD: "the clock, random numbers or a dependency's answers differ",
}


def _tone(word: str | None) -> str:
    return next((tone for tone, words in _TONES.items() if word in words), "bad")


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value, keep="\n\t" + _SPACES)
    return "" if value is None else value


def _with_marked_spaces(text: str) -> Markup:
    """For recorded text, where a space that is not the usual one may be the cause of a failure."""
    mark = '<span class="space" title="U+{:04X}">{}</span>'
    return Markup(re.sub(f"[{_SPACES}]", lambda space: mark.format(ord(space[0]), space[0]), escape(_as_text(text))))


def _build_title(name: str) -> str:
    return "working tree" if name == "." else name


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value == int(value) else f"{value:,.3f}".rstrip("0")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kreplay.server.studio"),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"tone": _tone, "figure": _figure, "shorten": shorten, "place": describe.place}
    environment.filters["layer_name"] = describe.layer_name
    environment.filters |= {"coverage_sentence": coverage.sentence, "gaps_text": coverage.gaps_text}
    environment.filters |= {"recorded": _with_marked_spaces, "with_hex_as_text": with_hex_as_text}
    environment.filters |= {"split_traceback": excerpts.split_traceback, "split_change": excerpts.split_change}
    environment.filters |= {
        "coverage_bars": charts.coverage_bars,
        "duration": charts.duration,
        "build_title": _build_title,
        "shell_word": shlex.quote,
    }
    environment.tests |= {"long": excerpts.is_long, "unchecked_fix": is_unchecked_fix}
    findings = {finding.name.lower(): finding.value for finding in Finding}
    environment.globals.update(MEANINGS=verdicts.MEANINGS, FINDINGS=findings, FAMILIES=_FAMILIES, ABSENT=ABSENT)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def asset(name: str) -> str:
    return (files("kreplay.server.studio") / "static" / name).read_text(encoding="utf-8")


def diff_page(
    report: Diff, target: Sequence[str], diff_command: Sequence[str], find_commands: dict[str, list[str]]
) -> str:
    """The report of `kreplay diff --html`: one self-contained file with no script. For the commands, see `Advice`."""
    fixture, result = report.fixture, report.as_json() | {"details": details.of_diff(report, Path.cwd())}
    return render(
        "report_file.html",
        result=result,
        advice=Advice(result, target, (), recorded_revision(fixture), diff_command, find_commands),
        service=fixture.process.service,
        failure=fixture.describe_failure(),
        time=iso_time(fixture.header.time),
        style=Markup(asset("studio.css")),
    )
