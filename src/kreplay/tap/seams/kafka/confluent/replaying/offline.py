"""Lets the real confluent-kafka client check a call, with no broker to reach.

A real client has threads, and a process with threads cannot be forked for the next variant. So each check makes a
client, tries the call, and destroys the client again. That takes about a millisecond, so a call is not tried again
once one with the same kinds of arguments has passed.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .....core import threads
from .....core.masking import MASK
from .....core.real import monotonic, sleep
from ...common import Arguments, Keywords, Settings, is_confluent_message
from ...replaying.offline import does_nothing
from ..common import call_constructor, settings_from

# Settings that would make the client connect, log in, load a file or write to the log. They are never checked.
_OUTSIDE_SETTINGS = (
    *("bootstrap.", "metadata.broker.", "test.mock.", "security.", "sasl.", "ssl", "https.", "oauth"),
    *("plugin.", "confluent.", "internal.", "debug", "log"),
)
# The only settings that decide whether a call is valid.
_CALL_SETTINGS = ("enable.auto.offset.store", "transactional.id", "message.max.bytes")
# Methods that would wait for a broker → the place of `timeout` among their arguments.
_TIMEOUTS = {
    **dict.fromkeys(("poll", "flush", "cluster_id", "init_transactions", "commit_transaction", "abort_transaction"), 0),
    **dict.fromkeys(("consume", "committed", "get_watermark_offsets", "offsets_for_times", "list_topics"), 1),
    "send_offsets_to_transaction": 2,
}
# The codes with which librdkafka refuses a call whatever the brokers do, and a call for a partition that it lacks.
_REFUSED = ("_INVALID_ARG", "_NOT_CONFIGURED", "MSG_SIZE_TOO_LARGE")
_NOT_ASSIGNED = ("_UNKNOWN_PARTITION", "_STATE")
_NEED_PARTITIONS = ("seek", "store_offsets")
_SMALL_NUMBER = 1_000_000  # up to here, no argument is too large
_REMEMBERED_MOST = 1_000
_THREADS, _THREAD_EXIT_SECONDS = "/proc/self/task", 0.1


def code_of(error: BaseException) -> str | None:
    """The name of a `KafkaException`'s error code."""
    is_kafka_error = bool(error.args) and type(error.args[0]).__name__ == "KafkaError"
    return str(error.args[0].name()) if is_kafka_error else None


def is_refusal(error: BaseException, name: str) -> bool:
    """Whether the error is one that `OfflineClient.check` finds by itself, if the call deserves it."""
    if code_of(error) is None:
        return isinstance(error, TypeError | ValueError | OverflowError | RuntimeError)
    # An offline client has no partitions, so it refuses every attempt to take one away.
    return code_of(error) in _REFUSED and name != "incremental_unassign"


