"""The CALL record of one gRPC call.

operation  the method's path, such as "/shop.Prices/Get"
request    {}; the request's metadata is not stored, because it holds credentials and trace ids
sent       the serialized request
answer     a `GrpcAnswer`, whatever the status
received   the serialized response of a unary call
"""

from __future__ import annotations

from typing import Any, TypedDict

from ....core.patching import Function
from ..boundary.common import Boundary, kind_by_name
from ..common import EncodedRequest

# Where `grpc.aio` passes these to the constructor of a call, after `self`
METHOD, SERIALIZER, DESERIALIZER = 6, 7, 8


class GrpcAnswer(TypedDict, total=False):
    code: str  # the name of a `grpc.StatusCode`
    details: str
    debug: str  # the status's `debug_error_string`
    initial: list[list[object]]  # metadata, as pairs
    trailing: list[list[object]]
    messages: list[object]  # the serialized responses of a streaming call
    cut: str  # why those stop short, UNREAD or LARGE; then there is no status
    supplied: str  # only from `--answers`: the responses as a JSON list, not yet serialized
    cancelled: bool  # by the service, as `asyncio.wait_for` does


class Grpc(Boundary):
    """Its calls end in other threads and tasks than they begin in, so the seam wraps them itself."""

    seam = "grpc"

    def describe_rpc(self, method: bytes, sent: bytes) -> EncodedRequest[Any]:
        path = method.decode(errors="replace")
        # Any other masking would break the lengths inside a Protobuf message.
        for secret in self.tap.masker.secrets:
            sent = sent.replace(secret, b"*" * len(secret))
        return self.request(path, kind_by_name(path.rpartition("/")[2]), {}, sent)


def serialize(request: Any, real_serializer: Function | None) -> Any:
    """Protobuf writes a map's entries in any order unless it is told not to, and requests are compared as bytes."""
    if real_serializer is None:
        return request
    if getattr(real_serializer, "__name__", "") == "SerializeToString" and hasattr(request, "DESCRIPTOR"):
        return real_serializer(request, deterministic=True)
    return real_serializer(request)
