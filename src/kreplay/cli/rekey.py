"""`kreplay rekey`: re-encrypt a store with its newest key."""

from kreplay.cli import options, removals, terminal
from kreplay.storage.store.objects import Store
from kreplay.storage.store.rotation import PLAIN, rekey


@options.command("rekey", "KREPLAY_ENCRYPTION_KEYS_FILE=keys.txt kreplay rekey --store s3://incidents/kreplay")
@options.store
@removals.dry_run
@options.as_json
def command(store: str, dry_run: bool, as_json: bool) -> None:
    """Encrypt everything in a store with the first key, so that the others can be retired. Ids do not change."""
    with terminal.progress("encrypting") as progress:
        current, counts = rekey(Store(store), dry_run, progress)
    unchanged = counts.pop(current, 0)
    if as_json:
        return options.print_json({"dry_run": dry_run, "key": current, "changed": counts, "unchanged": unchanged})
    for name, number in sorted(counts.items()):
        terminal.say(f"  {terminal.count(number, 'object')} ", "not encrypted" if name == PLAIN else f"under {name}")
    done = f"{'Would encrypt' if dry_run else 'Encrypted'} {terminal.count(counts.total(), 'object')} with {current}."
    return terminal.say((done, "bold"), f" {unchanged:,} had that key already.")
