"""The REST API as one table, which both the router and the OpenAPI document are made from."""

import difflib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from kreplay.infra.files import decode_text
from kreplay.model.drift import Review
from kreplay.model.errors import UsageError
from kreplay.model.text import well_formed
from kreplay.server.jobs.audit import AuditEntry
from kreplay.server.studio import shapes
from kreplay.server.studio.service import StudioService
from kreplay.server.studio.shapes import Page
from kreplay.server.worker import messages

PREFIX = "/api/v1"
Shape = TypeVar("Shape", bound=msgspec.Struct)


@dataclass(frozen=True)
class Call:
    desk: StudioService
    request: Request
    body: bytes

    @property
    def id(self) -> str:
        return str(self.request.path_params["id"])

    def query(self, shape: type[Shape], lenient: bool = False) -> Shape:
        """A page is lenient, since other tools add parameters of their own to a link."""
        given = {name: value.strip() for name, value in self.request.query_params.items()}
        if "q" in given and "search" in shape.__struct_fields__:
            given["search"] = given.pop("q")
        _refuse_unknown(() if lenient else given.keys() - shape.__struct_fields__, shape, "parameter")
        return _convert({name: value for name, value in given.items() if value}, shape, "query")

    def fields(self) -> dict[str, Any]:
        try:
            fields = json.loads(decode_text(self.body))
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise UsageError("the body is not a JSON object", f"{PREFIX}/openapi.json describes it.")
        return fields


def _convert(fields: dict[str, Any], shape: type[Shape], what: str) -> Shape:
    try:
        converted = msgspec.convert(fields, shape, strict=False)
        msgspec.json.encode(converted)  # which refuses half of a surrogate pair
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"the {what} is malformed: {error}"[:300], f"{PREFIX}/openapi.json describes it.") from None
    return converted


def _refuse_unknown(names: Iterable[str], shape: type[msgspec.Struct], what: str) -> None:
    """A mistyped `dry_run` must not make a replay."""
    known = [name for name in shape.__struct_fields__ if name != "replay_id"]
    for name in names:
        close = difflib.get_close_matches(name[:60], known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
        raise UsageError(f"there is no {what} {name[:60]!r}", hint)


def as_response(document: object, status: int = 200) -> Response:
    return Response(json.dumps(well_formed(document)), status, media_type="application/json")


def _create(call: Call) -> Response:
    call.desk.require_operator("create")
    fields = call.fields()
    dry_run = fields.pop("dry_run", None)
    if not isinstance(dry_run, bool | None):
        raise UsageError("dry_run is neither true nor false", "Write it without quotes.")
    _refuse_unknown((it for it in fields if messages.field_named(it) in (None, "replay_id")), shapes.NewReplay, "field")
    if key := call.request.headers.get("idempotency-key"):
        fields = {"idempotency_key": key} | fields
    replay, is_new = call.desk.create(messages.as_trigger(fields), bool(dry_run))
    return as_response(replay, 201 if is_new else 200)


def _download(call: Call) -> Response:
    name, data = call.desk.download(call.id)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=headers, media_type="application/octet-stream")


@dataclass(frozen=True)
class Operation:
    name: str
    route: str
    summary: str
    handle: Callable[[Call], Any]
    answer: Any  # None for a file
    query: type[msgspec.Struct] | None = None
    body: type[msgspec.Struct] | None = None
    statuses: tuple[int, ...] = (200,)

    def __call__(self, call: Call) -> Response:
        answer = self.handle(call)
        return answer if isinstance(answer, Response) else as_response(answer, self.statuses[0])


OPERATIONS = [
    Operation(
        "listIncidents",
        "GET /incidents",
        "The incidents, the latest first.",
        lambda call: call.desk.incidents(call.query(shapes.IncidentQuery)),
        Page[shapes.Incident],
        shapes.IncidentQuery,
    ),
    Operation(
        "getFixture",
        "GET /fixtures/{id}",
        "A fixture's header and failure.",
        lambda call: call.desk.fixture(call.id),
        shapes.Fixture,
    ),
    Operation(
        "listRecords",
        "GET /fixtures/{id}/records",
        "Its records, in the order of seq.",
        lambda call: call.desk.records(call.id, call.query(shapes.Paging)),
        Page[shapes.Record],
        shapes.Paging,
    ),
    Operation(
        "verifyFixture",
        "GET /fixtures/{id}/verify",
        "Read the stored file again, as `kreplay verify` does.",
        lambda call: call.desk.verify(call.id),
        shapes.Verification,
    ),
    Operation(
        "downloadFixture", "GET /fixtures/{id}/download", "Its file, encrypted if the store is.", _download, None
    ),
    Operation(
        "listBuilds",
        "GET /builds",
        "The builds that a replay may name.",
        lambda call: call.desk.builds(),
        Page[shapes.Build],
    ),
    Operation(
        "listReplays",
        "GET /replays",
        "The replays, the latest first.",
        lambda call: call.desk.replays(call.query(shapes.ReplayQuery)),
        Page[shapes.Replay],
        shapes.ReplayQuery,
    ),
    Operation(
        "createReplay",
        "POST /replays",
        "Check the evidence and freeze a configuration. 200 is for a dry run, or a key that was sent before.",
        _create,
        shapes.Replay,
        body=shapes.NewReplay,
        statuses=(201, 200),
    ),
    Operation(
        "getReplay",
        "GET /replays/{id}",
        "A replay and its state.",
        lambda call: call.desk.replay(call.id),
        shapes.Replay,
    ),
    Operation(
        "submitReplay",
        "POST /replays/{id}/submit",
        "Queue a replay that is ready, or retry one that failed.",
        lambda call: call.desk.submit(call.id),
        shapes.Replay,
        statuses=(202,),
    ),
    Operation(
        "cancelReplay",
        "POST /replays/{id}/cancel",
        "Cancel it. Its result keeps the evidence so far.",
        lambda call: call.desk.cancel(call.id),
        shapes.Replay,
    ),
    Operation(
        "getResult",
        "GET /replays/{id}/result",
        "Its result, which never changes. 409 until there is one.",
        lambda call: call.desk.result(call.id),
        shapes.Result,
    ),
    Operation(
        "getLineage",
        "GET /replays/{id}/lineage",
        "Its fixture and that fixture's replays, as a graph.",
        lambda call: call.desk.lineage(call.id),
        shapes.Lineage,
    ),
    Operation(
        "reviewDifference",
        "POST /replays/{id}/reviews",
        "Mark a row of its drift.",
        lambda call: call.desk.review(call.id, _convert(call.fields(), shapes.NewReview, "review")),
        Review,
        body=shapes.NewReview,
        statuses=(201,),
    ),
    Operation(
        "listAudit",
        "GET /audit",
        "The audit log, the latest first. For operators.",
        lambda call: call.desk.audit(call.query(shapes.Paging)),
        Page[AuditEntry],
        shapes.Paging,
    ),
]
