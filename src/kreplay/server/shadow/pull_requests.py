"""Formats the report of a shadow of the archive for a pull request: as Markdown, and as JUnit XML."""

from typing import Any
from xml.etree import ElementTree

from kreplay.model import describe
from kreplay.model.payloads import markdown_code, printable
from kreplay.server.shadow.reports import Report
from kreplay.server.shadow.tally import HARMLESS_REASONS
from kreplay.storage.archive import coverage

_MARKDOWN_ROWS = 30  # of each table, so that all fit in a comment


def _step(at: dict[str, Any]) -> str:
    return f"{at['fixture']} --at {at['seq']}"


def _table(headings: list[str], rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    lines = ["", f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    lines += [f"| {' | '.join(row)} |" for row in rows[:_MARKDOWN_ROWS]]
    return lines + (["", f"And {len(rows) - _MARKDOWN_ROWS:,} more."] if len(rows) > _MARKDOWN_ROWS else [])


def as_markdown(report: Report) -> str:
    """Leaves out values and error messages, since a pull request has more readers than may see the traffic."""
    outputs, against = report["outputs"], f" against {markdown_code(report['baseline'])}" if report["baseline"] else ""
    lines = [
        f"### kreplay shadow: {report['verdict']}",
        "",
        f"{markdown_code(report['service'])}{against}: {report['meaning']}.",
        "",
        f"{report['messages']:,} messages were judged, and {outputs['changed']:,} of {outputs['compared']:,} outputs "
        f"would change. {coverage.sentence(report['coverage'])}",
    ]

    def inspect(at: dict[str, Any]) -> str:
        return markdown_code(f"kreplay inspect {_step(at)}")

    failures = [
        [
            markdown_code(it["failure"]),
            f"{it['count']:,}",
            markdown_code(describe.place(it["first"])),
            inspect(it["first"]),
        ]
        for it in report["failures"]
    ]
    lines += _table(["new failure", "times", "first at", "see it"], failures)
    fields = [
        [
            markdown_code(it["destination"]),
            markdown_code(it["field"]),
            f"{it['changed']:,} of {it['of']:,}",
            inspect(it["example"]["at"]),
            markdown_code(f"--allow {it['rule']}" if it["rule"] else ""),
        ]
        for it in report["fields"]
    ]
    lines += _table(["destination", "field", "changes in", "an example", "if it is intended"], fields)
    unjudged = [[f"{it['messages']:,}", it["meaning"], inspect(it["first"])] for it in report["unjudged"]]
    lines += _table(["messages not judged", "why", "the first"], unjudged)
    for label, texts in (("Allowed", report["rules"]), ("Not checked", report["unchecked"]), ("Note", report["notes"])):
        lines += [line for text in texts[:_MARKDOWN_ROWS] for line in ("", f"{label}: {markdown_code(text)}")]
    return "\n".join([*lines, ""])


def as_junit(report: Report) -> bytes:
    """One test case for the verdict, and a failing one for each changed field, new failure and unjudged part."""
    cases: list[tuple[str, str | None, str]] = [
        ("archived traffic", None if report["verdict"] == "ok" else f"{report['verdict']}: {report['meaning']}", "")
    ]
    for it in report["failures"]:
        where = f"first at {describe.place(it['first'])}: kreplay debug {_step(it['first'])}"
        cases.append((it["failure"], f"fails in {it['count']:,} of the steps", f"{where}\n{it['traceback']}"))
    for it in report["fields"]:
        example = it["example"]
        details = f"{example['live']} → {example['candidate']}\nkreplay inspect {_step(example['at'])}"
        cases.append((f"{it['destination']} {it['field']}", f"changes in {it['changed']:,} of {it['of']:,}", details))
    for it in (it for it in report["unjudged"] if it["reason"] not in HARMLESS_REASONS):
        details = f"{it['detail']}\nkreplay inspect {_step(it['first'])}"
        cases.append((f"not judged: {it['reason']}", f"{it['messages']:,} messages: {it['meaning']}", details))
    root = ElementTree.Element("testsuites")
    totals = {"tests": str(len(cases)), "failures": str(sum(message is not None for _, message, _ in cases))}
    suite = ElementTree.SubElement(root, "testsuite", totals, name="kreplay shadow", errors="0", skipped="0")
    for name, message, details in cases:
        names = {"classname": printable(f"kreplay.shadow.{report['service']}"), "name": printable(name)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if message is not None:
            ElementTree.SubElement(case, "failure", message=printable(message)).text = printable(details, keep="\n")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
