"""`kreplay prune`: remove fixtures from a store by age or total size."""

import re
import time

from kreplay.cli import options, removals
from kreplay.cli.options import option
from kreplay.model.errors import UsageError

# No bare `m`, which could be minutes or months.
_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_BYTES = {"b": 1, "byte": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def _amount(text: str | None, units: dict[str, int], flag: str, examples: str) -> int | None:
    """Parses a number with a unit, such as `30d` or `20GiB`, into seconds or bytes."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]+)", text.strip().lower())
    unit = match and units.get(match[2].removesuffix("s") if len(match[2]) > 3 else match[2])
    if not match or not unit:
        raise UsageError(f"{flag} takes a number with a unit, not {text[:40]!r}", f"Write, for example, {examples}.")
    return int(float(match[1]) * unit)


@options.command("prune", "kreplay prune --store s3://incidents/kreplay --older-than 30d --max-size 20GiB --dry-run")
@options.store
@option("--older-than", metavar="AGE", help="Remove fixtures recorded longer ago: 90min, 12h, 30d, 6w.")
@option("--max-size", metavar="SIZE", help="Then remove the oldest until the rest fit: 500MB, 20GiB.")
@option("--service", metavar="NAME", help="Count and remove only this service's fixtures.")
@removals.dry_run
@options.as_json
def command(
    store: str, older_than: str | None, max_size: str | None, service: str | None, dry_run: bool, as_json: bool
) -> None:
    """Remove old fixtures with their results. An incident is removed with its last fixture."""
    age = _amount(older_than, _SECONDS, "--older-than", "90min, 12h, 30d or 6w")
    most_bytes = _amount(max_size, _BYTES, "--max-size", "500MB or 20GiB")
    if age is None and most_bytes is None:
        raise UsageError("prune needs a limit", "Give --older-than, --max-size or both.")
    before = None if age is None else time.time() - age
    removals.remove(store, lambda inventory: inventory.pruning(before, most_bytes, service), dry_run, as_json)
