"""Forks the sidecar that `kreplay run` provides when it is given no spool. `embedded.py` is what runs in the child."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.tap.core import ring, settings

if TYPE_CHECKING:
    from kreplay.notify.notifier import NoticeSettings

LoadNotices = Callable[[], "NoticeSettings | None"]


@contextmanager
def forked_sidecar(
    store_url: str, archive: ArchiveSettings | None = None, load_notices: LoadNotices = lambda: None
) -> Iterator[str]:
    """Yields a temporary spool that a child process drains. On exit, waits until the child has stored everything."""
    spool = tempfile.mkdtemp(prefix="kreplay-spool-")
    # Each pipe signals by being closed, which also happens if the process at its writing end dies.
    stop_reader, stop_writer = os.pipe()
    ready_reader, ready_writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(stop_writer)
        _run_child(spool, store_url, archive, load_notices, stop_reader, ready_writer)
    os.close(ready_writer)
    os.read(ready_reader, 1)
    try:
        yield spool
    finally:
        os.close(stop_writer)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)


def _run_child(
    spool: str,
    store_url: str,
    archive: ArchiveSettings | None,
    load_notices: LoadNotices,
    stop_reader: int,
    ready_writer: int,
) -> NoReturn:
    try:
        os.setsid()  # Ctrl-C should reach only the service
        # Take the lock before the slow imports, so that the service can start and already sees that it has a sidecar.
        fcntl.lockf(os.open(os.path.join(spool, ring.SIDECAR_LOCK), os.O_RDWR | os.O_CREAT, 0o660), fcntl.LOCK_EX)
        os.close(ready_writer)
        from kreplay.sidecar.embedded import serve_until_closed

        if serve_until_closed(spool, store_url, stop_reader, archive, load_notices):
            shutil.rmtree(spool, ignore_errors=True)
    except Exception as error:
        settings.warn(f"no fixture will be stored: {error}")
    finally:
        sys.stderr.flush()
        os._exit(0)
