import os
import sys
import webbrowser
from pathlib import Path

import click

from kreplay.cli import daemons, options, terminal
from kreplay.cli.builds import kafka_settings, open_named
from kreplay.cli.options import option
from kreplay.infra import kafka, logs
from kreplay.model.rules import Rules
from kreplay.server.jobs.dispatch import ToTopic
from kreplay.server.studio.server import DEFAULT_ADDRESS, Server, open_studio
from kreplay.storage.store.objects import Store
from kreplay.tools.demo import story

listen = option("--listen", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="Where Studio listens.")


@options.command(
    "serve",
    "kreplay serve --build live=git:HEAD --build fix=. -- python service.py",
    "kreplay serve --store s3://incidents/kreplay --bootstrap kafka:9092 \\",
    "    --listen 0.0.0.0:8470 --tokens tokens.txt --host kreplay.example.com",
)
@options.store
@listen
@option("--build", multiple=True, metavar="NAME=DIR", help="A build that replays may name, as for the worker.")
@option("--bootstrap", metavar="HOST:PORT", help="Leave replays to this broker's workers, and know their builds.")
@option(
    "--tokens",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Lines of NAME ROLE SERVICES TOKEN. Needed for any address but loopback.",
)
@option("--host", multiple=True, metavar="NAME", help="A host name that people reach it by. Repeatable.")
@options.allow
@options.environment
@option("--journal", metavar="URL", help="The workers' Redis, for leases when it runs replays itself.")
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
    """Serve Studio, and the REST API under /api/v1. With no --bootstrap, it runs replays itself."""
    logs.configure(log_format)
    Rules(allow)
    stop, server, objects = daemons.stop_on_signals(), Server(listen, tokens, host), Store(store)
    topic = ToTopic(kafka.settings_from(bootstrap, kafka_config, kafka_option)) if bootstrap else None
    with open_named(build, words, env) as builds:
        daemons.check(start_anyway, objects, topic.sender if topic else None)
        studio = open_studio(objects, builds, allow, topic, journal)
        logs.log.info("Studio is listening", url=server.url, store=objects.url, builds=list(builds))
        server.serve(studio, stop)


def serve_demo(server: Server, folder: Path, quietly: bool) -> None:
    logs.configure()
    stop = daemons.stop_on_signals()
    named = tuple(f"{name}={folder / name}" for name in (story.CRASHING, story.PARTIAL, story.FULL))
    with open_named(named, (sys.executable, "service.py"), ()) as builds:
        if not quietly:
            terminal.say()
            terminal.say(("Studio is at ", "bold"), (server.url, "bold cyan"), "  Ctrl-C ends it.")
            # With no screen, a text browser would take over the terminal.
            if sys.stdout.isatty() and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}):
                webbrowser.open(server.url)
        server.serve(open_studio(Store(str(folder / "fixtures")), builds), stop)
