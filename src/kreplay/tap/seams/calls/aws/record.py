"""Records botocore."""

from __future__ import annotations

import json
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.masking import MASK, Masker
from ..boundary.common import Invocation
from ..boundary.record import BoundaryRecorder, declare
from ..common import LARGE, UNREAD, EncodedRequest
from ..writer import guarded, hide
from .common import DECLARED_AS, STREAMED, Aws, keep_parameters

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

_ISSUE_SECRETS = ("cognito", "ecr", "iam", "kms", "secretsmanager", "ssm", "sso", "sts")  # prefixes of services


class _Download:
    """Copies a response's body as the service reads it, by standing in for the `read` of urllib3's response."""

    def __init__(
        self, writer: BoundaryRecorder, request: EncodedRequest[Any], answer: dict[str, object], body: Any
    ) -> None:
        self._writer, self.guard, self._request, self._answer = writer, writer.guard, request, answer
        self._raw, self._real_read, self._real_close = body._raw_stream, body._raw_stream.read, body._raw_stream.close
        self._length = None if body._content_length is None else int(body._content_length)
        self._data, self._done = bytearray(), False
        writer.settle_at_step_end(self)
        self._raw.read, self._raw.close = self._read, self._close
        if self._length == 0:
            self._end(None)

    def _read(self, amt: int | None = None, *arguments: Any, **keywords: Any) -> Any:
        try:
            data = self._real_read(amt, *arguments, **keywords)
        except Exception as error:
            self._end(error)
            raise
        self._add(data, amt)
        return data

    def _close(self) -> None:
        self.settle()
        self._real_close()

    @guarded
    def _add(self, data: bytes | None, wanted: int | None) -> None:
        if self._done:
            return
        if max(self._length or 0, len(self._data) + len(data or b"")) > limits.CALL_BODY_BYTES:
            self._writer.too_large(self._request)
            self._end(LARGE)
            return
        self._data += data or b""
        if wanted is None or (wanted and not data) or len(self._data) == self._length:
            self._end(None)

    def settle(self) -> None:
        self._writer.forget(self)
        self._end(UNREAD)

    @guarded
    def _end(self, cut: object) -> None:
        if not self._done:
            self._done = True
            self._writer.forget(self)
            del self._raw.read, self._raw.close
            if cut:
                self._answer["cut"] = self._writer.encode_error(cut) if isinstance(cut, Exception) else cut
            self._writer.write(self._request, self._answer, None, bytes(self._data))


class _AwsRecorder(BoundaryRecorder):
    def write_result(self, call: Invocation, result: Any) -> Any:
        (http, parsed), request = result, call.request
        streams = [name for name, value in parsed.items() if hasattr(value, "_raw_stream")]
        response = {name: value for name, value in parsed.items() if name not in streams}
        if request.operation.startswith(_ISSUE_SECRETS):
            response = self._without_secrets(request, response)
        if isinstance(request.data, dict) and STREAMED in request.data.values():
            self.omit("request", f"a body sent to {request.operation}", "it is streamed, so it is not compared")
        answer = {"status": http.status_code, "response": self.encode(request, response)}
        if streams:
            _Download(self, request, answer | {"body": streams[0]}, parsed[streams[0]])
        else:  # botocore parses this one answer again, from its bytes
            self.write(request, answer, None, http.content if request.operation == "s3.GetBucketLocation" else None)
        return result

    def _without_secrets(self, request: EncodedRequest[Any], response: dict[str, Any]) -> Any:
        masked = _masked(self.recorder.masker, "", response)
        if masked != response:
            self.omit("secret", f"a field in an answer to {request.operation}", "its value is masked")
        return masked


def _masked(masker: Masker, name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(masker, name, item) for item in value]
    if isinstance(value, dict):
        is_secure = value.get("Type") == "SecureString"  # in SSM's parameter store
        return {
            key: _masked(masker, "SecretString" if is_secure and key == "Value" else key, item)
            for key, item in value.items()
        }
    if isinstance(value, bytes) and (name == "Plaintext" or masker.is_secret_header(name)):
        return bytes(len(value))
    if not isinstance(value, str) or not masker.is_secret_header(name):
        return value
    if name == "SecretString" and (fields := _json_object(value)) is not None:  # it must still parse in replay
        return json.dumps({key: _masked_field(masker, key, item) for key, item in fields.items()})
    masker.learn(value)
    return MASK


def _json_object(text: str) -> dict[str, object] | None:
    try:
        fields = json.loads(text)
    except ValueError:
        return None
    return fields if isinstance(fields, dict) else None


def _masked_field(masker: Masker, name: str, value: object) -> object:
    """In a stored secret, any text may be one, except what says where to connect."""
    if name.lower() in ("host", "port", "engine", "dbname", "database", "username", "user") or not isinstance(
        value, str | dict | list
    ):
        return value
    if isinstance(value, str):
        masker.learn(value)
    return MASK


def record(recorder: Recording, client: ModuleType) -> None:
    aws = _AwsRecorder(recorder, Aws(recorder))
    keep_parameters(client, aws.guard)
    aws.install()
    patching.on_import(
        "botocore.credentials", lambda module: hide(recorder, module.CredentialResolver, "load_credentials", aws.guard)
    )
    declare(recorder, DECLARED_AS)
