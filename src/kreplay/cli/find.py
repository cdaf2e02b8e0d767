"""`kreplay find`: look for past messages in a service's archive."""

import time

import click

from kreplay.cli import archiving, options, terminal
from kreplay.cli.options import option
from kreplay.infra.processes import cores
from kreplay.model import limits
from kreplay.model.errors import NotFound
from kreplay.model.payloads import printable, shorten
from kreplay.server.find import Found, Query, find
from kreplay.storage.archive import coverage
from kreplay.storage.store.objects import Store

_SHOWN = 30


@options.command(
    "find",
    "kreplay find --service ledger --store s3://incidents/kreplay --offset payments:3:18204",
    "kreplay find --service ledger --key account-7 --since 2026-03-10 --until 2026-03-11",
    "kreplay find --output invoice.id=A-17 --since 6h",
)
@archiving.service
@options.store
@option("--offset", default="", metavar="TOPIC:PARTITION:OFFSET", help="The message at this place.")
@option("--key", default="", metavar="KEY", help="Messages with this key: its text, or its bytes as 0x1f….")
@option("--output", default="", metavar="FIELD=VALUE", help="Messages that led to an output with this in its value.")
@archiving.period
@option(
    "--limit",
    type=click.IntRange(1, limits.FOUND_MESSAGES_MOST),
    metavar="COUNT",
    help=f"Only the newest so many.  [default: {_SHOWN}, or {limits.FOUND_MESSAGES} with --json]",
)
@archiving.jobs
@options.as_json
def command(
    service: str | None,
    store: str,
    offset: str,
    key: str,
    output: str,
    since: str | None,
    until: str | None,
    limit: int | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Find past messages in the archive that `sidecar --archive` keeps. A message must match every option given."""
    query = Query.parse(offset, key, output, since or "", until or "", time.time())
    service = service or archiving.only_archived_service(store)
    limit = limit or (limits.FOUND_MESSAGES if as_json else _SHOWN)
    with terminal.progress("searching") as progress:
        found = find(Store(store), service, query, limit, jobs or cores(), progress=progress)
    if not found.hits:
        gaps = [f"{coverage.gap_text(gap)}." for gap in found.covered["gaps"][:5]]
        hint = " ".join([coverage.sentence(found.covered), *gaps, *found.warnings])
        raise NotFound(f"no archived message of {service.strip()} matches", hint)
    notes = [
        *found.warnings,
        *([f"Older ones match too; these are the newest {limit:,}. See --limit."] * found.has_more),
    ]
    if found.covered["gap_count"] and query.place is None:
        notes.append(f"More may have matched. {coverage.sentence(found.covered)}")
    if as_json:
        options.print_json([hit.as_json() for hit in found.hits])
    else:
        _print(found, archiving.store_option(store))
    for note in notes:
        click.echo(printable(f"note: {note}"), err=True)


def _print(found: Found, store_option: str) -> None:
    rows = (
        (
            hit["time"].replace("T", " ").removesuffix("Z"),
            "no message" if hit["topic"] is None else f"{hit['topic']}:{hit['partition']}:{hit['offset']}",
            shorten(hit["key"] or "", 40),
            hit["fixture"],
            str(hit["seq"]),
        )
        for hit in found.as_json()["items"]
    )
    terminal.table(("polled (UTC)", "message", "key", "fixture", "seq"), rows, wrapping=(2,))
    last = found.hits[-1]
    step, which = f"{last.fixture} --at {last.seq}{store_option}", "it" if len(found.hits) == 1 else "the last"
    terminal.say()
    terminal.facts([(f"see {which}", f"kreplay inspect {step}"), (f"debug {which}", f"kreplay debug {step}")])
