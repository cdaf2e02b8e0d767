"""Prints replay jobs, their results and the audit log for `kreplay replays`."""

from collections.abc import Iterable
from typing import Any

from kreplay.cli import options, terminal
from kreplay.cli.terminal import Part
from kreplay.model.drift import Review
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.payloads import shorten
from kreplay.model.verdicts import MEANINGS, PASSING
from kreplay.server.jobs.history import history, is_unchecked_fix

Row = dict[str, Any]
_CHANGES = {"improved": "green", "regressed": "red", "removed": "red", "new": "cyan", "unchanged": "dim"}


def _builds(row: Row) -> str:
    return " → ".join(filter(None, [row["baseline_build"], row["build"]]))


def _outcome(row: Row) -> Part:
    if row["verdict"] in (None, "cancelled"):
        return row.get("state", "cancelled"), "bold"
    if is_unchecked_fix(row):
        return f"{row['text']} (no variants tried)", "bold yellow"
    return row["text"], "bold green" if row["verdict"] in PASSING else "bold red"


def _time(text: str) -> str:
    return text[:19].replace("T", " ")


def print_replay(replay: Row, as_json: bool) -> None:
    if as_json:
        return options.print_json(replay)
    frozen = replay["configuration"]
    if replay.get("dry_run"):
        terminal.say(("The replay can run.", "bold"), " Nothing was created.")
    else:
        terminal.say((replay["replay_id"], "bold"), "  ", _outcome(replay))
    return terminal.facts(
        [
            ("fixture", f"{replay['fixture']} of {replay['service']}"),
            ("builds", _builds(replay)),
            ("rules", ", ".join(frozen["rules"])),
            ("configuration", replay["configuration_hash"]),
            ("reason", replay["reason"]),
            *replay["metadata"].items(),
            *(
                (entry.what, f"{_time(entry.time)}  {entry.actor}  {entry.detail}".rstrip())
                for entry in history(replay)
            ),
        ]
    )


def print_list(replays: list[Row], as_json: bool) -> None:
    if as_json:
        return options.print_json(replays)
    if not replays:
        return terminal.say("No replays.")
    rows = (
        (job["replay_id"][:8], _time(job["created"]), job["service"], _builds(job), _outcome(job), job["reason"] or "")
        for job in replays
    )
    return terminal.table(
        ("replay", "created (UTC)", "service", "build", "outcome", "reason"), rows, wrapping=(3, 4, 5)
    )


def print_result(result: Row, reviews: list[Review], as_json: bool) -> None:
    if as_json:
        return options.print_json(result)
    terminal.say(_outcome(result), "  ", (result.get("meaning") or MEANINGS.get(result["verdict"], ""), "dim"))
    evidence: Row = result.get("evidence", result) or {}
    new: Row = evidence.get("new") or evidence
    outputs, variants = new.get("outputs"), evidence.get("variants") or {}
    terminal.facts(
        [
            ("replay", result["replay_id"]),
            ("builds", _builds(result)),
            ("so far", evidence.get("text", "") if evidence is not result else ""),
            ("outputs", f"{outputs['identical']:,} of {outputs['compared']:,} as recorded" if outputs else ""),
            (
                "variants",
                f"passes {variants['passing']} of {variants['reproducing']} that reproduce" if variants else "",
            ),
            *(
                (f"variant {variant['number'] or variant['find']}", shorten(with_hex_as_text(variant["change"]), 120))
                for variant in variants.get("failed", [])[:5]
            ),
            *(("note", note) for note in (*evidence.get("warnings", ()), *new.get("notes", ()))),
        ]
    )
    if drift := evidence.get("drift"):
        _print_drift(drift, {review.metric: review.mark for review in reviews})
    return None


def _print_drift(drift: Row, marks: dict[str, str]) -> None:
    terminal.say()
    if drift["baseline"] is None:
        return terminal.say(drift["note"])
    baseline = drift["baseline"]["replay_id"]
    terminal.say(
        (f"drift: {drift['severity']}", "bold"), f"  against {f'replay {baseline}' if baseline else 'the recording'}"
    )
    terminal.facts([("note", drift["note"] or "")])
    rows: Iterable[list[Part]] = (
        [
            f"  {row['metric']}",
            *("-" if row[side] is None else f"{row[side]:,.10g}" for side in ("baseline", "value")),
            (row["change"] + ("" if row["severity"] == "none" else f", {row['severity']}"), _CHANGES[row["change"]]),
            marks.get(row["metric"], ""),
        ]
        for row in drift["rows"]
    )
    return terminal.table(("  metric", "baseline", "now", "change", "review"), rows)


def print_lineage(lineage: Row, as_json: bool) -> None:
    if as_json:
        return options.print_json(lineage)
    nodes, waiting = {node["id"]: node for node in lineage["nodes"]}, [(lineage["nodes"][0]["id"], 0)]
    while waiting:
        name, depth = waiting.pop()
        node, style = nodes[name], "reverse" if name == lineage["replay_id"] else ""
        facts = [f"  {_builds(node)}  ", _outcome(node)] if node["kind"] == "replay" else []
        terminal.say("  " * depth, (f"{node['kind']} {name}", style), *facts)
        below = [edge["to"] for edge in lineage["edges"] if edge["from"] == name and edge["kind"] != "baseline"]
        waiting += [(child, depth + 1) for child in reversed(below)]
    return None


def print_audit(entries: list[Row], as_json: bool) -> None:
    if as_json:
        return options.print_json(entries)
    rows = (
        (
            _time(entry["time"]),
            entry["actor"],
            entry["action"],
            entry["replay_id"] or entry["fixture"] or "",
            entry["detail"],
        )
        for entry in entries
    )
    return terminal.table(("time (UTC)", "actor", "action", "on", "detail"), rows)
