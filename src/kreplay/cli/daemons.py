"""What the long-running commands share: their options, and stopping on a signal."""

import signal
import threading

import click

from kreplay.cli.connections import kafka_settings
from kreplay.cli.options import option, together
from kreplay.storage.journal.connections import FORMS

options = together(
    option("--journal", metavar="URL", help=FORMS),
    kafka_settings,
    option("--metrics", metavar="HOST:PORT", help="Serve Prometheus metrics here."),
    option("--start-anyway", is_flag=True, help="Start even if Redis, the store or the broker is unreachable."),
    option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False), default="text"),
)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM or SIGINT sets."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Set it from another thread: the signal may interrupt the main thread while that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
