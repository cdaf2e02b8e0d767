"""The moments of a replay at which a debugger can step in. An ordinary replay has this observer, which does nothing."""

from __future__ import annotations


class Observer:
    def starts(self) -> None:
        """Called before the build's first line."""

    def invariant_added(self, name: str) -> None:
        """Called when the build declares an invariant."""

    def wait_for_debugger(self) -> None:
        """Called before the replay moves on. Blocks while another thread stands in a debugger."""

    def step_begins(self, index: int) -> None:
        """Called just before a poll returns. The empty polls after the last step all have the next index."""

    def failure(self, kind: str, error: BaseException | None, subject: str, message: str) -> None:
        """Called for a failure of the build, unless the recorded run survived one of its kind in this step."""

    def stops(self, reason: str) -> None:
        """Called just before the replay ends as a hang, or as incomplete."""
