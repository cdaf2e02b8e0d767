"""The pages. They only read; their forms call the API."""

import typing
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct
from starlette.responses import HTMLResponse, Response

from kreplay.model.drift import Mark
from kreplay.model.lifecycle import MOVES, UNDER_WAY
from kreplay.model.records import FailureKind
from kreplay.server.studio import graph, rendering, timeline
from kreplay.server.studio.access import LOCAL
from kreplay.server.studio.api import Call
from kreplay.server.studio.shapes import IncidentQuery, Paging, ReplayQuery

_RECENT_REPLAYS = 8


class _FixtureQuery(Struct):
    seq: Annotated[int, Meta(ge=0)] | None = None


def _page(call: Call, template: str, **values: Any) -> Response:
    caller = call.desk.caller
    return HTMLResponse(rendering.render(template, user=caller, signed_in=caller is not LOCAL, **values))


def _listing(call: Call, page: dict[str, Any]) -> dict[str, Any]:
    query = {name: value for name, value in call.request.query_params.items() if name != "cursor"}
    return {
        "items": page["items"],
        "older": page["next_cursor"] and "?" + urlencode(query | {"cursor": page["next_cursor"]}),
        "newest": "cursor" in call.request.query_params and "?" + urlencode(query),
    }


def _incidents(call: Call) -> Response:
    query = call.query(IncidentQuery, lenient=True)
    listing = _listing(call, call.desk.incidents(query))
    return _page(
        call,
        "incidents.html",
        query=query,
        services=call.desk.services(),
        kinds=typing.get_args(FailureKind),
        **listing,
    )


def _fixture(call: Call) -> Response:
    desk = call.desk
    fixture = desk.fixture(call.id)
    listed = desk.studio.incidents.of_fixture(fixture["id"])
    return _page(
        call,
        "fixture.html",
        fixture=fixture,
        incident=listed and listed.row,
        timeline=timeline.stretch(desk.open(fixture["id"]), call.query(_FixtureQuery, lenient=True).seq),
        replays=desk.replays(ReplayQuery(limit=_RECENT_REPLAYS, fixture=fixture["id"])),
        builds=desk.builds()["items"],
    )


def _replays(call: Call) -> Response:
    query = call.query(ReplayQuery, lenient=True)
    return _page(call, "replays.html", query=query, states=list(MOVES), **_listing(call, call.desk.replays(query)))


def _replay(call: Call) -> Response:
    replay = call.desk.replay(call.id)
    result = call.desk.result(call.id) if replay["verdict"] else None
    return _page(
        call,
        "replay.html",
        replay=replay,
        result=result and result.get("evidence", result),
        under_way=replay["state"] in UNDER_WAY,
        moves=MOVES[replay["state"]],
        marks=typing.get_args(Mark),
        graph=graph.lay_out(call.desk.lineage(call.id)),
        builds=call.desk.builds()["items"],
    )


def _audit(call: Call) -> Response:
    return _page(call, "audit.html", **_listing(call, call.desk.audit(call.query(Paging, lenient=True))))


PAGES: dict[str, Callable[[Call], Response]] = {
    "/": _incidents,
    "/fixtures/{id}": _fixture,
    "/replays": _replays,
    "/replays/{id}": _replay,
    "/audit": _audit,
}
