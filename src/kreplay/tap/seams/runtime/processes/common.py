"""What recording and replay must agree on about child processes: how they are numbered, and which do not count."""

from __future__ import annotations

FORK, PROCESS = "fork", "process"
# These run ldconfig or uname to learn about the machine. A replay allows that, and its sandbox confines the programs.
MACHINE_QUERY_PACKAGES = ("ctypes", "platform", "uuid")


class ChildCounter:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def next(self, kind: str) -> tuple[str, int]:
        """The lineage entry of the child that is about to start."""
        self._counts[kind] = self._counts.get(kind, 0) + 1
        return kind, self._counts[kind]

    def reset(self) -> None:
        """Called in the child, which numbers its own children from 1."""
        self._counts = {}
