"""The options by which the sidecar and the worker are given a webhook."""

from functools import partial
from pathlib import Path

import click

from kreplay.cli.options import option, together
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError, UsageError
from kreplay.notify.notifier import NoticeSettings
from kreplay.notify.webhook import FORMATS, URL_VARIABLE, Webhook, checked_url

options = together(
    option(
        "--webhook-file",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help=f"Holds the URL to tell of new incidents and verdicts.  [default: {URL_VARIABLE}]",
    ),
    option("--webhook-format", type=click.Choice(FORMATS, case_sensitive=False), default="json"),
    option("--studio-url", metavar="URL", help="Where people reach Studio, for the webhook's links."),
)


def settings_from(file: Path | None, format: str, studio_url: str | None, start_anyway: bool) -> NoticeSettings | None:
    """None without a webhook. With `start_anyway` a wrong URL is only logged: a sidecar that exits harms its pod."""
    if not Webhook.is_configured(file):
        return None
    load, studio = partial(Webhook.load, file, format), None
    try:
        studio = _checked_studio_url(studio_url) if studio_url and studio_url.strip() else None
        load()
    except KreplayError as error:
        if not start_anyway:
            raise
        log.error("starting anyway", cause=f"{error.message}. {error.hint}")
    return NoticeSettings(load, studio)


def _checked_studio_url(text: str) -> str:
    url = checked_url(text, "--studio-url").rstrip("/")
    if set(url) & set("@?#|") or len(url) > 250:
        hint = "Give only Studio's address, such as https://kreplay.example.com."
        raise UsageError("--studio-url has a login or a query in it, or is too long", hint)
    return url
