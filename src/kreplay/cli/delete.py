"""`kreplay delete`: remove an incident from a store."""

import click

from kreplay.cli import options, removals
from kreplay.cli.options import option


@options.command("delete", "kreplay delete 3f9a1c --store s3://incidents/kreplay --dry-run")
@click.argument("references", nargs=-1, required=True, metavar="ID...")
@options.store
@option("--fixture-only", is_flag=True, help="Keep the other fixtures of the incident.")
@removals.dry_run
@options.as_json
def command(references: tuple[str, ...], store: str, fixture_only: bool, dry_run: bool, as_json: bool) -> None:
    """Remove an incident permanently: its fixtures, their results and its count.

    ID is the id of the incident or of any of its fixtures. A unique prefix is enough.
    """
    removals.remove(store, lambda inventory: inventory.deletion(references, not fixture_only), dry_run, as_json)
