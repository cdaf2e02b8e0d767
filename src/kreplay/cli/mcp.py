"""`kreplay mcp`: serve kreplay to a coding agent."""

import os
from pathlib import Path

import click

from kreplay.cli import options
from kreplay.cli.options import option
from kreplay.model.errors import UsageError
from kreplay.tools.mcp.workspace import Workspace


@options.command(
    "mcp", "kreplay mcp --store s3://incidents/kreplay", "kreplay mcp --folder ~/ledger -- python -m ledger"
)
@option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="The service's folder. A relative --store is relative to it.",
)
@options.store
@options.environment
@options.words
def command(folder: Path, store: str, env: tuple[str, ...], words: tuple[str, ...]) -> None:
    """Serve list, inspect, replay, diff and shrink to a coding agent, by MCP on standard input and output.

    The agent cannot reach files outside the folder and the store, and cannot choose COMMAND.
    """
    try:
        from kreplay.tools.mcp.server import make_server
    except ImportError:
        raise UsageError(
            "this needs version 2 of the MCP SDK", "Install it with `pip install 'kreplay[mcp]'`."
        ) from None
    os.chdir(folder)
    make_server(Workspace(folder, store, words, options.pairs(env, "--env", "NAME=VALUE"))).run()
