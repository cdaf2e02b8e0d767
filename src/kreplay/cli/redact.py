"""`kreplay redact`: copy a fixture with pseudonyms in place of private values."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from kreplay.cli import options, terminal
from kreplay.cli.options import option
from kreplay.infra.files import write_for_user
from kreplay.model.errors import UsageError
from kreplay.privacy import RedactionRules, read_rules
from kreplay.privacy.redaction import redaction_of
from kreplay.privacy.rules import NoRules
from kreplay.privacy.settings import read_key
from kreplay.storage import encryption
from kreplay.storage.store import catalog, fixtures

_FILE = click.Path(path_type=Path)


@options.command(
    "redact",
    "kreplay redact 3f9a1c --field email --field payments:card.number --output shareable.kreplay",
    "kreplay redact 3f9a1c --redact rules.toml --output shareable.kreplay",
)
@options.fixture
@option("--output", required=True, type=_FILE, metavar="FILE", help="Where to write the result.")
@option("--redact", "rules_file", type=_FILE, metavar="FILE", help="Rules in TOML.  [default: ./pyproject.toml]")
@option(
    "--field", multiple=True, metavar="[TOPIC:]PATH", help="Also replace this field. Repeatable, as are the next four."
)
@option("--header", multiple=True, metavar="GLOB", help="Replace this header.")
@option("--key-of", multiple=True, metavar="TOPIC", help="Replace the message keys of this topic.")
@option("--topic", multiple=True, metavar="TOPIC", help="Replace every value in this topic.")
@option("--omit", multiple=True, metavar="TOPIC", help="Leave this topic out.")
@options.schema
@option("--redaction-key-file", type=_FILE, metavar="FILE", help="[default: KREPLAY_REDACTION_KEY, or a random key]")
@option("--plain", is_flag=True, help="Do not encrypt the result, even if encryption keys are set.")
@options.as_json
def command(
    reference: str,
    store: str,
    output: Path,
    rules_file: Path | None,
    schema: tuple[Path, ...],
    redaction_key_file: Path | None,
    plain: bool,
    as_json: bool,
    **named: tuple[str, ...],
) -> None:
    """Write a copy of a fixture in which each value that the rules cover is replaced by a look-alike pseudonym."""
    if output.resolve() == Path(reference).resolve():
        raise UsageError("--output names the fixture itself, and its values would be lost", "Choose another file.")
    rules, key = _rules(rules_file, named, schema), read_key(redaction_key_file)
    fixture = catalog.open_fixture(reference, store)
    with terminal.progress("redacting"):
        done = redaction_of(fixture, rules, key or os.urandom(32))
        redacted, data = fixtures.encode(done.fixture)
    write_for_user(output, data := data if plain else encryption.encrypt(data))
    key_id = encryption.key_id(data)
    if as_json:
        facts = {"values": done.values, "unused": done.unused, "undecoded": done.unread, "left_out": done.left_out}
        facts["warnings"] = done.warnings
        return options.print_json({"id": redacted.id, "output": str(output), "encrypted_with": key_id, **facts})
    terminal.say(
        (f"Replaced {terminal.count(done.values, 'value')}", "bold green"), "" if key else " under a random key"
    )
    warnings = [f"The rule {rule} matched nothing. Check its spelling against the fixture." for rule in done.unused]
    warnings += [f"Some payloads of {scope} could not be decoded, and are replaced whole." for scope in done.unread]
    for warning in (*warnings, *done.warnings):
        terminal.say(("warning: ", "yellow"), warning)
    for topic in done.left_out:
        terminal.say(f"Left out {topic}.")
    terminal.say(f"Wrote {output} ({len(data):,} bytes{f', encrypted with {key_id}' if key_id else ''}).")
    return terminal.say(
        ("Next: ", "dim"), f"read it with `kreplay inspect {output}`, and try `kreplay replay {output}`"
    )


def _rules(file: Path | None, named: dict[str, tuple[str, ...]], schemas: tuple[Path, ...]) -> RedactionRules:
    """The rules of the file, or else of ./pyproject.toml, plus those given as options."""
    rules = read_rules(file) if file else RedactionRules()
    if file is None and (project := Path("pyproject.toml")).is_file():
        with suppress(NoRules):
            rules = read_rules(project)
    if rules == RedactionRules() and not any(named.values()):
        hint = "Give --field PATH or --redact FILE, or add [tool.kreplay.redact] to pyproject.toml."
        raise UsageError("there is no redaction rule", hint)
    names = {"fields": "field", "headers": "header", "keys": "key_of", "topics": "topic", "omit": "omit"}
    joined = {name: (*getattr(rules, name), *map(str.strip, named[flag])) for name, flag in names.items()}
    return replace(rules, **joined, schemas=(*rules.schemas, *schemas)).checked()
