"""The options by which `sidecar` and `run` keep healthy traffic, and those by which other commands choose from it."""

import shlex
from collections.abc import Iterable

import click

from kreplay.cli.options import DEFAULT_STORE, option, together
from kreplay.model import amounts, limits
from kreplay.model.errors import NotFound, UsageError
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.storage.archive import index
from kreplay.storage.store.objects import Store

_DEFAULT_SIZE = f"{limits.ARCHIVE_BYTES // 1024**3}GiB"

options = together(
    option("--archive", metavar="DURATION", help="Also keep healthy traffic in the store this long: 90m, 24h, 7d."),
    option(
        "--archive-size",
        default=_DEFAULT_SIZE,
        metavar="SIZE",
        help="The most that one service's archive may take. The oldest goes first.",
    ),
    option(
        "--archive-sample",
        type=click.FloatRange(0.0001, 1),
        default=1.0,
        metavar="SHARE",
        help="For a very busy service: keep only this share of the segments.",
    ),
)
service = option("--service", metavar="NAME", help="The service whose traffic to use.  [default: the only one]")
period = together(
    option("--since", metavar="WHEN", help="A duration ago, such as 24h, or an ISO 8601 time; UTC unless it says."),
    option("--until", metavar="WHEN", help="The same.  [default: now]"),
)
jobs = option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="COUNT",
    help="How many segments to work on at once.  [default: the number of cores]",
)


def only_service(names: Iterable[str], source: str, if_none: str) -> str:
    """The service to use when --service is left out. `names` are those that `source` has traffic of."""
    known = sorted(set(names))
    if not known:
        raise NotFound(f"{source} has no traffic of any service", if_none)
    if len(known) > 1:
        hint = f"Choose one with --service: {', '.join(known[:20])}."
        raise UsageError(f"{source} has traffic of {len(known):,} services", hint)
    return known[0]


def only_archived_service(store: str) -> str:
    opened = Store(store)
    return only_service(index.services(opened), f"the archive in {opened.url}", "Record with --archive 24h.")


def store_option(store: str) -> str:
    """For the end of a command that a report suggests."""
    return "" if store == DEFAULT_STORE else f" --store {shlex.quote(store)}"


def settings_from(archive: str | None, archive_size: str, archive_sample: float) -> ArchiveSettings | None:
    """None when the archive is off."""
    if not archive:
        if (archive_size, archive_sample) != (_DEFAULT_SIZE, 1):
            click.echo("kreplay: the archive stays off, since it has no duration. Add --archive 24h.", err=True)
        return None
    seconds, size = amounts.duration(archive, "--archive"), amounts.size(archive_size, "--archive-size")
    if not seconds or not size:
        raise UsageError(
            "an archive of 0 seconds or 0 bytes would keep nothing", "To switch it off, leave --archive out."
        )
    return ArchiveSettings(seconds, size, archive_sample)
