"""Studio's HTML pages. They only read; their forms change things by calling the REST API from `studio.js`."""

import typing
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct
from starlette.responses import HTMLResponse, Response

from kreplay.model.drift import Mark
from kreplay.model.errors import NotFound, UsageError
from kreplay.model.lifecycle import ACTIVE_STATES, MOVES
from kreplay.model.records import FailureKind
from kreplay.server.studio import graph, rendering, timeline
from kreplay.server.studio.access import LOCAL
from kreplay.server.studio.api import RequestContext
from kreplay.server.studio.schemas import FindQuery, IncidentQuery, Paging, ReplayQuery, ShadowQuery

_RECENT_REPLAYS = 8


class _FixtureQuery(Struct):
    seq: Annotated[int, Meta(ge=0)] | None = None


def _page(context: RequestContext, template: str, **values: Any) -> Response:
    caller = context.service.caller
    return HTMLResponse(rendering.render(template, user=caller, signed_in=caller is not LOCAL, **values))


def _listing(context: RequestContext, page: dict[str, Any]) -> dict[str, Any]:
    query = {name: value for name, value in context.request.query_params.items() if name != "cursor"}
    return {
        "items": page["items"],
        "older": page["next_cursor"] and "?" + urlencode(query | {"cursor": page["next_cursor"]}),
        "newest": "cursor" in context.request.query_params and "?" + urlencode(query),
    }


def _incidents(context: RequestContext) -> Response:
    query = context.query(IncidentQuery, lenient=True)
    listing = _listing(context, context.service.incidents(query))
    return _page(
        context,
        "incidents.html",
        query=query,
        services=context.service.services(),
        kinds=typing.get_args(FailureKind),
        **listing,
    )


def _fixture(context: RequestContext) -> Response:
    service = context.service
    fixture = service.fixture(context.id)
    indexed = service.studio.incidents.of_fixture(fixture["id"])
    return _page(
        context,
        "fixture.html",
        fixture=fixture,
        incident=indexed and indexed.row,
        timeline=timeline.page_of_steps(service.open(fixture["id"]), context.query(_FixtureQuery, lenient=True).seq),
        replays=service.replays(ReplayQuery(limit=_RECENT_REPLAYS, fixture=fixture["id"])),
        builds=service.builds()["items"],
    )


def _replays(context: RequestContext) -> Response:
    query = context.query(ReplayQuery, lenient=True)
    return _page(
        context, "replays.html", query=query, states=list(MOVES), **_listing(context, context.service.replays(query))
    )


def _replay(context: RequestContext) -> Response:
    replay = context.service.replay(context.id)
    result = context.service.result(context.id) if replay["verdict"] else None
    return _page(
        context,
        "replay.html",
        replay=replay,
        result=result and result.get("evidence", result),
        under_way=replay["state"] in ACTIVE_STATES,
        moves=MOVES[replay["state"]],
        marks=typing.get_args(Mark),
        graph=graph.lay_out(context.service.lineage(context.id)),
        builds=context.service.builds()["items"],
    )


def _find(context: RequestContext) -> Response:
    query, found, error = context.query(FindQuery, lenient=True), None, None
    try:
        found = context.service.find(query) if query.service else None
    except (UsageError, NotFound) as refusal:  # shown beside the form, so that it can be corrected
        error = refusal
    return _page(context, "find.html", query=query, found=found, error=error, services=context.service.archives())


def _shadows(context: RequestContext) -> Response:
    return _page(
        context, "shadows.html", **_listing(context, context.service.shadows(context.query(ShadowQuery, lenient=True)))
    )


def _shadow(context: RequestContext) -> Response:
    return _page(context, "shadow.html", report=context.service.shadow(context.id))


def _audit(context: RequestContext) -> Response:
    return _page(context, "audit.html", **_listing(context, context.service.audit(context.query(Paging, lenient=True))))


PAGES: dict[str, Callable[[RequestContext], Response]] = {
    "/": _incidents,
    "/fixtures/{id}": _fixture,
    "/replays": _replays,
    "/replays/{id}": _replay,
    "/find": _find,
    "/shadows": _shadows,
    "/shadows/{id}": _shadow,
    "/audit": _audit,
}
