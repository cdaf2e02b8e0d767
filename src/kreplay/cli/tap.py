"""`kreplay tap`: copy the tap into a folder."""

import os

import click

from kreplay.cli import options
from kreplay.cli.options import option
from kreplay.model.errors import UsageError
from kreplay.tap.core import install


@options.command(
    "tap",
    "kreplay tap /kreplay/tap --spool /kreplay/var/spool",
    "PYTHONPATH=/kreplay/tap/boot KREPLAY_SPOOL=/kreplay/var/spool python service.py",
)
@click.argument("folder", metavar="DIR")
@option("--spool", metavar="DIR", help="Also create this spool folder, for a service that runs as another user.")
def command(folder: str, spool: str | None) -> None:
    """Copy the tap (the recording code) into a folder, for a service that has no kreplay installed.

    An older copy in DIR is replaced.
    """
    try:
        if install.holds_other_files(folder):
            raise UsageError(f"{folder} holds other files", "Name a new or empty folder.")
        install.copy_to(folder)
        if spool:
            install.make_spool(spool)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}", "Check the folder.") from None
    click.echo(f"To record a service, put {os.path.abspath(folder)}/boot on its PYTHONPATH and set KREPLAY_SPOOL.")
