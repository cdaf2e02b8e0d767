"""What `sidecar` and `worker` share: their connections, their logs, and how they stop."""

import signal
import threading
from pathlib import Path
from typing import Protocol

import click

from kreplay.cli.options import option, together
from kreplay.infra.logs import log
from kreplay.model.errors import Unreachable
from kreplay.storage import encryption
from kreplay.storage.journal.connections import FORMS

options = together(
    option("--journal", metavar="URL", help=FORMS),
    option("--kafka-config", type=click.Path(path_type=Path), metavar="FILE", help="A file of librdkafka settings."),
    option("--kafka-option", multiple=True, metavar="NAME=VALUE", help="A librdkafka setting. Repeatable."),
    option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here."),
    option("--start-anyway", is_flag=True, help="Start even if Redis, the store or the broker is unreachable."),
    option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False), default="text"),
)


class Checkable(Protocol):
    def check(self) -> None: ...


def check(start_anyway: bool, *parts: Checkable | None) -> None:
    """A mistyped address should stop the program at once; with `start_anyway`, it must not even delay it."""

    def warn() -> None:
        for one in filter(None, parts):
            try:
                one.check()
            except Unreachable as error:
                log.warning("starting anyway", cause=error.message)

    encryption.check()
    if start_anyway:
        threading.Thread(target=warn, daemon=True).start()
    else:
        for one in filter(None, parts):
            one.check()


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread: the main one may hold the event's lock when the signal comes.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
