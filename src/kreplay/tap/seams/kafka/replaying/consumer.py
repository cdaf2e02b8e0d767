"""Serves the recorded polls and rebalances to a consumer of any client, and keeps track of its partitions."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....core import limits, waiting
from ....core.base import Request
from ....core.recorded import Callback, Message, Opener
from ....core.waiting import Waits
from ..common import (
    CLOSE_MARKER,
    FIRST_ASSIGNMENT,
    LAST_MESSAGES,
    REBALANCE_CALLBACKS,
    SEAM,
    SUBSCRIBE,
    WORK_IN_PROGRESS_HOOK,
    Arguments,
    Keywords,
    Partition,
    Settings,
    partitions_in,
)
from .client import UNKNOWN, ReplayedClient

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

# After these commands, the position no longer follows from the messages that were served.
_MOVES = ("seek", "seek_to_beginning", "seek_to_end", "assign", "incremental_assign", "unassign", "unsubscribe")
_POLLS_IN_TURN = 2  # a consumer that is polled more often before the awaited one has a loop of its own


class ReplayedConsumer(ReplayedClient):
    kind = "consumer"
    # Outside a poll, one of these callbacks marks the start of `close()`. All later callbacks came from `close()` too.
    callbacks_of_close: tuple[str, ...] = (CLOSE_MARKER,)

    def __init__(self, player: Replaying, instance: Any, settings: Settings) -> None:
        super().__init__(player, instance, settings)
        player.state_hooks[WORK_IN_PROGRESS_HOOK] = lambda: None, lambda _: None
        self.topics: list[str] = []  # the subscription
        self.positions: dict[Partition, int] = {}
        self.partitions: dict[Partition, None] = {}  # those that are known to be assigned, in order
        self.has_joined = False  # its group may have assigned it partitions by now
        self.pending_callbacks: deque[Callback] = deque()  # recorded outside a poll, and not yet made
        self._close_callbacks: list[Callback] = []
        self._unserved: list[Message] = []  # the rest of a batch, for a build that now takes fewer messages at a time
        self._is_identified = self._has_stepped = self._got_last_messages = False
        self._early_polls = 0  # before the snapshot is restored

    def subscribed(self, topics: list[str]) -> None:
        self.topics = topics
        self._identify_by(SUBSCRIBE, topics)

    def may_hold(self, partition: Partition) -> bool:
        """Whether the real consumer might have this partition. A window shows only some of a group's assignment."""
        if partition in self.partitions or self.session.skips_ahead:
            return True
        return self.has_joined and self._is_subscribed_to(partition[0])

    # Polls

    def take(self, most: int | None, in_task: bool = False) -> Waits[Callback | list[Message] | None]:
        """One poll. Gives a callback to make before polling again, or at most so many messages.

        None means that the recording has no poll for this consumer now, not even an empty one.
        """
        self.has_joined = True
        self.collect_callbacks()
        if self.pending_callbacks:
            return self.pending_callbacks.popleft()
        if not self._has_stepped and not self._unserved:
            self._find_first_step()
        if not self._unserved:
            opener = yield from self.player.scheduler.next(self.number, in_task, subscribed=bool(self.topics))
            if opener is None:
                return None
            self._has_stepped = self._is_identified = True
            return self._open(opener, most)
        return self._serve(self._unserved, most)

    def take_in_thread(self, most: int | None) -> Callback | list[Message] | None:
        """As `take`, but it blocks. The usual poll has nothing to wait for, and does without the generators."""
        if self.player.callbacks:
            self.collect_callbacks()
        if self._has_stepped and not (self._unserved or self.pending_callbacks):
            opener = self.player.scheduler.next_at_once(self.number, bool(self.topics))
            if opener is not None:
                return self._open(opener, most)
        return waiting.run(self.take(most))

    def _open(self, opener: Opener, most: int | None) -> Callback | list[Message]:
        if isinstance(opener, Callback):
            return opener
        if opener.error is not None:
            raise self.player.value(opener.error, "the error of a poll")
        return self._serve(opener.messages, most)

    def _serve(self, messages: list[Message], most: int | None) -> list[Message]:
        batch = messages[:most]
        self._unserved = messages[len(batch) :]
        for message in batch:
            topic, number, offset = message[:3]
            if message.error is None and topic is not None and number is not None:
                partition = topic, number
                if partition not in self.positions and self.topics and not self._is_subscribed_to(topic):
                    self.player.incomplete(f"messages of {', '.join(self.topics)}; the recording has {topic}")
                self.positions[partition], self.partitions[partition] = (offset or 0) + 1, None
        return batch

    def _is_subscribed_to(self, topic: str) -> bool:
        return any(re.match(name, topic) if name.startswith("^") else name == topic for name in self.topics)

    # Callbacks

    def collect_callbacks(self) -> None:
        """Those that `close` made are held back: a build that survives the incident does not close there."""
        is_closing = False
        while (callback := self.player.callback_for(self.number)) is not None:
            if not is_closing and callback.name in self.callbacks_of_close:
                is_closing, self._close_callbacks = True, []
            (self._close_callbacks if is_closing else self.pending_callbacks).append(callback)

    def callbacks_at_close(self) -> Iterator[Callback]:
        self.collect_callbacks()
        callbacks = [*self.pending_callbacks, *self._close_callbacks]
        self.pending_callbacks, self._close_callbacks = deque(), []
        return iter(callbacks)

    def callback_arguments(self, callback: Callback) -> list[Any]:
        arguments = list(self.player.value(callback.arguments, callback.name))
        if callback.name == "on_assign":
            for partition in partitions_in(arguments):
                self.positions.pop(partition, None)
                self.partitions[partition] = None
        return arguments

    def callback_made(self, callback: Callback, arguments: list[Any]) -> None:
        """Partitions that are being revoked are still the consumer's until the callback has returned."""
        if callback.name in REBALANCE_CALLBACKS and callback.name != "on_assign":
            for partition in partitions_in(arguments):
                self.lose(partition)

    def lose(self, partition: Partition) -> None:
        self.positions.pop(partition, None)
        self.partitions.pop(partition, None)

    def close(self) -> None:
        self.closed = True
        self.player.scheduler.leave(self.number)

    # Commands and questions

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        named = partitions_in([*arguments, *keywords.values()])
        if name in _MOVES:
            for partition in named or [*self.positions]:
                self.positions.pop(partition, None)
        if name == "assign":
            self.partitions = dict.fromkeys(named)
            if not self.topics:
                self._identify_by(FIRST_ASSIGNMENT, sorted(map(list, named)))
        elif name == "unsubscribe":
            self.topics = []
        elif name == "incremental_assign":
            self.partitions.update(dict.fromkeys(named))
        return super().carry_out(name, arguments, keywords, recorded)

    def infer(self, name: str, given: list[object], is_last_resort: bool) -> object:
        if name == "position" and (asked := partitions_in(given)) and self.positions.keys() >= set(asked):
            return self.position_of(asked)
        if name == "assignment" and is_last_resort:
            if self.topics and not self.player.scheduler.finished:
                self.player.omit(SEAM, "the assignment", "the build was given the partitions that the window shows")
            return self.assignment()
        return UNKNOWN

    def position_of(self, partitions: list[Partition]) -> object:
        """What this client's `position` returns."""
        raise NotImplementedError

    def assignment(self) -> object:
        """What this client's `assignment` returns."""
        raise NotImplementedError

    # Which of the recorded consumers this one is

    def _identify_by(self, operation: str, topics: object) -> None:
        same = [number for number, recorded in self.session.recorded(operation) if recorded == topics]
        if not same or self._has_stepped:
            return
        self.candidates = [number for number in same if number in self.candidates] or same
        for number in self.candidates:
            other = self.session.by_number.get(number)
            if isinstance(other, ReplayedConsumer) and other is not self and not other._is_identified:
                self.session.renumber(other, [])  # it had that number only by a guess
        self.session.renumber(self, self.candidates)
        self._is_identified = True

    def _is_loading(self, awaited: int) -> bool:
        """False for one of several consumers that are polled in turn, as when each partition has its own."""
        other = self.session.by_number.get(awaited)
        self._early_polls += 1
        is_alike = other is not None and other.masked_settings(self.player) == self.masked_settings(self.player)
        return not is_alike or self._early_polls > _POLLS_IN_TURN

    def _find_first_step(self) -> None:
        player = self.player
        awaited, before_snapshot = player.scheduler.awaited(self.number)
        if before_snapshot:
            self.session.skip_ahead()
        # A service that has replaced its consumer, as after an error, has a later one in the window.
        if awaited in self.candidates or awaited >= limits.CLIENTS_DESCRIBED:
            self.session.renumber(self, [awaited, self.number])
        # A consumer that loaded a table at start-up gets the last message of each partition, so that its loop ends.
        if awaited != self.number and before_snapshot and not self._got_last_messages and self._is_loading(awaited):
            self._got_last_messages = True
            call = player.look_up(Request(SEAM, LAST_MESSAGES, self.number, lasting=True))
            for fields in player.answer(call) if call else ():
                message = Message._make(fields)
                error, unreadable = (part and json.dumps(part) for part in (message.error, message.unreadable))
                self._unserved.append(message._replace(error=error, unreadable=unreadable))
