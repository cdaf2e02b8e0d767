"""The CALL record of one call to an AWS service.

operation  the service and its operation, such as "s3.GetObject"
request    the parameters, as they are after boto3's own conversions
sent       the body that is uploaded, if any
answer     {"status": the HTTP status, "response": what botocore parsed}. An error of the service is an answer too.
           "body" names the response's field that is a stream, and "cut" says why that stream stops short.
received   the bytes of that stream
error      botocore's exception, if no response came
"""

from __future__ import annotations

import io
from types import ModuleType
from typing import Any

from ....core import limits, patching
from ....core.guard import Guard
from ....core.masking import MASK
from ....core.patching import Function
from ..boundary.common import Boundary, Invocation, Methods, kind_by_name
from ..common import EncodedRequest

DECLARED_AS = "botocore"
STREAMED = "<streamed>"  # stands for a body that cannot be seen without using it up
_PARAMETERS = "kreplay_parameters"  # their key in the context that botocore passes along with a request


class Aws(Boundary):
    seam = "aws"
    table = (Methods("botocore.client:BaseClient", writes="_make_request"),)  # `describe` tells reads from writes

    def describe(self, call: Invocation) -> EncodedRequest[Any] | None:
        _, model, _, context = call.arguments
        if _PARAMETERS not in context:
            return None
        parameters, sent = dict(sorted(context[_PARAMETERS].items())), None
        for name in model.idempotent_members:  # botocore draws these at random
            parameters.pop(name, None)
        for name in parameters:
            if name.endswith("CustomerKey"):
                parameters[name] = MASK
        if model.has_streaming_input and (name := model.input_shape.serialization["payload"]) in parameters:
            if (body := _bytes_of(parameters.pop(name))) is None:
                parameters[name] = STREAMED
            else:
                # Of a larger body only a digest is stored, so it is not searched for secrets.
                sent = self.tap.masker.body(body) if len(body) <= limits.CALL_REQUEST_BYTES else body
        operation = f"{model.service_model.service_name}.{model.name}"
        return self.request(operation, kind_by_name(model.name), parameters, sent)


def _bytes_of(body: Any) -> bytes | None:
    """What will be uploaded, if that can be had without reading from the service's file."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, bytes | bytearray):
        return bytes(body)
    if type(body).__name__ == "ReadFileChunk":  # s3transfer's window on a file
        whole = _bytes_of(body._fileobj)
        return whole and whole[: len(body)]
    if type(body).__module__.startswith("s3transfer.") and hasattr(body, "_fileobj"):  # its other wrappers
        return _bytes_of(body._fileobj)
    return body.getvalue()[body.tell() :] if type(body) is io.BytesIO and not body.closed else None


def keep_parameters(client: ModuleType, guard: Guard | None) -> None:
    """`_make_request` gets them only as HTTP, so they are put into its context on the way there."""

    @patching.wrap(client.BaseClient, "_emit_api_params", guard)
    def _(original: Function, instance: object, api_params: object, operation_model: object, context: Any) -> Any:
        context[_PARAMETERS] = original(instance, api_params, operation_model, context)
        return context[_PARAMETERS]
