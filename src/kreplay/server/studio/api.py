"""The REST API, as one table of operations. Both the router and the OpenAPI document are built from that table."""

import difflib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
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
from kreplay.server.studio import schemas
from kreplay.server.studio.schemas import Page
from kreplay.server.studio.service import StudioService
from kreplay.server.worker import messages

PREFIX = "/api/v1"
Model = TypeVar("Model", bound=msgspec.Struct)


@dataclass(frozen=True)
class RequestContext:
    """One request, with the service object for its authenticated caller."""

    service: StudioService
    request: Request
    body: bytes

    @property
    def id(self) -> str:
        return str(self.request.path_params["id"])

    def query(self, model: type[Model], lenient: bool = False) -> Model:
        """Parses the query string. `lenient` ignores unknown parameters, which other tools add to links to pages."""
        given = {name: value.strip() for name, value in self.request.query_params.items()}
        if "q" in given and "search" in model.__struct_fields__:
            given["search"] = given.pop("q")
        _refuse_unknown(() if lenient else given.keys() - model.__struct_fields__, model, "parameter")
        return _convert({name: value for name, value in given.items() if value}, model, "query")

    def fields(self) -> dict[str, Any]:
        """The body as a JSON object."""
        try:
            fields = json.loads(decode_text(self.body))
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise UsageError("the body is not a JSON object", f"{PREFIX}/openapi.json describes it.")
        return fields


def _convert(fields: dict[str, Any], model: type[Model], what: str) -> Model:
    try:
        converted = msgspec.convert(fields, model, strict=False)
        msgspec.json.encode(converted)  # raises for a lone surrogate, which could not be stored
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"the {what} is malformed: {error}"[:300], f"{PREFIX}/openapi.json describes it.") from None
    return converted


