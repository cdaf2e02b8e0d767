"""Outputs whose delivery report has not come yet.

Snapshots hold them, so that a replay from mid-stream still calls back for outputs that were made before its window.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.records import Payload
from .common import Client, Function

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap

HOOK = "deliveries in flight"  # stored in snapshots

Listeners = tuple[tuple[str, Function], ...]  # who waits for a report, each as a "callback" or an "errback"
# An output's ticket → its producer, the callback or future that waits for the report, and its topic, key and value.
InFlight = dict[int, tuple[Client, object, str, Payload, Payload]]
Saved = tuple[int, Listeners, int, str, Payload, Payload]  # ticket, listeners, producer's number, topic, key, value


def snapshot(tap: Tap, in_flight: InFlight) -> tuple[Saved, ...]:
    """Only the build's own listeners are saved. A library's belong to its own state, which a replay starts afresh."""
    saved = []
    for ticket, (producer, waiting, topic, key, value) in in_flight.copy().items():
        listeners = tuple((kind, listener) for kind, listener in _listeners(waiting) if _is_own(tap, listener))
        if listeners:
            saved.append((max(ticket, 0), listeners, producer.number, topic, key, value))
    return tuple(saved)


def _listeners(waiting: Any) -> list[tuple[str, Function]]:
    if callable(waiting):  # confluent-kafka's delivery callback
        return [("callback", waiting)]
    callbacks = tuple(getattr(waiting, "_callbacks", None) or ())
    if hasattr(waiting, "_errbacks"):  # kafka-python's future
        errbacks = tuple(waiting._errbacks or ())
        return [*(("callback", listener) for listener in callbacks), *(("errback", listener) for listener in errbacks)]
    return [("callback", listener) for listener, _context in callbacks]  # asyncio's future


def _is_own(tap: Tap, function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    if code is None:
        return tap.code.owns_module(type(getattr(function, "__self__", function)).__module__)
    return tap.code.name_of(code.co_filename) is not None
