"""The order in which a transactional producer takes its calls. It is the same for all three clients.

The real clients cannot check this without a broker, since they need one to get past `init_transactions`.
"""

from __future__ import annotations

NEW, READY, OPEN = "new", "ready", "open"

# A call → the state that it needs, and the state that it leaves. "send" stands for any output.
_CALLS = {
    "begin_transaction": (READY, OPEN),
    "send": (OPEN, OPEN),
    "send_offsets_to_transaction": (OPEN, OPEN),
    "commit_transaction": (OPEN, READY),
    "abort_transaction": (OPEN, READY),
}


class Transactions:
    def __init__(self, transactional: bool) -> None:
        self._transactional = transactional
        self.state: str | None = NEW if transactional else None  # None allows every call

    def allow(self, name: str) -> bool:
        return self.state is None or name not in _CALLS or _CALLS[name][0] == self.state

    def follow(self, name: str) -> None:
        """The call has succeeded."""
        if self._transactional and name in _CALLS:
            self.state = _CALLS[name][1]
        elif name == "init_transactions" and self.state == NEW:
            self.state = READY

    def forget(self) -> None:
        """The state is not known after a broker's error, nor at the start of a window."""
        self.state = None
