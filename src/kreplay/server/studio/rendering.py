"""Renders the templates. Every value is HTML-escaped, and control and bidirectional characters are shown as escapes."""

import functools
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from kreplay.diff.classify import Finding
from kreplay.diff.report import Diff
from kreplay.model import describe, verdicts
from kreplay.model.comparison import ABSENT
from kreplay.model.payloads import printable, shorten
from kreplay.server.jobs import details
from kreplay.storage.archive import coverage
from kreplay.storage.store.incidents import iso_time

# The CSS class that colours each verdict, state or finding. Any other word is "bad".
_TONES = {
    "good": (*verdicts.PASSING, "completed", "improved", "passes"),
    "warn": ("incomplete", "unverified", "not_reproduced", "nondeterministic", "medium", "low", "other_bug"),
    "busy": ("queued", "running", "comparing", "new", "behaves_otherwise"),
    "calm": ("ready", "cancelled", "unchanged", "none", "manual", "nothing", "unanswered", None),
}


def _tone(word: str | None) -> str:
    return next((tone for tone, words in _TONES.items() if word in words), "bad")


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value, keep="\n\t")
    return "" if value is None else value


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
    environment.filters |= {"coverage_sentence": coverage.sentence, "gap_text": coverage.gap_text}
    findings = {finding.name.lower(): finding.value for finding in Finding}
    environment.globals.update(MEANINGS=verdicts.MEANINGS, FINDINGS=findings, ABSENT=ABSENT)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def asset(name: str) -> str:
    return (files("kreplay.server.studio") / "static" / name).read_text(encoding="utf-8")


def diff_page(report: Diff) -> str:
    """The report of `kreplay diff --html`: one self-contained file with no script."""
    fixture = report.fixture
    return render(
        "report_file.html",
        result=report.as_json() | {"details": details.of_diff(report)},
        service=fixture.process.service,
        failure=fixture.describe_failure(),
        time=iso_time(fixture.header.time),
        style=Markup(asset("studio.css")),
    )
