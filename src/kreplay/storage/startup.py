"""The checks that a long-running process makes at start-up, so that a wrong address or key shows at once."""

import threading
from collections.abc import Iterable
from typing import Protocol

from kreplay.infra.logs import log
from kreplay.model.errors import Unreachable
from kreplay.storage import encryption


class Connection(Protocol):
    def check(self) -> None:
        """Blocks until the server has answered. Raises Unreachable if it does not."""


def check_connections(start_anyway: bool, *connections: Connection | None) -> None:
    """Checks the encryption keys and each connection, and raises for the first that fails.

    With `start_anyway`, the connections are checked in the background, and a failure is only logged.
    """
    encryption.check()
    given = [connection for connection in connections if connection is not None]
    if start_anyway:
        threading.Thread(target=_warn_if_unreachable, args=(given,), daemon=True).start()
        return
    for connection in given:
        connection.check()


def _warn_if_unreachable(connections: Iterable[Connection]) -> None:
    for connection in connections:
        try:
            connection.check()
        except Unreachable as error:
            log.warning("starting anyway", cause=error.message)