class OfflineClient:
    """Checks the calls of one stand-in."""

    def __init__(self, cimpl: Any, real_class: type, arguments: Arguments, keywords: Keywords) -> None:
        """Raises what the real constructor raises for these arguments."""
        self._cimpl, self._class = cimpl, real_class
        self._passed: dict[object, bool] = {}  # kinds of call → whether one needs its partitions to be assigned
        self.settings = settings_from(arguments, keywords)
        if self.settings or arguments == ({},):
            arguments, keywords = (_harmless(self.settings),), {}
        if (error := _attempt(real_class, arguments, keywords, does_nothing)) is not None:
            raise error
        self._call_settings = {name: self.settings[name] for name in _CALL_SETTINGS if name in self.settings}
        if real_class.__name__ == "Consumer":  # the session's length is how long a commit could wait for a broker
            self._call_settings |= {"group.id": "offline", "session.timeout.ms": 1}

    def check(self, name: str, arguments: Arguments, keywords: Keywords, closed: bool, assigned: bool = True) -> None:
        """Raise what the real client would. `assigned` says whether it might have a partition that the call names."""
        kind = name, closed, tuple(map(_kind_of, arguments)), tuple(keywords), tuple(map(_kind_of, keywords.values()))
        needs_partitions = self._passed.get(kind)
        if needs_partitions is None or (needs_partitions and not assigned):
            _, error = self.attempt(name, *self._without_waiting(name, arguments, keywords), closed)
            needs_partitions = False
            if error is not None:
                needs_partitions = name in _NEED_PARTITIONS and code_of(error) in _NOT_ASSIGNED
                if code_of(error) is None or is_refusal(error, name) or (needs_partitions and not assigned):
                    raise error
            if len(self._passed) < _REMEMBERED_MOST:
                self._passed[kind] = needs_partitions

    def attempt(
        self, name: str, arguments: Arguments, keywords: Keywords, closed: bool
    ) -> tuple[object, Exception | None]:
        """Make the call on a new real client, and return its result and its error. It must not wait for a broker."""
        settings, results = dict(self._call_settings), []
        if name.startswith("produce"):  # an offline client cannot open a transaction, and would refuse every output
            settings.pop("transactional.id", None)

        def call(client: Any) -> None:
            if closed:
                client.close()
            results.append(getattr(client, name)(*arguments, **keywords))

        error = _attempt(self._class, (_harmless(settings),), {}, call)
        return next(iter(results), None), error

    def _without_waiting(self, name: str, arguments: Arguments, keywords: Keywords) -> tuple[Arguments, Keywords]:
        if name in ("commit", "store_offsets"):
            return self._without_offsets(name, arguments, keywords)
        is_misspelt = any("timeout" in keyword and keyword != "timeout" for keyword in keywords)
        if name not in _TIMEOUTS or is_misspelt:
            return arguments, keywords
        at = _TIMEOUTS[name]
        if len(arguments) > at:
            return (*arguments[:at], _zeroed(arguments[at]), *arguments[at + 1 :]), keywords
        if len(arguments) == at and not keywords:  # the methods of transactions take no keywords
            return (*arguments, 0), keywords
        return arguments, keywords | {"timeout": _zeroed(keywords.get("timeout", 0))}

    def _without_offsets(self, name: str, arguments: Arguments, keywords: Keywords) -> tuple[Arguments, Keywords]:
        """A commit of valid offsets waits for a broker, and a stand-in is no message to the real client."""
        names = ("message", "offsets", "asynchronous")[: 3 if name == "commit" else 2]
        if len(arguments) > len(names) or keywords.keys() & names[: len(arguments)]:
            return arguments, keywords  # it is refused before the offsets are looked at
        given, partition_class = dict(zip(names, arguments, strict=False)) | keywords, self._cimpl.TopicPartition
        message: Any = given.get("message")
        is_failed = type(message) is self._cimpl.Message and message.error() is not None
        if is_confluent_message(message) and not is_failed and given.get("offsets") is None:
            given["offsets"] = [partition_class(given.pop("message").topic() or "", 0, 0)]
        if name == "commit" and type(given.get("offsets")) is list:
            given["offsets"] = [
                partition_class(entry.topic, entry.partition) if isinstance(entry, partition_class) else entry
                for entry in given["offsets"]
            ]
        return (), given


def _zeroed(timeout: object) -> object:
    return 0 if isinstance(timeout, int | float) else timeout


def _kind_of(value: Any) -> object:
    """What of an argument can decide whether the client refuses it."""
    cls = type(value)
    if value is None or cls in (bool, str):
        return cls, value
    if cls in (int, float):
        return cls, value < 0, abs(value) <= _SMALL_NUMBER or value
    if cls is list:
        return cls, frozenset(map(_kind_of, value))
    return cls, is_confluent_message(value) and value.error() is None


def _harmless(settings: Settings) -> Settings:
    """Without what reaches the outside, without the build's callbacks, and without values that were masked."""
    kept = {
        name: does_nothing if callable(value) else value
        for name, value in settings.items()
        if not str(name).startswith(_OUTSIDE_SETTINGS) and (name == "group.id" or MASK not in str(value))
    }
    return kept | {"log_level": 0}


def _attempt(cls: type, arguments: Arguments, keywords: Keywords, use: Callable[[Any], None]) -> Exception | None:
    """Make a real client and use it. By the time that this returns, the client and its threads are gone."""
    was_alone = _count_threads() == 1
    error = None
    with threads.counted_as_busy():
        try:
            use(call_constructor(cls, arguments, keywords))
        except Exception as raised:
            error = raised.with_traceback(None)  # the traceback would keep the client alive
    deadline = monotonic() + _THREAD_EXIT_SECONDS
    while was_alone and _count_threads() > 1 and monotonic() < deadline:  # Linux lists a joined thread a little longer
        sleep(0.0001)
    return error


def _count_threads() -> int:
    return len(os.listdir(_THREADS)) if os.path.isdir(_THREADS) else 1
