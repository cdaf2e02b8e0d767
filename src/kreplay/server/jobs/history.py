"""A job's history for a reader, in Studio and in the terminal: its states, its attempts and its reviews."""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    time: str
    actor: str
    what: str  # a state, or "reviewed"
    detail: str = ""


def history(replay: dict[str, Any]) -> list[Entry]:
    """Of a job as `JobService.describe` gives it; oldest first."""
    entries, attempt = [Entry(replay["created"], replay["actor"], "ready")], 0
    for event in replay["events"]:
        detail = ""
        if error := event["error"]:
            detail = f"{error['message']}. {error['hint']}".strip()
        elif event["state"] == "running":
            attempt += 1
            detail = f"attempt {attempt}" if replay["attempts"] > 1 else ""
            detail += ", taken over" if event["move"] == "take_over" else ""
        elif entries[-1].what == "failed":
            detail = "a retry"
        entries.append(Entry(event["time"], event["actor"], event["state"], detail))
    for review in replay["reviews"]:
        detail = f"{review['metric']}: {review['mark']}" + (f" ({review['note']})" if review["note"] else "")
        entries.append(Entry(review["time"], review["actor"], "reviewed", detail))
    return entries


def is_unchecked_fix(replay: dict[str, Any]) -> bool:
    """A `fixed` that met no variants, so it must not look like a verified one. Takes a job, a result or a node."""
    return replay.get("verdict") == "fixed" and not replay.get("baseline_build")
