"""What the Kafka seams tell the monitor thread about each consumer."""

from __future__ import annotations

from _thread import get_ident

from .guard import Guard

POLLING = -1
TICK_SECONDS = 0.1


class ConsumerState:
    """A poll sets `ticks` to POLLING, and to 0 when it returns. The monitor thread counts on from 0 to find hangs."""

    __slots__ = (
        "client",
        "closed",
        "context_id",
        "first_turn",
        "guard",
        "hang_after",
        "last_turn",
        "subscribed",
        "thread",
        "ticks",
    )

    def __init__(self, client: int, hang_after: float, guard: Guard) -> None:
        self.client, self.hang_after = client, hang_after
        self.guard = guard  # of the consumer's seam; once that is off, polls go unseen and `ticks` means nothing
        self.ticks = POLLING  # start-up may take as long as it likes
        self.closed = self.subscribed = False
        self.thread = self.context_id = get_ident()
        # A turn is a run of polls with no other consumer's in between. The process numbers its turns from 1.
        self.first_turn = self.last_turn = 0
