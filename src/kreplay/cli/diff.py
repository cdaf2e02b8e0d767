"""`kreplay diff`: checks a fix against the incident and variants of it."""

import shlex
from pathlib import Path

import click

from kreplay.cli import answers, diff_files, diff_report, options, terminal
from kreplay.cli.options import option
from kreplay.diff.diff import diff
from kreplay.diff.finds import Find
from kreplay.infra.files import write_for_user
from kreplay.model.errors import UsageError
from kreplay.replay.builds import open_build
from kreplay.replay.config import read_config
from kreplay.storage.store import catalog

_PATH = click.Path(path_type=Path)


@options.command(
    "diff",
    "kreplay diff 3f9a1c",
    "kreplay diff incident.kreplay --old git:v1.4.2 --allow field:trace_id --save failing -- python -m ledger",
)
@options.fixture
@option("--old", default="git:HEAD", metavar="BUILD", help="The build that failed: a folder, or git:REV.")
@option("--new", default=".", metavar="BUILD", help="The build with the fix.")
@option("--old-command", metavar="COMMAND", help="For the old build, in place of COMMAND; in quotes.")
@option("--new-command", metavar="COMMAND", help="For the new build, in place of COMMAND; in quotes.")
@options.budget
@option("--strict", is_flag=True, help="Reject nearby weaknesses too; say unverified if something was not covered.")
@option("--save", type=_PATH, metavar="DIR", help="Write the failing variants here, as fixtures.")
@option("--emit-tests", type=_PATH, metavar="DIR", help="Write each distinct failure here, as a library case.")
@option("--no-redact", is_flag=True, help="With --emit-tests: keep the payloads as they are.")
@option("--html", type=_PATH, metavar="FILE", help="Also write the report as one HTML file.")
@answers.answers_option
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
    budget: int,
    strict: bool,
    save: Path | None,
    emit_tests: Path | None,
    no_redact: bool,
    html: Path | None,
    answers_file: Path | None,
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
    tests = diff_files.CaseWriter(emit_tests, config, no_redact, allow) if emit_tests else None
    with (
        open_build(old, _split(old_command) or words, environment) as old_build,
        open_build(new, _split(new_command) or words, environment) as new_build,
        terminal.progress("replaying variants") as progress,
    ):
        new_build = answers.with_answers(new_build, answers_file)
        schemas = (*schema, *config.schemas)
        report = diff(fixture, old_build, new_build, rules, budget, schemas, hang_after, progress, strict)
        cases = tests.write(report, old_build, new_build) if tests else []
    stub_file = answers.write_stub(report.new.judgement, answers_file)
    saved = diff_files.save_variants(report, save) if save else []
    find_files = diff_files.save_finds(report, save, numbers_hold=report.fixture is fixture)
    saved += find_files.values()

    def replay_command(find: Find, with_environment: bool = True) -> list[str]:
        if find.name not in find_files and find.example.variant.number is None:
            return []  # it could not be saved
        if find.name in find_files:
            command = [str(find_files[find.name])]
        else:
            command = [
                reference,
                "--variant",
                find.name,
                *(["--store", store] if store != options.DEFAULT_STORE else []),
            ]
            command += [word for path in schema for word in ("--schema", str(path))]
        command += ["--build", new] if new != "." else []
        command += ["--answers", str(answers_file)] if new_build.answers else []
        command += [word for pair in env for word in ("--env", pair) if with_environment]
        return ["kreplay", "replay", *command, *(["--", *new_build.command] if new_build.command else [])]

    if html:
        from kreplay.server.studio.rendering import diff_page  # here, since Jinja takes a while to import

        target = [reference, *(["--store", store] if store != options.DEFAULT_STORE else [])]
        again = ["kreplay", "diff", *target, "--old", old, "--new", new]
        given = [("--old-command", old_command), ("--new-command", new_command), ("--answers", answers_file)]
        given += [*(("--schema", path) for path in schema), *(("--allow", rule) for rule in allow)]
        again += [str(word) for pair in given if pair[1] for word in pair]
        again += [*(["--strict"] if strict else []), *(["--", *words] if words else [])]
        # The report is a file to share, so its commands leave out --env, whose values may be secrets.
        commands = {find.name: replay_command(find, with_environment=False) for find in report.finds}
        write_for_user(html, diff_page(report, target, again, commands).encode())
    if as_json:
        answer = report.as_json()
        if answers_file:
            answer["stub_file"] = stub_file
        for entry, find in zip(answer["finds"], report.finds, strict=True):
            entry["replay"] = replay_command(find)
        options.print_json(answer | {"saved": list(map(str, saved)), "tests": list(map(str, cases))})
    else:
        written = [f"Saved {terminal.count(len(saved), 'fixture')} in {saved[0].parent}."] if saved else []
        written += (
            [f"Wrote {terminal.count(len(cases), 'library case')} in {emit_tests}; `kreplay library run` runs cases."]
            if tests
            else []
        )
        diff_report.print_diff(report, replay_command, written)
        answers.print_unanswered(report.new.judgement, answers_file, stub_file is not None)
    return report.verdict.exit_status


def _split(command: str | None) -> list[str]:
    try:
        return shlex.split(command or "")
    except ValueError as error:
        raise UsageError(f"a build's command cannot be split into words: {error}", "Check its quotes.") from None
