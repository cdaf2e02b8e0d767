"""`kreplay export`: write a fixture's records as JSON Lines."""

import itertools
import sys
from pathlib import Path

import click

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.model.errors import UsageError
from kreplay.model.payloads import printable
from kreplay.storage.inspect.export import export
from kreplay.storage.inspect.verification import CONSISTENT, Scan
from kreplay.storage.store.catalog import locate


@options.command("export", "kreplay export 3f9a1c --output incident.jsonl", "kreplay export 3f9a1c | jq .record")
@options.fixture
@option("--output", type=click.Path(path_type=Path), metavar="FILE", help="[default: standard output]")
def command(reference: str, store: str, output: Path | None) -> int:
    """Write a fixture's records as JSON Lines, with payloads in base64. No code is run.

    The last line and the exit status are those of `kreplay verify`.
    """
    source = locate(reference, store)
    if output is not None and isinstance(source.content, Path) and output.resolve() == source.content.resolve():
        raise UsageError("--output names the fixture itself", "Choose another file.")
    with terminal.progress("exporting") as progress:
        scan = Scan(source, progress)
        rest = export(scan)
        chunks = itertools.chain([next(rest)], rest)  # read first, so that a wrong FIXTURE does not truncate FILE
        if output is None and sys.stdout.isatty():
            sys.stdout.writelines(printable(chunk.decode(), keep="\n") for chunk in chunks)
        elif output is None:
            sys.stdout.buffer.writelines(chunks)
        else:
            try:
                output.parent.mkdir(parents=True, exist_ok=True)
                with output.open("wb") as file:
                    file.writelines(chunks)
            except OSError as error:
                raise UsageError(f"cannot write {output}: {error.strerror}", "Choose another path.") from None
    found = scan.verification
    if found.status != CONSISTENT:
        cause = found.diagnostics[0].message
        click.echo(
            f"kreplay: the fixture is {found.status}: {cause}. Only the verified records were written.", err=True
        )
    return int(found.status != CONSISTENT)
