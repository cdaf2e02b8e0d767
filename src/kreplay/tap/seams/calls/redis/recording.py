"""Notes each Redis command once the client has its reply."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from ....core import limits, patching, wire
from ....core.values.encoding import OTHER, PLAIN
from .. import callers
from ..wrapping import wrap_async
from ..writer import CallWriter
from .commands import LOCK_TOKEN, SEAM, Commands

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _Notes:
    def __init__(self, recorder: Recording, library: Any) -> None:
        self._recorder, self._book, self._commands = recorder, CallWriter(recorder), Commands(recorder, library)

    def command(self, command: Any, reply: Any, error: BaseException | None = None) -> None:
        recorder = self._recorder
        try:
            if callers.caller(recorder.code, 3) is callers.TELEMETRY or (error and not _came_of_asking(error)):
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
            recorder.sink.put((wire.CALL, SEAM, name, arguments, reply, raised, writes, False, None, received))
        except Exception:
            pass

    def _encode(self, name: str, reply: Any) -> Any:
        if isinstance(reply, list | dict | set | tuple) and len(reply) > limits.CALL_ROWS:
            return self._too_large(name)
        data = self._recorder.encoder.encode(reply)
        return self._too_large(name) if len(wire.encode(data)) > limits.CALL_BODY_BYTES else data

    def _too_large(self, name: str) -> Any:
        reason = f"it is larger than {limits.CALL_BODY_BYTES:,} bytes or {limits.CALL_ROWS:,} items"
        self._book.omit("answer", f"a reply to {name}", reason)
        return {OTHER: "more than could be recorded"}

    def pipeline(self, stack: list[Any], replies: Any, error: BaseException | None = None) -> None:
        """When the whole raises, the client keeps the other replies to itself, and each command has the error."""
        for (command, _), reply in zip(stack, [error] * len(stack) if error else replies, strict=False):
            self.command(command, *((None, reply) if isinstance(reply, BaseException) else (reply,)))


def _came_of_asking(error: BaseException) -> bool:
    """A DataError is the client's own verdict on the arguments, which it reaches again in replay."""
    name = type(error).__name__
    return name == "CancelledError" or (isinstance(error, Exception) and name != "DataError")


def install(recorder: Recording, library: Any) -> None:
    notes = _Notes(recorder, library)
    singles = (library.Redis, "execute_command"), (library.Pipeline, "immediate_execute_command")
    if "asyncio" in library.__name__:
        for owner, name in singles:
            setattr(owner, name, _noting_async(getattr(owner, name), notes.command))

        @wrap_async(library.Pipeline, "execute")
        async def _(original: Callable[..., Any], pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
            stack = pipeline.command_stack
            try:
                replies = await original(pipeline, *arguments, **keywords)
            except BaseException as error:
                notes.pipeline(stack, None, error)
                raise
            notes.pipeline(stack, replies)
            return replies

        return
    for owner, name in singles:
        setattr(owner, name, _noting(getattr(owner, name), notes.command))

    @patching.wrap(library.Pipeline, "execute")
    def _(original: Callable[..., Any], pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
        stack = pipeline.command_stack
        try:
            replies = original(pipeline, *arguments, **keywords)
        except Exception as error:
            notes.pipeline(stack, None, error)
            raise
        notes.pipeline(stack, replies)
        return replies


# These two are the hot path, where `patching.wrap` would cost a second frame.


def _noting(original: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    @wraps(original)
    def execute(client: Any, *command: Any, **options: Any) -> Any:
        try:
            reply = original(client, *command, **options)
        except Exception as error:
            note(command, None, error)
            raise
        note(command, reply)
        return reply

    return execute


def _noting_async(original: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    @wraps(original)
    async def execute(client: Any, *command: Any, **options: Any) -> Any:
        try:
            reply = await original(client, *command, **options)
        except BaseException as error:
            note(command, None, error)
            raise
        note(command, reply)
        return reply

    return execute
