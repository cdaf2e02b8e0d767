"""The optional in-service API: invariants, explicit state, recorded effects, captures and the handler style.

Like the tap, it imports the standard library only.
"""

from __future__ import annotations

import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timezone
from importlib import import_module
from typing import Any, TypeVar, cast, overload

Function = TypeVar("Function", bound=Callable[..., Any])
_COROUTINE = 0x80  # inspect.CO_COROUTINE, without the import


def _tap() -> Any:
    """The running tap, which may be of another version of kreplay than this file."""
    return getattr(sys, "_kreplay_active_tap", None)


@overload
def invariant(name: Function, /) -> Function: ...
@overload
def invariant(name: str, check: Function, /) -> Function: ...
@overload
def invariant(name: str, /) -> Callable[[Function], Function]: ...
def invariant(name: Any, check: Any = None, /) -> Any:
    """Check something after each step, live and in replay.

    The check takes no arguments. It fails by returning a false value other than None, or by raising. The service
    goes on either way. Use it as `@invariant`, `@invariant("name")` or `invariant("name", check)`.
    """
    if callable(name):
        name, check = name.__name__, name
    if check is None:
        return functools.partial(invariant, name)
    if (tap := _tap()) is not None:
        tap.add_invariant(str(name), check)
    return check


def state(name: str, snapshot: Callable[[], Any], restore: Callable[[Any], None]) -> None:
    """Keep state that the tap cannot reach, such as a native object's. Call this before the first poll.

    `snapshot` returns it as data, between two steps. In replay, `restore` gets that data before the first step.
    """
    if (tap := _tap()) is not None:
        tap.kept[name] = snapshot, restore


@overload
def effect(function: Function, /) -> Function: ...
@overload
def effect(name: str = ..., /) -> Callable[[Function], Function]: ...
def effect(target: Any = "", /) -> Any:
    """Record what a function returns or raises, by its arguments. In replay it never runs.

    Use it as `@effect`, or as `@effect("name")` so that renaming the function changes nothing.
    """
    if callable(target):
        return _recorded("", target)
    return functools.partial(_recorded, target)


def _recorded(name: str, function: Function) -> Function:
    tap = _tap()
    if tap is None:
        return function
    name = name or getattr(function, "__qualname__", None) or type(function).__name__
    code = getattr(function, "__code__", None)
    is_method = code is not None and code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")
    skipped = int(is_method and not hasattr(function, "__self__"))  # an instance is state, not an argument

    def call(arguments: tuple[Any, ...], keywords: dict[str, Any], asynchronous: bool) -> Any:
        identity = [*arguments[skipped:], *([dict(sorted(keywords.items()))] if keywords else [])]
        return tap.effect(name, identity, lambda: function(*arguments, **keywords), asynchronous)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return call(arguments, keywords, False)

    async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
        return await call(arguments, keywords, True)

    is_async = code is not None and code.co_flags & _COROUTINE
    return cast(Function, functools.wraps(function)(async_wrapper if is_async else wrapper))


def capture(reason: str = "") -> None:
    """Have the window up to here made a fixture, as a failure of kind `manual`. It returns at once."""
    if (tap := _tap()) is not None:
        tap.fail("manual", message=str(reason) or "captured on request")


class Env:
    """A handler's way to the outside. Each method is an ordinary call that the tap records like any other."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._failure: Any = None

    def now(self) -> datetime:
        """The time, in UTC."""
        return datetime.now(timezone.utc)

    def read(self, count: int) -> bytes:
        """Random bytes."""
        return os.urandom(count)

    def emit(self, topic: str, value: bytes | str | None, key: bytes | str | None = None, headers: Any = None) -> None:
        self._producer.produce(topic, value, key, headers=headers, on_delivery=self._delivered)

    def _delivered(self, error: Any, _: Any) -> None:
        self._failure = self._failure or error

    def _flush(self) -> Any:
        """Wait for all that was emitted; return the first delivery error, if any."""
        self._producer.flush()
        return self._failure


Handler = Callable[[Env, Any], object]


def serve(handler: Handler, topics: Iterable[str], settings: Mapping[str, Any], batch: int = 100) -> None:
    """Call the handler for each message, until SIGTERM or SIGINT.

    `settings` are librdkafka's, with at least `bootstrap.servers` and `group.id`. Delivery is at least once: a
    batch is committed after all that it emitted has been delivered. An exception from the handler ends the service.
    """
    kafka = import_module("confluent_kafka")  # only now: importing kreplay must cost a service nothing
    consumer = kafka.Consumer({"auto.offset.reset": "earliest", **settings, "enable.auto.commit": False})
    shared = ("bootstrap.", "security.", "sasl.", "ssl.", "client.", "oauth_cb")
    env = Env(kafka.Producer({name: value for name, value in settings.items() if name.startswith(shared)}))
    stopping = threading.Event()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
    consumer.subscribe([topics] if isinstance(topics, str) else list(topics))
    uncommitted = 0
    try:
        while not stopping.is_set():
            message = consumer.poll(0.05 if uncommitted else 0.5)
            if message is not None and message.error() is None:
                handler(env, message)
                uncommitted += 1
            elif message is not None and message.error().fatal():
                raise kafka.KafkaException(message.error())
            if uncommitted and (message is None or uncommitted >= batch or stopping.is_set()):
                if (failure := env._flush()) is not None:
                    raise kafka.KafkaException(failure)
                consumer.commit(asynchronous=True)
                uncommitted = 0
    finally:
        consumer.close()
