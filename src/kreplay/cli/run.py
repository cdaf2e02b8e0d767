import fcntl
import os
import shutil
import sys
from typing import NoReturn

import click

from kreplay.cli import options
from kreplay.cli.options import option
from kreplay.model import limits
from kreplay.tap.core import ring, settings
from kreplay.tap.record import launcher


@options.command(
    "run",
    "kreplay run -- python service.py",
    "kreplay run --service ledger --spool /var/spool/kreplay --dead-letter '*.dlq' -- python -m ledger",
    context_settings={"allow_interspersed_args": False},
)
@option("--service", metavar="NAME", help="The name that incidents go by.  [default: the working folder's]")
@option("--spool", metavar="DIR", help="The folder shared with a sidecar. Without it, run brings its own sidecar.")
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
@option("--package", multiple=True, metavar="NAME", help="An installed package that is the service's own. Repeatable.")
@option("--unmask", multiple=True, metavar="NAME", help="Record this though it looks like a secret. Repeatable.")
@option(
    "--snapshot-share",
    type=click.FloatRange(0.0001, 1),
    default=limits.SNAPSHOT_SHARE,
    metavar="SHARE",
    help="The most of the run's time that snapshots may take.",
)
@option("--ring-bytes", type=click.IntRange(1 << 16, limits.RING_BYTES_MOST), default=limits.RING_BYTES, metavar="N")
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(words: tuple[str, ...], spool: str | None, store: str, **given: object) -> NoReturn:
    """Run a service with the tap. Its signals, output and exit status stay its own."""
    environment = dict(os.environ)
    for name, value in given.items():
        if value:
            environment[f"KREPLAY_{name.upper()}"] = " ".join(value) if isinstance(value, tuple) else str(value)
    if settings.switched_off():
        launcher.execute(list(words), environment)
    if spool:
        launcher.end_as(launcher.launch(list(words), environment | {"KREPLAY_SPOOL": spool}))

    import tempfile

    spool = tempfile.mkdtemp(prefix="kreplay-spool-")
    sidecar, lifeline = _fork_sidecar(spool, store)
    status = launcher.launch(list(words), environment | {"KREPLAY_SPOOL": spool})
    os.close(lifeline)
    try:
        os.waitpid(sidecar, 0)
    except ChildProcessError:
        pass
    launcher.end_as(status)


def _fork_sidecar(spool: str, store: str) -> tuple[int, int]:
    """Returns its pid, and a pipe whose closing tells it to drain and end."""
    ours, lifeline = os.pipe()
    locked, says_locked = os.pipe()
    if pid := os.fork():
        os.close(says_locked)
        os.read(locked, 1)
        return pid, lifeline
    os.close(lifeline)
    os.setsid()  # Ctrl-C is for the service
    fcntl.lockf(os.open(os.path.join(spool, ring.SIDECAR_LOCK), os.O_RDWR | os.O_CREAT, 0o660), fcntl.LOCK_EX)
    os.close(says_locked)
    try:
        from kreplay.sidecar.embedded import serve_until_closed

        if serve_until_closed(spool, store, ours):
            shutil.rmtree(spool, ignore_errors=True)
    except Exception as error:
        settings.warn(f"no fixture will be cut: {error}")
    finally:
        sys.stderr.flush()
        os._exit(0)
