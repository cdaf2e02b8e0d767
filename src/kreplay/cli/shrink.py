"""`kreplay shrink`: reduces a fixture to the smallest that fails in the same way."""

from pathlib import Path

import click

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.diff.shrink import shrink
from kreplay.infra.files import write_for_user
from kreplay.model import describe, failures, limits
from kreplay.model.describe import STARTS
from kreplay.model.errors import UsageError
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.storage import encryption
from kreplay.storage.store import catalog, fixtures

_SHOWN_MESSAGES = 10


@options.command("shrink", "kreplay shrink 3f9a1c --build git:HEAD --output null-amount.kreplay")
@options.fixture
@option("--output", required=True, type=click.Path(path_type=Path), metavar="FILE", help="Where to write the result.")
@options.build
@option(
    "--budget",
    type=click.IntRange(1, 1_000_000),
    metavar="REPLAYS",
    default=limits.SHRINK_REPLAYS,
    help="The most replays to make.",
)
@options.schema
@options.environment
@options.hang_after
@options.as_json
@options.words
def command(
    reference: str,
    store: str,
    output: Path,
    build: str,
    budget: int,
    schema: tuple[Path, ...],
    env: tuple[str, ...],
    hang_after: float | None,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Reduce a fixture to the fewest messages, and the simplest payloads and state, that fail in the same way.

    BUILD is the one that fails.
    """
    fixture, config = catalog.open_fixture(reference, store), read_config(Path.cwd())
    if output.resolve() == Path(reference).resolve():
        raise UsageError("--output names the fixture itself, and its history would be lost", "Choose another file.")
    environment = options.pairs(env, "--env", "NAME=VALUE")
    with open_build(build, words, environment) as opened, terminal.progress("shrinking") as progress:
        shrunk = shrink(fixture, opened, budget, (*schema, *config.schemas), hang_after, progress)
    small, data = fixtures.encode(shrunk.fixture)
    write_for_user(output, data := encryption.encrypt(data))
    if as_json:
        return options.print_json(shrunk.as_json() | {"id": small.id, "output": str(output)})
    counts = f"{shrunk.messages_before:,} → {terminal.count(small.message_count, 'message')}"
    terminal.say((counts, "bold green"), f"  from {STARTS[small.start]}, in {terminal.count(shrunk.replays, 'replay')}")
    for message in [message for step in small.steps for message in step.messages][-_SHOWN_MESSAGES:]:
        terminal.say("  ", (describe.message_line(message), "cyan"))
    terminal.say("  ", failures.summary(small.failure))
    if not shrunk.minimal:
        terminal.say(("note: ", "yellow"), "The budget ran out; a larger --budget may shrink it further.")
    return terminal.say(f"Wrote {output} ({len(data):,} bytes).")
