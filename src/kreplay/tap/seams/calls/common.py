"""What the recording and replay sides of every dependency seam share."""

from __future__ import annotations

from typing import Generic, TypeVar

from ...core.base import Request
from ...core.values.encoding import Encoded

Data = TypeVar("Data", covariant=True)

SINCE = "since"  # the key, in a lasting answer, of the time at which that answer was first given
# Why an answer stops short: the service did not read on, or the answer is past a size limit.
UNREAD, LARGE = "unread", "large"


class EncodedRequest(Request, Generic[Data]):
    """A request whose arguments are already masked plain data."""

    __slots__ = ("data",)

    def __init__(
        self,
        seam: str,
        operation: str,
        data: Data,
        effect: bool = False,
        lasting: bool = False,
        sent: bytes | None = None,
    ) -> None:
        self.seam, self.operation, self.data = seam, operation, data
        self.effect, self.lasting, self.sent = effect, lasting, sent

    @property
    def arguments(self) -> Encoded:  # type: ignore[override]
        """Made on demand, since only replay needs it."""
        return Encoded(self.data)


def digest(data: bytes) -> str:
    """Stands in for a request that is too large to store, so that it can still be compared."""
    from hashlib import sha256

    return f"<{len(data)} bytes, sha256 {sha256(data).hexdigest()}>"


def is_cancellation(error: BaseException) -> bool:
    """Told by name, because importing asyncio would slow the start of a service that does not use it."""
    return type(error).__name__ == "CancelledError" and not isinstance(error, Exception)


def is_answer(error: BaseException) -> bool:
    """Whether a call that raised this is recorded. One that `KeyboardInterrupt` or `SystemExit` ended is not."""
    return isinstance(error, Exception) or is_cancellation(error)
