"""Records each Redis command once the client has its reply."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import limits, patching, records
from ....core.patching import Function
from ....core.values.encoding import PLAIN
from ..boundary.common import WRITE, Invocation, Method
from ..boundary.record import BoundaryRecorder
from ..writer import guarded
from .common import LOCK_TOKEN, Redis, queued_commands

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _RedisRecorder(BoundaryRecorder):
    boundary: Redis

    def write_result(self, call: Invocation, result: Any) -> Any:
        request, cls, answer, received = call.request, type(result), result, None
        if cls is bytes:
            answer, received = "bytes", result
        elif cls is str:
            answer, received = "text", result.encode(errors="surrogatepass")
        elif cls not in PLAIN:
            answer = self.encode(request, result)
        if received is not None and len(received) > limits.CALL_BODY_BYTES:
            answer, received = self.too_large(request), None
        elif self.boundary.lock_names and received in self.boundary.lock_names:
            received = LOCK_TOKEN.encode()
        # Not through `write`, since a Redis command is quick enough for each frame to count.
        record = records.call(
            Redis.seam, request.operation, request.data, answer, None, request.effect, False, None, received
        )
        self.recorder.sink.put(record)
        return result

    def write_error(self, call: Invocation, error: BaseException) -> None:
        if type(error).__name__ != "DataError":  # the client has refused the arguments, as it will in replay
            super().write_error(call, error)

    @guarded
    def after_pipeline(self, method: Method, commands: list[Any], replies: Any, error: BaseException | None) -> None:
        """When a pipeline raises, the client hands out none of its replies, so each command gets the error."""
        for arguments, reply in zip(commands, [error] * len(commands) if error else replies, strict=False):
            if (call := self.begin(method, arguments, {})) is not None:
                self.end(call, reply, reply if isinstance(reply, BaseException) else None)


def record(recorder: Recording, client: ModuleType) -> None:
    redis = _RedisRecorder(recorder, Redis(recorder, client, recorder.guard(Redis.seam)))
    redis.install()
    method = Method(client.Pipeline, "execute", WRITE, client.Pipeline.execute)

    def execute(original: Function, pipeline: Any, /, *arguments: Any, **keywords: Any) -> Any:
        commands = queued_commands(pipeline)
        try:
            replies = original(pipeline, *arguments, **keywords)
        except Exception as error:
            redis.after_pipeline(method, commands, None, error)
            raise
        redis.after_pipeline(method, commands, replies, None)
        return replies

    async def execute_async(original: Function, pipeline: Any, /, *arguments: Any, **keywords: Any) -> Any:
        commands = queued_commands(pipeline)
        try:
            replies = await original(pipeline, *arguments, **keywords)
        except BaseException as error:
            redis.after_pipeline(method, commands, None, error)
            raise
        redis.after_pipeline(method, commands, replies, None)
        return replies

    patching.wrap(client.Pipeline, "execute", redis.guard)(execute_async if method.is_async else execute)
