"""Helpers that declare a command and its options, and the options that several commands take."""

import getpass
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kreplay.infra.environment import is_service_link
from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.model.text import well_formed

DEFAULT_STORE = "fixtures"
SECONDS = click.FloatRange(0.1, limits.HANG_AFTER_SECONDS)
Decorator = Callable[[Callable[..., Any]], Any]


class _Option(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        return None if value and is_service_link(str(self.envvar), value) else value


def command(name: str, *examples: str, **settings: Any) -> Decorator:
    return click.command(name, epilog="\b\nExample:\n" + "\n".join(f"  {line}" for line in examples), **settings)


def option(flag: str, *name: str, **settings: Any) -> Decorator:
    """A click option that also reads the environment: `--hang-after` reads KREPLAY_HANG_AFTER."""
    variable = "KREPLAY_" + flag.removeprefix("--").replace("-", "_").upper()
    show_default = not settings.get("is_flag")
    return click.option(flag, *name, cls=_Option, envvar=variable, show_default=show_default, **settings)


def together(*decorators: Decorator) -> Decorator:
    """Several decorators as one, applied as if they were written in this order."""

    def apply(function: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def pairs(texts: tuple[str, ...], flag: str, form: str) -> dict[str, str]:
    """Parses the NAME=VALUE arguments of a repeated option. `flag` and `form` are for the error message."""
    if any(not text.partition("=")[0].strip() or "=" not in text for text in texts):
        raise UsageError(f"{flag} takes {form}")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def print_json(document: object) -> None:
    click.echo(json.dumps(well_formed(document), indent=2))


as_json = option("--json", "as_json", is_flag=True, help="Print one JSON document.")
store = option("--store", default=DEFAULT_STORE, metavar="URL", help="s3://, gs://, az://, file:// or a path.")
fixture = together(click.argument("reference", metavar="FIXTURE"), store)
build = option("--build", default=".", metavar="BUILD", help="A folder, or git:REV.")
words = click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
environment = option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for the build. Repeatable.")
allow = option(
    "--allow",
    multiple=True,
    metavar="RULE",
    help="A harmless difference: topic:GLOB, header:GLOB, field:PATH, failure:KIND or variant:TEXT. Repeatable.",
)
strict = option(
    "--strict", is_flag=True, help="Say unverified, and exit 1, for a pass that leaves something unchecked."
)
budget = option(
    "--budget",
    type=click.IntRange(1, limits.VARIANTS_MOST),
    default=limits.VARIANTS,
    metavar="VARIANTS",
    help="The most variants to try on a fix. Up to the default, the search ends once it finds no new paths.",
)
schema = option(
    "--schema",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="An .avsc for Avro payloads, beside those in the build. Repeatable.",
)
hang_after = option(
    "--hang-after",
    type=SECONDS,
    metavar="SECONDS",
    help=f"A step that takes longer has hung.  [default: as recorded, at most {limits.STEP_SECONDS}]",
)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


actor = option(
    "--actor", default=_user, metavar="NAME", help="Who is asking, for the audit log.  [default: your user name]"
)
