"""Formats the outcomes of running cases as plain text, JSON, JUnit XML and Markdown."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from kreplay.model import describe, failures
from kreplay.model.payloads import markdown_code, printable, shorten
from kreplay.replay.execution import Execution
from kreplay.tools.cases.running import Outcome, fixture_beside

STATUSES = ("failed", "error", "stale", "passed")
_MARKDOWN_ROWS = 50  # this many shortened rows fit in a pull request comment
_FIELDS = 10


def explain_replay(execution: Execution) -> list[str]:
    judgement = execution.judgement
    fixture, seen, difference = judgement.fixture, judgement.seen, judgement.difference
    lines = [f"{execution.verdict.text}: {judgement.meaning}"]
    if judgement.trace.incomplete:
        lines.append(f"needed: {judgement.trace.incomplete}")
    if seen is not None:
        lines += ["", f"{seen.failure.kind} at {describe.failure_place(fixture, seen.step)}"]
        messages = fixture.steps[seen.step].messages if 0 <= seen.step < len(fixture.steps) else ()
        lines += [f"  {describe.message_line(message)}" for message in messages[:3]]
        traceback = seen.failure.traceback.rstrip() or failures.summary(seen.failure)
        lines += [f"  {line}" for line in traceback.split("\n")[-40:]]
    if difference is not None:
        lines += [
            "",
            f"first difference at {describe.failure_place(fixture, difference.step)}, on {difference.destination}",
        ]
        lines += [
            f"  {field.field}: recorded {field.expected}, now {field.actual}" for field in difference.fields[:_FIELDS]
        ]
    lines += [f"note: {note}" for note in judgement.notes]
    return [printable(shorten(line, 500)) for line in lines]


def explain(outcome: Outcome) -> str:
    """Explains a failed or stale case to someone who has never seen it."""
    lines, manifest, execution = list(map(printable, outcome.reasons)), outcome.manifest, outcome.execution
    if manifest is not None:
        lines += [printable(f"why: {manifest.why}"), printable(f"owner: {manifest.owner}")]
    if manifest is not None and execution is not None and outcome.faults:
        words = ["kreplay", "debug", str(fixture_beside(outcome.path))]
        words += ["--build", execution.build] if execution.build != "." else []
        words += [word for name, value in manifest.environment.items() for word in ("--env", f"{name}={value}")]
        words += ["--", *manifest.command] if manifest.command else []
        lines += ["", *explain_replay(execution), "", printable(f"Next: {shlex.join(words)}")]
    return "\n".join(lines)


def counts(outcomes: Sequence[Outcome]) -> dict[str, int]:
    counted = Counter(outcome.status for outcome in outcomes)
    return {status: counted[status] for status in STATUSES}


def summary_line(outcomes: Sequence[Outcome]) -> str:
    return ", ".join(f"{number} {status}" for status, number in counts(outcomes).items() if number)


def as_json(outcomes: Sequence[Outcome], strict: bool) -> dict[str, Any]:
    passes = not any(outcome.blocks(strict) for outcome in outcomes)
    return {"passes": passes, "counts": counts(outcomes), "cases": [outcome.as_json() for outcome in outcomes]}


def as_junit(outcomes: Sequence[Outcome], strict: bool) -> bytes:
    errors, blocking = counts(outcomes)["error"], sum(outcome.blocks(strict) for outcome in outcomes)
    totals = {"tests": len(outcomes), "failures": blocking - errors, "errors": errors, "skipped": 0}
    root = ElementTree.Element("testsuites")
    attributes = {name: str(number) for name, number in totals.items()}
    suite = ElementTree.SubElement(root, "testsuite", attributes, name="kreplay")
    for outcome in outcomes:
        names = {"classname": "kreplay", "name": printable(outcome.name), "file": printable(str(outcome.path))}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{outcome.seconds:.3f}")
        if outcome.blocks(strict):
            tag = "error" if outcome.error else "failure"
            ElementTree.SubElement(case, tag, message=printable(outcome.reasons[0])).text = explain(outcome)
        elif outcome.stale:
            ElementTree.SubElement(case, "system-out").text = explain(outcome)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def as_markdown(outcomes: Sequence[Outcome]) -> str:
    """Leaves out payloads and tracebacks, since a pull request has more readers than are allowed to see a case."""
    ordered = sorted(outcomes, key=lambda outcome: STATUSES.index(outcome.status))
    lines = [
        f"### kreplay: {summary_line(outcomes)}",
        "",
        "| case | status | verdict | owner | details |",
        "|---" * 5 + "|",
    ]
    for outcome in ordered[:_MARKDOWN_ROWS]:
        manifest, execution = outcome.manifest, outcome.execution
        status = outcome.status if outcome.status == "passed" else f"**{outcome.status}**"
        incomplete = execution is not None and execution.verdict.word == "incomplete"
        details = outcome.faults if incomplete else outcome.reasons  # the reasons could quote a request's content
        cells = [markdown_code(outcome.name), status, markdown_code(execution.verdict.text if execution else "")]
        cells += [
            markdown_code(manifest.owner if manifest else ""),
            markdown_code("; ".join(details) or (manifest.why if manifest else "")),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if len(ordered) > _MARKDOWN_ROWS:
        lines += ["", f"Not listed: {summary_line(ordered[_MARKDOWN_ROWS:])}."]
    return "\n".join([*lines, ""])
