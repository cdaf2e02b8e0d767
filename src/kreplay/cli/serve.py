"""`kreplay serve`: run Studio and the REST API."""

from pathlib import Path

import click

from kreplay.cli import daemons, options
from kreplay.cli.builds import open_named
from kreplay.cli.connections import kafka_settings
from kreplay.cli.options import option
from kreplay.infra import kafka, logs
from kreplay.model.rules import Rules
from kreplay.server.jobs.dispatch import TopicDispatcher
from kreplay.server.studio.server import DEFAULT_ADDRESS, Server, open_studio
from kreplay.storage.startup import check_connections
from kreplay.storage.store.objects import Store

listen = option("--listen", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="Where Studio listens.")


@options.command(
    "serve",
    "kreplay serve --build live=git:HEAD --build fix=. -- python service.py",
    "kreplay serve --store s3://incidents/kreplay --bootstrap kafka:9092 \\",
    "    --listen '[::]:8470' --tokens tokens.txt --host kreplay.example.com",
)
@options.store
@listen
@option("--build", multiple=True, metavar="NAME=DIR", help="A build that replays may name, as for the worker.")
@option("--bootstrap", metavar="HOST:PORT", help="Send replays to the workers on this broker, and use their builds.")
@option(
    "--tokens",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Lines of NAME ROLE SERVICES TOKEN. Needed for any address but loopback.",
)
@option("--host", multiple=True, metavar="NAME", help="A host name by which people reach Studio. Repeatable.")
@options.allow
@options.environment
@option("--journal", metavar="URL", help="Accepted and ignored: Studio no longer uses Redis.")
@kafka_settings
@option("--start-anyway", is_flag=True, help="Start even if the store or the broker is unreachable.")
@option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
@options.words
def command(
    store: str,
    listen: str,
    build: tuple[str, ...],
    bootstrap: str | None,
    tokens: Path | None,
    host: tuple[str, ...],
    allow: tuple[str, ...],
    env: tuple[str, ...],
    journal: str | None,
    kafka_config: Path | None,
    kafka_option: tuple[str, ...],
    start_anyway: bool,
    log_format: str,
    words: tuple[str, ...],
) -> None:
    """Serve Studio, and the REST API under /api/v1. Without --bootstrap, it runs replays itself."""
    logs.configure(log_format)
    Rules(allow)  # reports a malformed rule now, not at the first replay
    stop, server, objects = daemons.stop_on_signals(), Server(listen, tokens, host), Store(store)
    topic = TopicDispatcher(kafka.settings_from(bootstrap, kafka_config, kafka_option)) if bootstrap else None
    with open_named(build, words, env) as builds:
        check_connections(start_anyway, objects, topic.sender if topic else None)
        studio = open_studio(objects, builds, allow, topic)
        logs.log.info("Studio is listening", url=server.url, store=objects.url, builds=list(builds))
        server.serve(studio, stop)
