"""Records each Redis command once the client has its reply."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import callers, limits, patching, records, wire
from ....core.patching import Function
from ....core.values.encoding import OTHER, PLAIN
from ..common import is_answer
from ..writer import CallWriter, guarded
from .common import LOCK_TOKEN, SEAM, Commands

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _CommandWriter(CallWriter):
    def __init__(self, recorder: Recording, library: ModuleType) -> None:
        super().__init__(recorder, SEAM)
        self._commands = Commands(recorder, library, self.guard)

    @guarded
    def command(self, command: Any, reply: Any, error: BaseException | None = None) -> None:
        recorder = self.recorder
        if callers.caller(recorder.code, 3) is callers.TELEMETRY:
            return
        # A DataError is the client's own refusal of the arguments, which it repeats in replay.
        if error is not None and (not is_answer(error) or type(error).__name__ == "DataError"):
            return
        name, arguments, writes = self._commands.describe(command)
        received, cls = None, type(reply)
        if cls is bytes:
            reply, received = "bytes", reply
        elif cls is str:
            reply, received = "text", reply.encode(errors="surrogatepass")
        elif cls not in PLAIN:
            reply = self._encode(name, reply)
        if received is not None and len(received) > limits.CALL_BODY_BYTES:
            reply, received = self._too_large(name), None
        elif self._commands.tokens and received in self._commands.tokens:
            received = LOCK_TOKEN.encode()
        raised = error and recorder.masker.data(recorder.encoder.encode(error))
        recorder.sink.put(records.call(SEAM, name, arguments, reply, raised, writes, False, None, received))

    def _encode(self, name: str, reply: object) -> object:
        if isinstance(reply, list | dict | set | tuple) and len(reply) > limits.CALL_ROWS:
            return self._too_large(name)
        data = self.recorder.encoder.encode(reply)
        return self._too_large(name) if len(wire.encode(data)) > limits.CALL_BODY_BYTES else data

    def _too_large(self, name: str) -> object:
        reason = f"it is larger than {limits.CALL_BODY_BYTES:,} bytes or {limits.CALL_ROWS:,} items"
        self.omit("answer", f"a reply to {name}", reason)
        return {OTHER: "more than could be recorded"}

    @guarded
    def pipeline(self, stack: list[Any], replies: Any, error: BaseException | None = None) -> None:
        """When a pipeline raises, the client hands out none of its replies, so each command gets the error."""
        for (command, _), reply in zip(stack, [error] * len(stack) if error else replies, strict=False):
            self.command(command, *((None, reply) if isinstance(reply, BaseException) else (reply,)))


def record(recorder: Recording, library: ModuleType) -> None:
    writer, awaited = _CommandWriter(recorder, library), "asyncio" in library.__name__

    def command(original: Function, client: object, /, *command: Any, **options: Any) -> Any:
        try:
            reply = original(client, *command, **options)
        except Exception as error:
            writer.command(command, None, error)
            raise
        writer.command(command, reply)
        return reply

    async def command_async(original: Function, client: object, /, *command: Any, **options: Any) -> Any:
        try:
            reply = await original(client, *command, **options)
        except BaseException as error:
            writer.command(command, None, error)
            raise
        writer.command(command, reply)
        return reply

    def pipeline(original: Function, pipeline: Any, /, *arguments: Any, **keywords: Any) -> Any:
        stack = pipeline.command_stack
        try:
            replies = original(pipeline, *arguments, **keywords)
        except Exception as error:
            writer.pipeline(stack, None, error)
            raise
        writer.pipeline(stack, replies)
        return replies

    async def pipeline_async(original: Function, pipeline: Any, /, *arguments: Any, **keywords: Any) -> Any:
        stack = pipeline.command_stack
        try:
            replies = await original(pipeline, *arguments, **keywords)
        except BaseException as error:
            writer.pipeline(stack, None, error)
            raise
        writer.pipeline(stack, replies)
        return replies

    for owner, name in (library.Redis, "execute_command"), (library.Pipeline, "immediate_execute_command"):
        patching.wrap(owner, name)(command_async if awaited else command)
    patching.wrap(library.Pipeline, "execute", writer.guard)(pipeline_async if awaited else pipeline)
