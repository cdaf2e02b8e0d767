"""`kreplay verify`: check that a fixture is complete and unchanged."""

from kreplay.cli import options, terminal
from kreplay.storage.inspect.verification import CONSISTENT, INCOMPLETE, MEANINGS, verify
from kreplay.storage.store.catalog import locate

_SHOWN = 8


@options.command("verify", "kreplay verify 3f9a1c", "kreplay verify incident.kreplay --json")
@options.fixture
@options.as_json
def command(reference: str, store: str, as_json: bool) -> int:
    """Check a fixture's hash chain and sequence: consistent (exit 0), incomplete or inconsistent (exit 1).

    No code is run.
    """
    with terminal.progress("verifying") as progress:
        found = verify(locate(reference, store), progress)
    if as_json:
        options.print_json(found.as_json())
    else:
        style = {CONSISTENT: "bold green", INCOMPLETE: "bold yellow"}.get(found.status, "bold red")
        terminal.say((found.status, style), f"  {MEANINGS[found.status]}")
        last = found.last_verified_seq
        rows = [("fault", fault.message) for fault in found.diagnostics]
        rows += [("omitted", f"{omission.subject}: {omission.reason}") for omission in found.omissions]
        terminal.facts(
            [
                ("fixture", found.id),
                ("verified", "nothing" if last is None else f"seq 0 to {last}"),
                *rows[:_SHOWN],
                ("", f"{len(rows) - _SHOWN} more; --json lists them" if len(rows) > _SHOWN else ""),
            ]
        )
    return int(found.status != CONSISTENT)
