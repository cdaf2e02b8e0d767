"""`kreplay capture`: make a fixture on request, from a running service or from a range of a topic."""

from pathlib import Path

import click

from kreplay.cli import connections, options, terminal
from kreplay.cli.options import option
from kreplay.infra import logs
from kreplay.infra.kafka import settings_from
from kreplay.model.approximate import is_approximate
from kreplay.model.errors import UsageError
from kreplay.privacy.settings import redactor_for_spool, redactor_from_environment
from kreplay.storage.journal import topic as topics
from kreplay.storage.journal.capture import capture
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store


@options.command(
    "capture",
    "kreplay capture --service ledger --journal redis://redis:6379/0 --reason 'odd balances'",
    "kreplay capture --bootstrap kafka:9092 --topic wallet.events --partition 0 --offsets 1200:1250",
)
@option("--service", metavar="NAME", help="[default with --topic: the topic's name]")
@connections.journal_or_spool
@option("--run", default="", metavar="PREFIX", help="Only runs whose id or host name starts with this.")
@option("--topic", metavar="TOPIC", help="Or read the service's input topic, for an approximate fixture.")
@option("--bootstrap", metavar="HOST:PORT", help="The broker that has the topic.")
@option("--partition", type=click.IntRange(0, (1 << 31) - 1), default=0, metavar="N")
@option("--offsets", metavar="FIRST:LAST", help="Both included. Leave one out for the oldest, or the latest.")
@option("--batch", type=click.IntRange(1), default=1, metavar="MESSAGES", help="Messages per poll.")
@connections.kafka_settings
@option("--reason", default="", metavar="TEXT", help="Shown with the fixture.")
@options.store
@options.as_json
@options.words
def command(
    service: str | None,
    journal: str | None,
    spool: Path | None,
    run: str,
    topic: str | None,
    bootstrap: str | None,
    partition: int,
    offsets: str | None,
    batch: int,
    kafka_config: Path | None,
    kafka_option: tuple[str, ...],
    reason: str,
    store: str,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Make a fixture from each live run of a service, without disturbing it. Its failure kind is `manual`.

    With --topic, make a fixture from a range of offsets, without joining a group or committing. Such a fixture is
    approximate: it has no clock reads, random values, state or outputs. COMMAND is not run, but saved for `replay`.
    """
    logs.configure()
    objects = Store(store, create=True)
    if topic or offsets or words:
        if not (topic and bootstrap and offsets):
            raise UsageError("capturing a topic needs --bootstrap, --topic and --offsets", "Give all three.")
        stretch, redact = topics.OffsetRange.parse(topic, partition, offsets), redactor_from_environment()
        with terminal.progress("reading") as progress:
            messages = topics.read_range(settings_from(bootstrap, kafka_config, kafka_option), stretch, progress)
        approximate = topics.fixture_of(messages, service or stretch.topic, words[1:], batch, reason[:1000])
        captured = [topics.keep(objects, redact(approximate) if redact else approximate)]
    else:
        if not (journal or spool):
            hint = "Give --journal redis://…, --spool DIR or --topic TOPIC."
            raise UsageError("capture needs something to read", hint)
        source = connections.open_journal(journal, spool)
        if not service:
            raise UsageError("capture needs to know which service to capture", "Give --service NAME.")
        redact = redactor_for_spool(spool) if spool and not journal else None
        captured = capture(source, objects, service, reason[:1000], run, redact)
    rows = [
        {
            "id": fixture.id,
            "uri": objects.uri(catalog.key_of(fixture.id)),
            "service": fixture.process.service,
            "run": fixture.header.run,
            "failure": fixture.describe_failure(),
            "start": fixture.start,
            "messages": fixture.message_count,
            "approximate": is_approximate(fixture),
        }
        for fixture in captured
    ]
    if as_json:
        options.print_json(rows)
        return
    for row in rows:
        whose = f"{row['run']} (approximate)" if row["approximate"] else f"run {row['run']}"
        terminal.say((str(row["id"]), "bold"), f"  {row['messages']} messages of {whose}  ", str(row["uri"]))
