"""The report of a shadow of the archive: how it is made, and how it is kept in the store for Studio and agents."""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from kreplay.model import limits
from kreplay.model.comparison import FieldDifference
from kreplay.model.errors import NotReplayable
from kreplay.model.text import encode_json
from kreplay.server.shadow import tasks
from kreplay.server.shadow.findings import MEANINGS
from kreplay.server.shadow.tally import HARMLESS_REASONS, REASONS, Place, Tally
from kreplay.server.shadow.tasks import Settings, Task
from kreplay.storage.archive import coverage
from kreplay.storage.archive.index import SHADOWS_FOLDER, folder_name
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store

FORMAT = 1
Report = dict[str, Any]
_KEY = re.compile(r"/reports/([0-9a-f]{20})\.json$")


@dataclass(frozen=True)
class Request:
    service: str
    build: str
    baseline: str | None
    settings: Settings
    strict: bool = False


def run(
    store: Store,
    request: Request,
    play: Callable[[list[Task]], Iterable[Tally]],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """`play` is `tasks.on_cores` or `group.on_workers`. Progress is counted in messages."""
    settings, total = request.settings, Tally()
    indexes, segments = coverage.read_indexes(store, request.service, settings.since, settings.until)
    messages = sum(index.messages for index in segments)
    progress(0, messages)
    for tally in play(tasks.divide(indexes, settings.continuous)) if segments else ():
        total.add(tally)
        progress(total.messages + sum(it.count for it in total.unjudged.values()), messages)
    if not indexes:
        total.notes += coverage.other_periods(store, request.service)
    return _report(request, total, coverage.summary(indexes))


def _place(place: Place) -> dict[str, Any]:
    return place.at | {"fixture": place.fixture, "time": iso_time(place.time)}


def _report(request: Request, tally: Tally, covered: dict[str, Any]) -> Report:
    unchecked, notes = _unchecked(tally, covered), list(tally.notes)
    verdict = "unverified" if request.strict and unchecked and tally.verdict == "ok" else tally.verdict
    if tally.changed_outputs and covered["builds"] > 1 and request.baseline is None:
        builds = f"The traffic was recorded from {covered['builds']} different builds"
        notes.append(f"{builds}, so some changes may be earlier ones. To see only the candidate's, give --baseline.")
    return {
        "format": FORMAT,
        "id": f"{int(time.time() * 1000):012x}{secrets.token_hex(4)}",  # so ids sort by time
        "created": iso_time(time.time()),
        "verdict": verdict,
        "meaning": _meaning(verdict, tally, request),
        "service": request.service.strip(),
        "build": request.build,
        "baseline": request.baseline,
        "continuous": request.settings.continuous,
        "segments": tally.segments,
        "messages": tally.messages,
        "unreached_messages": sum(it.count for it in tally.unjudged.values()),
        "outputs": {
            "compared": sum(tally.outputs.values()),
            "changed": tally.changed_outputs,
            "allowed": tally.allowed_outputs,
        },
        "fields": [
            {"destination": it.destination, "field": it.field, "changed": it.count, "of": tally.outputs[it.destination]}
            | {"rule": FieldDifference(it.field, "", "").rule}
            | {"example": {"at": _place(it.first), "live": it.before, "candidate": it.after}}
            for it in sorted(tally.fields.values(), key=lambda it: (-it.count, it.destination, it.field))
        ],
        "failures": [
            {"failure": it.title, "count": it.count, "kind": it.kind, "type": it.type, "message": it.message}
            | {"traceback": it.traceback, "first": _place(it.first)}
            for it in sorted(tally.failures.values(), key=lambda it: (it.first.time, it.title))
        ],
        "unjudged": [
            {"reason": it.reason, "meaning": REASONS.get(it.reason, it.reason), "messages": it.count}
            | {"detail": it.detail, "first": _place(it.first)}
            for it in sorted(tally.unjudged.values(), key=lambda it: (-it.count, it.reason))
        ],
        "coverage": covered,
        "unchecked": unchecked,
        "rules": tally.rules,
        "notes": notes,
    }


def _unchecked(tally: Tally, covered: dict[str, Any]) -> list[str]:
    """What even a pass says nothing about."""
    found = list(tally.unchecked)
    if tally.messages and not tally.outputs:
        found.append("the outputs: no healthy step has any to compare")
    if covered["gap_count"]:
        found.append(f"the traffic in {coverage.gaps_text(covered)}")
    if tally.restarts:
        restarts = f"{tally.restarts:,} of the segments began from the recorded state"
        found.append(f"the build's own state throughout: {restarts}, since its own could not be carried over")
    return found


def _meaning(verdict: str, tally: Tally, request: Request) -> str:
    other = "the recorded ones" if request.baseline is None else "the baseline's"
    if verdict == "ok":
        apart = ", apart from allowed differences" if tally.allowed_outputs else ""
        compared = f"its outputs are {other}{apart}" if tally.outputs else "no outputs were compared"
        return f"the candidate gets through {tally.messages:,} archived messages, and {compared}"
    if verdict == "unverified":
        return "nothing differs, but something is unchecked" if tally.messages else "there was no message to try"
    unjudged = sum(it.count for it in tally.unjudged.values() if it.reason not in HARMLESS_REASONS)
    return (
        MEANINGS[verdict]
        if verdict != "incomplete"
        else f"nothing differs, but {unjudged:,} messages could not be judged"
    )


def save(store: Store, report: Report) -> None:
    store.put(f"{SHADOWS_FOLDER}{folder_name(report['service'])}reports/{report['id']}.json", encode_json(report))


def brief(report: Report) -> Report:
    """For a list of reports."""
    names = "id", "created", "service", "build", "baseline", "verdict", "meaning", "messages", "outputs"
    return {name: report[name] for name in names}


def _keys_by_id(store: Store, service: str = "") -> dict[str, str]:
    folders = [SHADOWS_FOLDER + folder_name(service)] if service else store.folders(SHADOWS_FOLDER)
    keys = (key for folder in folders for key in store.keys(f"{folder}reports/"))
    return {named[1]: key for key in keys if (named := _KEY.search(key))}


def _read(store: Store, key: str) -> Report | None:
    """None if it is gone."""
    try:
        report = json.loads(store.get(key, limits.ARCHIVE_OBJECT_BYTES) or b"null")
        if report is not None and report["format"] != FORMAT:
            raise NotReplayable(f"{store.uri(key)} has a newer format", "Upgrade kreplay.")
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise NotReplayable(f"{store.uri(key)} is damaged", "Remove it.") from None
    return cast(Report | None, report)


def newest_first(store: Store, service: str = "", before: str | None = None) -> Iterator[Report]:
    """The stored reports that can be read; with `before`, only those older than the one with that id."""
    for report_id, key in sorted(_keys_by_id(store, service).items(), reverse=True):
        with suppress(NotReplayable):
            if (before is None or report_id < before) and (report := _read(store, key)) is not None:
                yield report


def load(store: Store, report_id: str) -> Report | None:
    key = _keys_by_id(store).get(report_id.strip().lower())
    return None if key is None else _read(store, key)
