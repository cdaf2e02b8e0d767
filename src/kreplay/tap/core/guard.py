"""The guard between a seam and the service: a fault in the tap's own code must never reach the service.

Each seam has one `Guard`. At its first fault the seam is switched off, and the recorder warns once and writes an
omission, which the sidecar counts in a metric. A seam uses its guard in one of three ways:

- `guard.call(replacement, real, ...)` runs a whole wrapper. Whatever goes wrong in the wrapper, the real function
  runs exactly once, and the service gets that function's own result or exception.
- `guard.run(function, ...)` runs code that only records, and does nothing once the seam is off.
- `except Exception as error: guard.fault(error)` is for the hottest paths, which cannot afford another frame.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .build import TAP_FOLDER
from .tracebacks import came_from_a_signal_handler, frames_of, raise_if_from_a_signal_handler

Result = TypeVar("Result")

OMISSION_KIND = "seam_fault"


class Guard:
    __slots__ = ("_raises", "_report", "on", "seam")

    def __init__(self, seam: str, report: Callable[[str, str], None], raises: bool = False) -> None:
        """`report` gets the seam's name and a description of its fault. With `raises`, as in tests, a fault raises."""
        self.seam, self._report, self._raises = seam, report, raises
        self.on = True

    def fault(self, error: Exception) -> None:
        """Handle an exception that came out of the tap's code. Raises it again if it is the service's own."""
        raise_if_from_a_signal_handler(error)
        if isinstance(error, RecursionError):
            return  # the service has used up the stack, and that may be the very failure to record
        if self._raises:
            raise error
        if self.on:
            self.on = False
            self._report(self.seam, describe_fault(error))

    def run(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result | None:
        """The function's result, or None if it fails or the seam is off."""
        if self.on:
            try:
                return function(*arguments, **keywords)
            except Exception as error:
                self.fault(error)
        return None

    def call(
        self, replacement: Callable[..., Any], real: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        """Call `replacement(real, *arguments, **keywords)`, which must call `real` once and return what it does."""
        if not self.on:
            return real(*arguments, **keywords)
        attempt = _Attempt(real)
        try:
            return replacement(attempt.call, *arguments, **keywords)
        except Exception as error:
            if error is attempt.error or came_from_a_signal_handler(error):
                raise
            attempt.fault = error
        finally:
            if attempt.fault is None:
                attempt.error = None  # its traceback refers to this frame, and the cycle would keep both alive
        try:
            return attempt.outcome() if attempt.made else attempt.call(*arguments, **keywords)
        finally:
            self._settle(attempt)

    async def call_async(
        self, replacement: Callable[..., Awaitable[Any]], real: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        """As `call`, for coroutine functions."""
        if not self.on:
            return await real(*arguments, **keywords)
        attempt = _Attempt(real)
        try:
            return await replacement(attempt.call_async, *arguments, **keywords)
        except Exception as error:
            if error is attempt.error or came_from_a_signal_handler(error):
                raise
            attempt.fault = error
        finally:
            if attempt.fault is None:
                attempt.error = None
        try:
            return attempt.outcome() if attempt.made else await attempt.call_async(*arguments, **keywords)
        finally:
            self._settle(attempt)

    def _settle(self, attempt: _Attempt) -> None:
        fault, refusal = attempt.fault, attempt.error
        attempt.fault = attempt.error = None
        # Arguments that the real function refuses may trip the wrapper first. That is the service's mistake.
        if fault is not None and not isinstance(refusal, TypeError | ValueError | AttributeError):
            self.fault(fault)


def strict_guard(seam: str) -> Guard:
    """For a seam that installs the same wrappers in replay, where a fault must raise."""
    return Guard(seam, lambda seam, fault: None, raises=True)


class _Attempt:
    """Remembers whether the real function was called, and how that call ended."""

    __slots__ = ("_real", "_result", "error", "fault", "made")

    def __init__(self, real: Callable[..., Any]) -> None:
        self._real, self._result = real, None
        self.made = False
        self.error: BaseException | None = None  # what the real function raised
        self.fault: Exception | None = None  # what the wrapper raised instead

    def call(self, /, *arguments: Any, **keywords: Any) -> Any:
        self.made = True
        try:
            self._result = self._real(*arguments, **keywords)
        except BaseException as error:
            self.error = error
            raise
        return self._result

    async def call_async(self, /, *arguments: Any, **keywords: Any) -> Any:
        self.made = True
        try:
            self._result = await self._real(*arguments, **keywords)
        except BaseException as error:
            self.error = error
            raise
        return self._result

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self._result


def describe_fault(error: Exception) -> str:
    """The exception's type and its last line in the tap. Its message is left out, since that may quote a payload."""
    places = [(frame.f_code.co_filename, line) for frame, line in frames_of(error)]
    in_tap = [f" at {file[len(TAP_FOLDER) :]}:{line}" for file, line in places if file.startswith(TAP_FOLDER)]
    return type(error).__name__ + "".join(in_tap[-1:])
