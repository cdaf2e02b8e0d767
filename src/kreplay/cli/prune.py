"""`kreplay prune`: remove fixtures, or archived traffic, from a store by age or total size."""

import math
import time
from dataclasses import asdict

from kreplay.cli import options, removals, terminal
from kreplay.cli.options import option
from kreplay.model import amounts
from kreplay.model.errors import UsageError
from kreplay.storage.archive import expiry, index
from kreplay.storage.store.objects import Store


@options.command("prune", "kreplay prune --store s3://incidents/kreplay --older-than 30d --max-size 20GiB --dry-run")
@options.store
@option("--older-than", metavar="AGE", help="Remove fixtures recorded longer ago: 90min, 12h, 30d, 6w.")
@option("--max-size", metavar="SIZE", help="Then remove the oldest until the rest fit: 500MB, 20GiB.")
@option("--service", metavar="NAME", help="Count and remove only this service's fixtures.")
@option("--segments", is_flag=True, help="Prune each service's archive, and not the incidents.")
@removals.dry_run
@options.as_json
def command(
    store: str,
    older_than: str | None,
    max_size: str | None,
    service: str | None,
    segments: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove old fixtures with their results. An incident is removed with its last fixture."""
    age = None if older_than is None else amounts.age(older_than, "--older-than")
    most_bytes = None if max_size is None else amounts.size(max_size, "--max-size")
    if age is None and most_bytes is None:
        raise UsageError("prune needs a limit", "Give --older-than, --max-size or both.")
    before = None if age is None else time.time() - age
    if segments:
        _prune_archives(
            Store(store), service, before or 0, math.inf if most_bytes is None else most_bytes, dry_run, as_json
        )
    else:
        removals.remove(store, lambda inventory: inventory.pruning(before, most_bytes, service), dry_run, as_json)


def _prune_archives(
    store: Store, service: str | None, before: float, most_bytes: float, dry_run: bool, as_json: bool
) -> None:
    folders = [index.folder_name(service)] if service else index.service_folders(store)
    with terminal.progress("pruning"):
        expired = {it.rstrip("/"): expiry.expire(store, it, before, most_bytes, dry_run) for it in folders}
    if as_json:
        return options.print_json({"dry_run": dry_run, "archives": {name: asdict(it) for name, it in expired.items()}})
    for name, result in expired.items():
        removed = f"{terminal.count(result.segments, 'segment')} ({removals.size_text(result.bytes)})"
        kept = f"{terminal.count(result.kept_segments, 'segment')} ({removals.size_text(result.kept_bytes)})"
        terminal.say(
            (f"{name}: ", "bold"), f"{'would remove' if dry_run else 'removed'} {removed}. That leaves {kept}."
        )
    return None if expired else terminal.say("The store has no archive.")
