"""Records the calls to a boundary's methods."""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, Any

from ....core import callers, limits, records, wire
from ....core.patching import Function
from ....core.values.encoding import OTHER, PLAIN
from ..common import EncodedRequest, is_answer
from ..writer import CallWriter
from .common import DECLARATION, Boundary, Invocation, Method, encode

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

_OTHER_BYTES = OTHER.encode()
_UNSTORED_ADVICE = "Name a function that returns plain data, with --boundary MODULE:FUNCTION or @kreplay.effect."


def _first_unstored(data: object) -> str:
    """The description of the first value in encoded data that could not be stored. Empty if all could."""
    if isinstance(data, dict):
        return str(data[OTHER]) if OTHER in data else _first_unstored(list(data.values()))
    return next(filter(None, map(_first_unstored, data)), "") if isinstance(data, list) else ""


def declare(recorder: Recording, name: str) -> None:
    """Let a replay know that this boundary was recorded. See `replay.declared`."""
    recorder.sink.write_prologue(records.call(DECLARATION, "declare", name, {}, lasting=True))


class BoundaryRecorder(CallWriter):
    def __init__(self, recorder: Recording, boundary: Boundary) -> None:
        super().__init__(recorder, boundary.seam)
        self.result_encoder = recorder.encoder
        self.boundary = boundary

    def install(self) -> None:
        for method in list(self.boundary.methods()):
            setattr(method.owner, method.name, self.wrapper(method))

    # What a seam may define

    def write_result(self, call: Invocation, result: Any) -> Any:
        """Write the call, now or once the service has read its result. Returns what the service gets."""
        self.write_value(call.request, self.encode(call.request, result))
        return result

    def write_error(self, call: Invocation, error: BaseException) -> None:
        self.write(call.request, None, self.encode_error(error))

    # What those use

    def encode(self, request: EncodedRequest[Any], value: object) -> object:
        if type(value) in PLAIN and type(value) is not str:
            return value
        if isinstance(value, list | dict | set | tuple) and len(value) > limits.CALL_ROWS:
            return self.too_large(request)
        data = encode(self.result_encoder, value)
        if len(encoded := wire.encode(data)) > limits.CALL_BODY_BYTES:
            return self.too_large(request)
        if _OTHER_BYTES in encoded and (what := _first_unstored(data)):
            subject = f"{what} in the result of {request.operation}"
            self.recorder.on_unrecorded(self.boundary.seam, subject, _UNSTORED_ADVICE)
        return data

    def encode_error(self, error: BaseException) -> object:
        return self.recorder.masker.data(self.recorder.encoder.encode(error))

    def too_large(self, request: EncodedRequest[Any]) -> object:
        """Report an omission, and return what stands for the answer."""
        reason = f"it is larger than {limits.CALL_BODY_BYTES:,} bytes or {limits.CALL_ROWS:,} items"
        self.omit("answer", f"a reply to {request.operation}", reason)
        return {OTHER: "more than could be recorded"}

    def write_value(self, request: EncodedRequest[Any], data: object) -> None:
        if request.lasting:  # a lasting answer is a dict, so that it has room for its time
            self.write_lasting(request, {"value": data})
        else:
            self.write(request, data)

    # The wrappers. They use the guard in its cheapest way, since some of these calls take only microseconds.

    def wrapper(self, method: Method) -> Function:
        original, begin, end = method.original, self.begin, self.end

        def call(*arguments: Any, **keywords: Any) -> Any:
            if (invocation := begin(method, arguments, keywords)) is None:
                return original(*arguments, **keywords)
            try:
                result = original(*arguments, **keywords)
            except BaseException as error:
                end(invocation, None, error)
                raise
            return end(invocation, result)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            if (invocation := begin(method, arguments, keywords)) is None:
                return await original(*arguments, **keywords)
            try:
                result = await original(*arguments, **keywords)
            except BaseException as error:
                end(invocation, None, error)
                raise
            return end(invocation, result)

        return wraps(original)(call_async if method.is_async else call)

    def begin(self, method: Method, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Invocation | None:
        """None if the call is not recorded. Never raises."""
        recorder, boundary = self.recorder, self.boundary
        sink = recorder.sink
        if sink.stopped or not self.guard.on:
            return None
        try:
            hides = boundary.hides_inner_calls
            if (hides and sink.inside_call) or callers.caller(recorder.code, 3) is callers.TELEMETRY:
                return None
            call = Invocation(method, arguments, keywords)
            if (request := boundary.describe(call)) is None:
                return None
            call.request, call.leave = request, sink.enter_call() if hides else None
        except Exception as error:
            self.guard.fault(error)
            return None
        return call

    def end(self, call: Invocation, result: Any, error: BaseException | None = None) -> Any:
        """Returns what the service gets. Never raises."""
        try:
            if call.leave is not None:
                call.leave()
            if error is None:
                return self.write_result(call, result)
            if is_answer(error):
                self.write_error(call, error)
        except Exception as fault:
            self.guard.fault(fault)
        return result
