"""`kreplay delete`: remove an incident from a store."""

import click

from kreplay.cli import options, removals, terminal
from kreplay.cli.options import option
from kreplay.model.errors import Unreachable
from kreplay.model.payloads import printable
from kreplay.server.jobs import audit
from kreplay.server.jobs.store import JobStore
from kreplay.storage.archive import expiry
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store
from kreplay.storage.store.retention import Inventory, Plan


@options.command("delete", "kreplay delete 3f9a1c --store s3://incidents/kreplay --dry-run")
@click.argument("references", nargs=-1, required=True, metavar="ID...")
@options.store
@option("--fixture-only", is_flag=True, help="Keep the other fixtures of the incident.")
@removals.dry_run
@options.actor
@options.as_json
def command(
    references: tuple[str, ...], store: str, fixture_only: bool, dry_run: bool, actor: str, as_json: bool
) -> None:
    """Remove an incident permanently: its fixtures, their results and its count.

    ID is the id of the incident or of any of its fixtures, or that of an archived segment. A unique prefix is enough.
    """

    def plan(inventory: Inventory) -> Plan:
        for prefix in filter(None, map(catalog.as_id, references)):
            for segment in expiry.objects_of(Store(store), prefix):
                inventory.add_segment(segment)
        return inventory.deletion(references, not fixture_only)

    carried_out = removals.remove(store, plan, dry_run, as_json)
    if not dry_run:
        _audit(JobStore(Store(store)), carried_out, actor)


def _audit(job_store: JobStore, plan: Plan, actor: str) -> None:
    try:
        for fixture in plan.removed:
            detail = f"with {terminal.count(fixture.result_count, 'result')}"
            audit.record(job_store, actor, "delete", fixture.service, fixture.id, detail=detail)
    except Unreachable as error:  # the right to delete does not imply the right to write
        click.echo(printable(f"warning: the deletion is not in the audit log: {error.message}"), err=True)
