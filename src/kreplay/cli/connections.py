"""The options by which several commands name a journal or configure a Kafka client."""

from pathlib import Path

import click

from kreplay.cli.options import option, together
from kreplay.storage.journal.base import Journal
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.journal.streams import RedisJournal

kafka_settings = together(
    option("--kafka-config", type=click.Path(path_type=Path), metavar="FILE", help="A file of librdkafka settings."),
    option("--kafka-option", multiple=True, metavar="NAME=VALUE", help="A librdkafka setting. Repeatable."),
)
journal_or_spool = together(
    option("--journal", metavar="URL", help="The Redis that the service's sidecar writes to."),
    option("--spool", type=click.Path(path_type=Path), metavar="DIR", help="Or the service's spool, on its machine."),
)


def open_journal(url: str | None, spool: Path | None) -> Journal:
    """The journal that --journal or --spool names. The caller has checked that one of them was given."""
    return RedisJournal(url, "reader") if url else LocalJournal(Path(str(spool), "journal"))
