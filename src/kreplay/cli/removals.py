"""What `prune` and `delete` share: running a removal plan, and printing what it removed."""

from collections.abc import Callable

from kreplay.cli import options, terminal
from kreplay.storage.store.objects import Store
from kreplay.storage.store.retention import Inventory, Plan

dry_run = options.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")


def remove(store: str, make_plan: Callable[[Inventory], Plan], is_dry_run: bool, as_json: bool) -> Plan:
    with terminal.progress("reading") as progress:
        inventory = Inventory(Store(store), progress)
    plan = make_plan(inventory)
    if not is_dry_run:
        with terminal.progress("removing") as progress:
            inventory.carry_out(plan, progress)
    if as_json:
        options.print_json({"dry_run": is_dry_run, **plan.as_json()})
    else:
        _print(plan, is_dry_run)
    return plan


def _print(plan: Plan, is_dry_run: bool) -> None:
    report = plan.as_json()
    if rows := report["fixtures"]:
        cells = [
            (row["id"], row["service"] or "", row["time"][:19].replace("T", " "), size_text(row["bytes"]))
            for row in rows
        ]
        terminal.table(("fixture", "service", "recorded (UTC)", "size"), cells, wrapping=(1,))
    counts = {"fixture": len(rows), "result": report["results"], "whole incident": len(report["incidents"])}
    what = ", ".join(terminal.count(number, noun) for noun, number in counts.items() if number)
    done = f"{'Would remove' if is_dry_run else 'Removed'} {what} ({size_text(report['bytes'])})."
    kept = f"{terminal.count(report['kept']['fixtures'], 'fixture')} ({size_text(report['kept']['bytes'])})"
    terminal.say((done if what else "Nothing to remove.", "bold"), f" That leaves {kept}.")


def size_text(size: int) -> str:
    units = (("GiB", 30), ("MiB", 20), ("KiB", 10))
    return next((f"{size / (1 << bits):.1f} {unit}" for unit, bits in units if size >> bits), f"{size} B")
