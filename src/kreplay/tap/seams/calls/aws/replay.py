"""Replays botocore."""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.recorded import Call
from ..boundary.common import Invocation
from ..boundary.replay import BoundaryReplayer, declared
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE
from .common import DECLARED_AS, Aws, keep_parameters

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_RESOURCES = ("Bucket", "TableName", "QueueUrl", "TopicArn", "StreamName", "FunctionName", "SecretId")
_THROTTLED = r'"Code":"[^"]*(Throttl|SlowDown|ThroughputExceeded|RequestLimitExceeded)'


class _Body(io.BytesIO):
    """Stands in for urllib3's response under a `StreamingBody`."""

    def __init__(self, data: bytes, read_past_the_end: Callable[[], None]) -> None:
        super().__init__(data)
        self._size, self._read_past_the_end = len(data), read_past_the_end

    def read(self, amt: int | None = None, /) -> bytes:
        if amt is None or amt < 0 or (amt and self.tell() == self._size):
            self._read_past_the_end()
        return super().read(amt)

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readline(self, size: int | None = -1, /) -> bytes:
        return super().readline(size) or self.read(1)

    def readlines(self, hint: int | None = -1, /) -> list[bytes]:
        return list(iter(self.readline, b""))


class _AwsReplayer(BoundaryReplayer):
    def target(self, call: Call) -> str:
        request = json.loads(call.request)
        return next((str(request[name]) for name in _RESOURCES if isinstance(request, dict) and name in request), "")

    def disturbs(self, write: Call, read: Call) -> bool:
        if write.operation.partition(".")[0] != read.operation.partition(".")[0]:
            return False
        requests = [json.loads(call.request) for call in (write, read)]
        keys = [request["Key"] for request in requests if isinstance(request, dict) and "Key" in request]
        return super().disturbs(write, read) and (len(keys) < 2 or keys[0] == keys[1])

    def outcome(self, call: Call) -> str:
        if call.error or (status := json.loads(call.answer)["status"]) >= 500 or re.search(_THROTTLED, call.answer):
            return UNAVAILABLE
        return ACCEPTED if status < 300 or (status == 404 and not call.effect) else REFUSED

    def result_of(self, call: Invocation, recorded: Call) -> Any:
        answer, data = self.value_of(recorded), recorded.received or b""
        response, cut = answer["response"], answer.get("cut")
        model = call.arguments[1]
        if "body" not in answer and answer["status"] < 300 and model.has_streaming_output:  # a supplied answer
            answer["body"], response["ContentLength"] = model.output_shape.serialization["payload"], len(data)
        if "body" in answer:
            body = _Body(data, lambda: self.read_past_the_end(recorded, cut))
            response[answer["body"]] = sys.modules["botocore.response"].StreamingBody(body, None if cut else len(data))
            if "ContentLength" in response and not cut:  # a variant may have changed the body
                response["ContentLength"] = len(data)
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
        return SimpleNamespace(status_code=answer["status"], headers=headers, raw=data or None, content=data), response


def _use_placeholder_credentials(credentials: ModuleType) -> None:
    credentials.CredentialResolver.load_credentials = lambda resolver: credentials.Credentials("replay", "replay")


def replay(player: Replaying, client: ModuleType) -> None:
    if DECLARED_AS in declared(player):  # earlier releases recorded botocore as plain HTTP, and it replays as that
        keep_parameters(client, None)
        _AwsReplayer(player, Aws(player)).install()
        patching.on_import("botocore.credentials", _use_placeholder_credentials)
