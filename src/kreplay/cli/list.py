"""`kreplay list`: show the incidents in a store."""

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.model.describe import STARTS
from kreplay.model.payloads import shorten
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store


@options.command("list", "kreplay list --store s3://incidents/kreplay --service ledger")
@options.store
@option("--service", metavar="NAME", help="Only this service's incidents.")
@options.as_json
def command(store: str, service: str | None, as_json: bool) -> None:
    """Show the incidents in a store, newest first. Repeats of the same failure count as one incident."""
    objects = Store(store)
    rows = [incident.as_json(objects) for incident in list_incidents(objects)]
    rows = [row for row in rows if not service or row["service"].lower() == service.strip().lower()]
    if as_json:
        return options.print_json(rows)
    if not rows:
        return terminal.say(f"No incidents in {objects.url}. To look elsewhere, give the same --store as the sidecar.")
    for row in rows:
        failure = row["failure"]
        first, last = (row[end][:19].replace("T", " ") for end in ("first", "last"))
        times = f"{row['count']:,} times from {first} to {last} UTC" if row["count"] > 1 else f"once, at {last} UTC"
        terminal.say((row["id"], "bold"), "  ", (row["service"], "cyan"), "  ", (failure["kind"], "red"), "  ", times)
        terminal.say("  ", shorten(": ".join(filter(None, [failure["type"], failure["message"]])), 110))
        window = f"{terminal.count(row['messages'], 'message')} from {STARTS[row['start']]}"
        details = [failure.get("where"), window, "" if row["replayable"] else "has a gap, so it does not replay"]
        terminal.say("  ", (" · ".join(filter(None, details)), "dim"))
    where = "" if store == options.DEFAULT_STORE else f" --store {store}"
    terminal.say()
    return terminal.say(("Next: ", "dim"), f"kreplay inspect {rows[0]['id'][:8]}{where}")
