"""Notices when the service uses a part of a supported library that no seam records, so that it gets a warning."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core import boundaries, callers, patching
from ...core.patching import Function
from .boundary.common import READ, Method

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording


class Use(NamedTuple):
    subject: str
    methods: tuple[str, ...]  # each as "module:Class.method"; those that the installed version lacks are skipped
    boundaries: tuple[str, ...] = ()  # the values of `--boundary` that record it, if there are any


USES = (
    Use(
        "a gRPC call that streams its requests",
        (
            "grpc._channel:_StreamUnaryMultiCallable._blocking",
            "grpc._channel:_StreamUnaryMultiCallable.future",
            "grpc._channel:_StreamStreamMultiCallable.__call__",
            "grpc.aio._call:StreamUnaryCall.__init__",
            "grpc.aio._call:StreamStreamCall.__init__",
        ),
    ),
    Use("a subscription to Redis", ("redis.client:PubSub.__init__", "redis.asyncio.client:PubSub.__init__")),
    Use("Redis Cluster", ("redis.cluster:RedisCluster.__init__", "redis.asyncio.cluster:RedisCluster.__init__")),
    Use(
        "a MongoDB change stream",
        (
            "pymongo.synchronous.change_stream:ChangeStream.__init__",
            "pymongo.asynchronous.change_stream:AsyncChangeStream.__init__",
        ),
    ),
    Use("asyncpg's LISTEN", ("asyncpg.connection:Connection.add_listener",)),
    Use(
        "asyncpg's COPY to or from a file",
        (
            "asyncpg.connection:Connection.copy_from_query",
            "asyncpg.connection:Connection.copy_from_table",
            "asyncpg.connection:Connection.copy_to_table",
        ),
    ),
    Use(
        "the content of Django's local-memory cache",  # it is pickled, so no snapshot may hold it
        ("django.core.cache.backends.locmem:LocMemCache._set",),
        ("django.core.cache.backends.locmem:LocMemCache.*",),
    ),
)


def record(recorder: Recording) -> None:
    guard = recorder.guard("unrecorded_uses")
    noticed: set[Use] = set()

    def notice(use: Use, library: str) -> None:
        if use in noticed or recorder.sink.inside_call or callers.caller(recorder.code) is callers.TELEMETRY:
            return
        noticed.add(use)
        recorder.on_unrecorded(library, use.subject, boundaries.advice(use.boundaries))

    def watch(use: Use, class_name: str, name: str, module: ModuleType) -> None:
        def call(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
            notice(use, library)
            return original(*arguments, **keywords)

        async def call_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
            notice(use, library)
            return await original(*arguments, **keywords)

        library, owner = module.__name__.partition(".")[0], getattr(module, class_name, None)
        if owner is not None and hasattr(owner, name):
            is_async = Method(owner, name, READ, getattr(owner, name)).is_async
            patching.wrap(owner, name, guard)(call_async if is_async else call)

    for use in USES:
        for method in use.methods:
            module, _, path = method.partition(":")
            class_name, name = path.split(".")
            patching.on_import(module, partial(watch, use, class_name, name), guard)
