"""`kreplay run`: start a service with recording switched on."""

import os
from typing import TYPE_CHECKING, NoReturn

import click
from click.core import ParameterSource

from kreplay.cli import archiving, options
from kreplay.cli.options import option
from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.tap.core import boundaries, settings
from kreplay.tap.record import launcher

if TYPE_CHECKING:
    from kreplay.notify.notifier import NoticeSettings


def check_boundaries(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    texts = tuple(text for value in given for text in value.replace(",", " ").split())
    for text in texts:
        try:
            boundaries.parse(text)
        except ValueError as problem:
            raise click.BadParameter(f"{text!r}: {problem}.") from None
    return texts


def _load_notices() -> "NoticeSettings | None":
    """Runs in the sidecar's process, so that the service does not wait for these imports."""
    from kreplay.cli import webhooks
    from kreplay.notify.webhook import FORMATS, Webhook

    if not Webhook.is_configured(None):
        return None
    format = os.environ.get("KREPLAY_WEBHOOK_FORMAT", "").strip().lower() or "json"
    if format not in FORMATS:
        raise UsageError("KREPLAY_WEBHOOK_FORMAT names no format", f"Give {' or '.join(FORMATS)}.")
    return webhooks.settings_from(None, format, os.environ.get("KREPLAY_STUDIO_URL"), start_anyway=False)


@options.command(
    "run",
    "kreplay run -- python service.py",
    "kreplay run --service ledger --spool /var/spool/kreplay --dead-letter '*.dlq' -- python -m ledger",
    context_settings={"allow_interspersed_args": False},
)
@option("--service", metavar="NAME", help="The name shown on its incidents.  [default: the working folder's]")
@option("--spool", metavar="DIR", help="The folder shared with a sidecar. Without it, run starts its own sidecar.")
@option("--store", default=options.DEFAULT_STORE, metavar="URL", help="Where its own sidecar puts fixtures.")
@option(
    "--window",
    type=click.IntRange(1, limits.WINDOW_MESSAGES),
    default=settings.DEFAULT_WINDOW_MESSAGES,
    metavar="MESSAGES",
    help="How many messages before a failure its fixture holds.",
)
@option("--dead-letter", multiple=True, metavar="GLOB", help="Output to a matching topic is a failure. Repeatable.")
@option(
    "--hang-after",
    type=options.SECONDS,
    metavar="SECONDS",
    help="This long without a poll is a hang.  [default: max.poll.interval.ms]",
)
@option(
    "--package",
    multiple=True,
    metavar="NAME",
    help="An installed package to treat as the service's own code. Repeatable.",
)
@option(
    "--boundary",
    multiple=True,
    metavar="MODULE:NAME",
    callback=check_boundaries,
    help="Record calls to this function or method, such as ldap3:Connection.search, and answer them in replay. "
    "Class.* names all of a class's methods. Add =read or =write to say which they are. Repeatable.",
)
@option("--unmask", multiple=True, metavar="NAME", help="Record this even though it looks like a secret. Repeatable.")
@option(
    "--snapshot-share",
    type=click.FloatRange(0.0001, 1),
    default=limits.SNAPSHOT_SHARE,
    metavar="SHARE",
    help="The largest share of the service's time that snapshots may take.",
)
@option(
    "--ring-bytes",
    type=click.IntRange(1 << 16, limits.RING_BYTES_MOST),
    default=limits.RING_BYTES,
    metavar="N",
    help="The size of the buffer between the service and the sidecar.",
)
@archiving.options
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    words: tuple[str, ...],
    spool: str | None,
    store: str,
    archive: str | None,
    archive_size: str,
    archive_sample: float,
    **given: object,
) -> NoReturn:
    """Run a service and record it. Signals, output and exit status are passed through unchanged."""
    if spool and click.get_current_context().get_parameter_source("archive") is ParameterSource.COMMANDLINE:
        raise UsageError("with --spool, archiving is the sidecar's work", "Give --archive to `kreplay sidecar`.")
    archive_settings = None if spool else archiving.settings_from(archive, archive_size, archive_sample)
    environment = dict(os.environ)
    for name, value in given.items():
        if value:
            environment[f"KREPLAY_{name.upper()}"] = " ".join(value) if isinstance(value, tuple) else str(value)
    if settings.switched_off():
        launcher.execute(list(words), environment)
    if spool:
        launcher.end_as(launcher.launch(list(words), environment | {"KREPLAY_SPOOL": spool}))

    from kreplay.sidecar.forked import forked_sidecar  # deferred: with --spool, this process should stay small

    environment.pop("KREPLAY_WEBHOOK_URL", None)  # a secret that only the sidecar needs
    with forked_sidecar(store, archive_settings, _load_notices) as spool:
        status = launcher.launch(list(words), environment | {"KREPLAY_SPOOL": spool})
    launcher.end_as(status)
