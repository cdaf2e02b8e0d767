import shlex
from pathlib import Path

import click

from kreplay.cli import diff_report, options, terminal
from kreplay.cli.options import option
from kreplay.diff.diff import diff
from kreplay.infra.files import write_for_user
from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.storage import encryption
from kreplay.storage.store import catalog, fixtures


@options.command(
    "diff",
    "kreplay diff 3f9a1c",
    "kreplay diff incident.kreplay --old git:v1.4.2 --allow field:trace_id --save failing -- python -m ledger",
)
@options.fixture
@option("--old", default="git:HEAD", metavar="BUILD", help="The build that failed: a folder, or git:REV.")
@option("--new", default=".", metavar="BUILD", help="The build with the fix.")
@option("--old-command", metavar="COMMAND", help="For the old build, in place of COMMAND; in quotes.")
@option("--new-command", metavar="COMMAND", help="Likewise for the new build.")
@option(
    "--budget",
    type=click.IntRange(1, limits.VARIANTS_MOST),
    metavar="VARIANTS",
    help=f"[default: {limits.VARIANTS}; {limits.VARIANTS_WHEN_SLOW} where each replay is slow]",
)
@option("--save", type=click.Path(path_type=Path), metavar="DIR", help="Write each failing variant here as a fixture.")
@option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write the report as one HTML file.")
@options.schema
@options.allow
@options.environment
@options.hang_after
@options.as_json
@options.words
def command(
    reference: str,
    store: str,
    old: str,
    new: str,
    old_command: str | None,
    new_command: str | None,
    budget: int | None,
    save: Path | None,
    html: Path | None,
    schema: tuple[Path, ...],
    allow: tuple[str, ...],
    env: tuple[str, ...],
    hang_after: float | None,
    as_json: bool,
    words: tuple[str, ...],
) -> int:
    """Check a fix: the old build must fail, and the new one get through the incident and variants of it."""
    fixture, config = catalog.open_fixture(reference, store), read_config(Path.cwd())
    rules, environment = config.rules(allow), options.pairs(env, "--env", "NAME=VALUE")
    with (
        open_build(old, _split(old_command) or words, environment) as old_build,
        open_build(new, _split(new_command) or words, environment) as new_build,
        terminal.progress("replaying variants") as progress,
    ):
        report = diff(fixture, old_build, new_build, rules, budget, (*schema, *config.schemas), hang_after, progress)
    saved = []
    for number, variant in report.failing_fixtures() if save else ():
        saved.append(Path(str(save), f"{fixture.id[:8]}-variant-{number}{fixtures.SUFFIX}"))
        write_for_user(saved[-1], encryption.encrypt(fixtures.encode(variant)[1]))
    if html:
        from kreplay.server.studio.rendering import diff_page  # here, since Jinja takes a while to import

        write_for_user(html, diff_page(report).encode())
    if as_json:
        options.print_json(report.as_json() | {"saved": list(map(str, saved))})
    else:
        where = [] if store == options.DEFAULT_STORE else ["--store", store]
        again = [reference, *where, *(["--build", new] if new != "." else [])]
        again += [word for path in schema for word in ("--schema", str(path))]
        again += ["--", *new_build.command] if new_build.command else []
        diff_report.print_diff(report, again, saved)
    return report.verdict.exit_status


def _split(command: str | None) -> list[str]:
    try:
        return shlex.split(command or "")
    except ValueError as error:
        raise UsageError(f"a build's command cannot be split into words: {error}", "Check its quotes.") from None
