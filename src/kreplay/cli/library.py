"""`kreplay library`: add incidents to a repository as regression tests, and run them."""

from datetime import date, datetime, timedelta
from pathlib import Path

import click

from kreplay.cli import options, reports, terminal
from kreplay.cli.options import option
from kreplay.infra.files import write_for_user
from kreplay.model import describe, limits
from kreplay.model.errors import UsageError
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.storage.store import catalog
from kreplay.tools.cases import reports as library_reports
from kreplay.tools.cases import running

_PATH = click.Path(path_type=Path)
_STYLES = {"passed": "green", "stale": "yellow", "failed": "bold red", "error": "bold red"}
_STALE_AFTER_DAYS = 365
_MAX_EXPLAINED = 10


@click.group("library", epilog="\b\nExample:\n  kreplay library add 3f9a1c --why … --owner …\n  kreplay library run")
def command() -> None:
    """Keep incidents as regression tests, in the service's repository."""


@options.command(
    "add", "kreplay library add 3f9a1c --build git:HEAD --name null-amount --why 'A null stopped it' --owner payments"
)
@options.fixture
@options.build
@option("--why", required=True, metavar="TEXT", help="What this case guards against.")
@option("--owner", required=True, metavar="NAME", help="Who to ask when the case fails or goes stale.")
@option("--name", default="", metavar="NAME", help="[default: from the failure]")
@option("--audience", default="whoever can read this repository", metavar="TEXT", help="Who may see the case.")
@option("--library", type=_PATH, default=running.FOLDER, metavar="DIR")
@option("--rules", "rules_file", type=_PATH, metavar="FILE", help="Redaction rules.  [default: [tool.kreplay.redact]]")
@option("--no-redact", is_flag=True, help="Keep the payloads as they are.")
@option("--no-shrink", is_flag=True, help="Keep every message, so that the healthy ones are checked too.")
@option("--stale-after", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="[default: in a year]")
@option("--watch", multiple=True, metavar="FILE", help="The case is stale once this file changes. Repeatable.")
@option("--replace", is_flag=True, help="Overwrite a case of the same name.")
@option("--answers", type=_PATH, metavar="FILE", help="Supplied answers that the fix needs; kept with the case.")
@options.schema
@options.allow
@options.environment
@options.as_json
@options.words
def add(
    reference: str,
    store: str,
    build: str,
    why: str,
    owner: str,
    name: str,
    audience: str,
    library: Path,
    rules_file: Path | None,
    no_redact: bool,
    no_shrink: bool,
    stale_after: datetime | None,
    watch: tuple[str, ...],
    replace: bool,
    answers: Path | None,
    schema: tuple[Path, ...],
    allow: tuple[str, ...],
    env: tuple[str, ...],
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Shrink a fixture, redact it, confirm that BUILD still fails on it, and write it with a manifest.

    Run this in the service's folder, which is what the case will be replayed against.
    """
    from kreplay.privacy.rules import read_rules
    from kreplay.tools.cases.adding import CaseOptions, add_case

    config = read_config(Path.cwd())
    rules_file = None if no_redact else rules_file or config.redaction_file
    if rules_file is None and not no_redact:
        hint = "Add [tool.kreplay.redact] to pyproject.toml or give --rules FILE; if nothing is private, --no-redact."
        raise UsageError(
            "there are no redaction rules, and payloads would stay in the repository's history for ever", hint
        )
    if not why.strip() or not owner.strip():
        raise UsageError("--why and --owner cannot be empty", "Whoever sees the case fail will need both.")
    case_options = CaseOptions(
        library=library,
        service_folder=Path.cwd(),
        why=why.strip(),
        owner=owner.strip(),
        audience=audience.strip(),
        redaction=read_rules(rules_file) if rules_file else None,
        name=name,
        shrink=not no_shrink,
        allow=allow,
        stale_after=stale_after.date() if stale_after else date.today() + timedelta(_STALE_AFTER_DAYS),
        watch=watch,
        replace=replace,
        answers=answers,
    )
    fixture, environment = catalog.open_fixture(reference, store), options.pairs(env, "--env", "NAME=VALUE")
    with open_build(build, words, environment) as opened, terminal.progress("shrinking") as progress:
        added = add_case(fixture, opened, case_options, config.rules(allow), (*schema, *config.schemas), progress)
    if as_json:
        return options.print_json(added.as_json())
    terminal.say(("added", "bold green"), f"  {added.path}")
    messages = [message for step in added.fixture.steps for message in step.messages]
    terminal.facts(
        [
            ("messages", f"{added.messages_before:,} → {len(messages):,}"),
            *(("", describe.message_line(message)) for message in messages[-5:]),
            ("confirmed", f"{added.confirmed} on {build}"),
            ("expects", added.manifest.verdict),
        ]
    )
    reports.print_notes(added.warnings)
    terminal.say()
    return terminal.say(
        ("Next: ", "dim"), f"kreplay inspect {running.fixture_beside(added.path)}, then commit the case's files"
    )


@options.command("run", "kreplay library run", "kreplay library run --junit report.xml --markdown comment.md --strict")
@option("--library", type=_PATH, multiple=True, default=[running.FOLDER], metavar="PATH", help="A folder, or one case.")
@option("--strict", is_flag=True, help="Exit 1 for a stale case too.")
@option("--junit", type=_PATH, metavar="FILE", help="Also write JUnit XML.")
@option("--markdown", type=_PATH, metavar="FILE", help="Also write Markdown, for a pull request.")
@option("--jobs", type=click.IntRange(1, limits.HOSTS), metavar="N", help="[default: one for each core]")
@options.as_json
@options.words
def run(
    library: tuple[Path, ...],
    strict: bool,
    junit: Path | None,
    markdown: Path | None,
    jobs: int | None,
    as_json: bool,
    words: tuple[str, ...],
) -> int:
    """Replay every case, and report the stale ones. Exits 1 unless each gets the verdict in its manifest."""
    if words and (Path(words[0]).is_dir() or ".kreplay" in words[0]):
        raise UsageError(f"{words[0]} is not a command", f"Write --library {words[0]}.")
    paths = running.find_cases(library)
    with terminal.progress("replaying") as progress:
        outcomes = running.run_cases(paths, words, jobs or 0, progress)
    if junit is not None:
        write_for_user(junit, library_reports.as_junit(outcomes, strict))
    if markdown is not None:
        write_for_user(markdown, library_reports.as_markdown(outcomes).encode())
    blocking = [outcome for outcome in outcomes if outcome.blocks(strict)]
    if as_json:
        options.print_json(library_reports.as_json(outcomes, strict))
        return int(bool(blocking))
    terminal.table(("case", "status", "verdict", "owner", "why"), map(_row, outcomes))
    for outcome in blocking[:_MAX_EXPLAINED]:
        terminal.say()
        terminal.say((outcome.name, "bold red"))
        terminal.block(library_reports.explain(outcome), "")
    terminal.say()
    terminal.say((library_reports.summary_line(outcomes), "bold red" if blocking else "bold green"))
    return int(bool(blocking))


def _row(outcome: running.Outcome) -> list[terminal.Part]:
    manifest, status = outcome.manifest, (outcome.status, _STYLES[outcome.status])
    verdict = outcome.execution.verdict.text if outcome.execution else ""
    if outcome.execution and outcome.execution.judgement.supplied:
        verdict += ", on supplied answers"
    why = "; ".join(outcome.reasons) or (manifest.why if manifest else "")
    return [outcome.name, status, verdict, manifest.owner if manifest else "", why]


command.add_command(add)
command.add_command(run)