def _refuse_unknown(names: Iterable[str], model: type[msgspec.Struct], what: str) -> None:
    """Unknown names are errors: ignoring a mistyped `dry_run` would create a real replay."""
    known = [name for name in model.__struct_fields__ if name != "replay_id"]
    for name in names:
        close = difflib.get_close_matches(name[:60], known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
        raise UsageError(f"there is no {what} {name[:60]!r}", hint)


def as_response(document: object, status: int = 200) -> Response:
    return Response(json.dumps(well_formed(document)), status, media_type="application/json")


def _create(context: RequestContext) -> Response:
    named = ""
    with suppress(UsageError):  # a viewer is refused whatever the body is
        named = str(context.fields().get("fixture", ""))
    context.service.require_operator("create", fixture=named)
    fields = context.fields()
    dry_run = fields.pop("dry_run", None)
    if not isinstance(dry_run, bool | None):
        raise UsageError("dry_run is neither true nor false", "Write it without quotes.")
    _refuse_unknown(
        (name for name in fields if messages.field_named(name) in (None, "replay_id")), schemas.NewReplay, "field"
    )
    if key := context.request.headers.get("idempotency-key"):
        fields = {"idempotency_key": key} | fields
    replay, is_new = context.service.create(messages.as_trigger(fields), bool(dry_run))
    return as_response(replay, 201 if is_new else 200)


def _as_file(name: str, data: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=headers, media_type="application/octet-stream")


@dataclass(frozen=True)
class Operation:
    name: str
    route: str
    summary: str
    handle: Callable[[RequestContext], Any]
    response: Any  # the type of the JSON response; None for a file
    query: type[msgspec.Struct] | None = None
    body: type[msgspec.Struct] | None = None
    statuses: tuple[int, ...] = (200,)

    def __call__(self, context: RequestContext) -> Response:
        response = self.handle(context)
        return response if isinstance(response, Response) else as_response(response, self.statuses[0])


OPERATIONS = [
    Operation(
        "listIncidents",
        "GET /incidents",
        "The incidents, newest first.",
        lambda context: context.service.incidents(context.query(schemas.IncidentQuery)),
        Page[schemas.Incident],
        schemas.IncidentQuery,
    ),
    Operation(
        "getFixture",
        "GET /fixtures/{id}",
        "A fixture's header and failure.",
        lambda context: context.service.fixture(context.id),
        schemas.Fixture,
    ),
    Operation(
        "listRecords",
        "GET /fixtures/{id}/records",
        "A fixture's records, in the order of seq.",
        lambda context: context.service.records(context.id, context.query(schemas.Paging)),
        Page[schemas.Record],
        schemas.Paging,
    ),
    Operation(
        "verifyFixture",
        "GET /fixtures/{id}/verify",
        "Check a fixture's stored file, as `kreplay verify` does.",
        lambda context: context.service.verify(context.id),
        schemas.Verification,
    ),
    Operation(
        "downloadFixture",
        "GET /fixtures/{id}/download",
        "A fixture's file, encrypted if the store is.",
        lambda context: _as_file(*context.service.download(context.id)),
        None,
    ),
    Operation(
        "downloadPayload",
        "GET /fixtures/{id}/payload",
        "The value of one message or output, byte for byte.",
        lambda context: _as_file(*context.service.payload(context.id, context.query(schemas.PayloadQuery))),
        None,
        schemas.PayloadQuery,
    ),
    Operation(
        "listBuilds",
        "GET /builds",
        "The builds that a replay may name.",
        lambda context: context.service.builds(),
        Page[schemas.Build],
    ),
    Operation(
        "listReplays",
        "GET /replays",
        "The replays, newest first.",
        lambda context: context.service.replays(context.query(schemas.ReplayQuery)),
        Page[schemas.Replay],
        schemas.ReplayQuery,
    ),
    Operation(
        "createReplay",
        "POST /replays",
        "Create a replay and freeze its configuration. 200 means a dry run, or an idempotency key used before.",
        _create,
        schemas.Replay,
        body=schemas.NewReplay,
        statuses=(201, 200),
    ),
    Operation(
        "getReplay",
        "GET /replays/{id}",
        "A replay and its state.",
        lambda context: context.service.replay(context.id),
        schemas.Replay,
    ),
    Operation(
        "submitReplay",
        "POST /replays/{id}/submit",
        "Queue a replay that is ready, or retry one that failed.",
        lambda context: context.service.submit(context.id),
        schemas.Replay,
        statuses=(202,),
    ),
    Operation(
        "cancelReplay",
        "POST /replays/{id}/cancel",
        "Cancel a replay. Its result keeps the evidence so far.",
        lambda context: context.service.cancel(context.id),
        schemas.Replay,
    ),
    Operation(
        "getResult",
        "GET /replays/{id}/result",
        "A replay's result, which never changes. 409 until there is one.",
        lambda context: context.service.result(context.id),
        schemas.Result,
    ),
    Operation(
        "downloadVariant",
        "GET /replays/{id}/variant",
        "A variant that rejected the fix, with its fewest messages, as a fixture's file; encrypted if the store is.",
        lambda context: _as_file(*context.service.variant(context.id, context.query(schemas.VariantQuery).name)),
        None,
        schemas.VariantQuery,
    ),
    Operation(
        "getLineage",
        "GET /replays/{id}/lineage",
        "A replay's fixture and that fixture's replays, as a graph.",
        lambda context: context.service.lineage(context.id),
        schemas.Lineage,
    ),
    Operation(
        "reviewDifference",
        "POST /replays/{id}/reviews",
        "Review one changed metric in a replay's drift.",
        lambda context: context.service.review(context.id, _convert(context.fields(), schemas.NewReview, "review")),
        Review,
        body=schemas.NewReview,
        statuses=(201,),
    ),
    Operation(
        "findMessages",
        "GET /messages",
        "The newest archived messages of a service that match, oldest first, as `kreplay find` gives them.",
        lambda context: context.service.find(context.query(schemas.FindQuery)),
        schemas.FoundMessages,
        schemas.FindQuery,
    ),
    Operation(
        "listShadows",
        "GET /shadows",
        "The shadows of archived traffic, newest first.",
        lambda context: context.service.shadows(context.query(schemas.ShadowQuery)),
        Page[schemas.Shadow],
        schemas.ShadowQuery,
    ),
    Operation(
        "getShadow",
        "GET /shadows/{id}",
        "A shadow's report, as `kreplay shadow --json` gave it.",
        lambda context: context.service.shadow(context.id),
        schemas.ShadowReport,
    ),
    Operation(
        "listAudit",
        "GET /audit",
        "The audit log, newest first. For operators.",
        lambda context: context.service.audit(context.query(schemas.Paging)),
        Page[AuditEntry],
        schemas.Paging,
    ),
]
