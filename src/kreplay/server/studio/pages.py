"""Studio's HTML pages. They only read; their forms change things by calling the REST API from `studio.js`."""

import re
import typing
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct, structs
from starlette.responses import HTMLResponse, Response

from kreplay.model.drift import Mark
from kreplay.model.errors import NotFound, UsageError
from kreplay.model.lifecycle import ACTIVE_STATES, MOVES
from kreplay.model.payload_text import WHOLE
from kreplay.model.records import FailureKind
from kreplay.model.scorecards import PRIMARY
from kreplay.server.jobs.history import history
from kreplay.server.studio import graph, rendering, timeline
from kreplay.server.studio.access import LOCAL, Caller
from kreplay.server.studio.advice import Advice, recorded_revision
from kreplay.server.studio.api import RequestContext
from kreplay.server.studio.schemas import FindQuery, IncidentQuery, Paging, PayloadQuery, ReplayQuery, ShadowQuery
from kreplay.server.studio.service import StudioService

_RECENT_REPLAYS = 8
_ID_DIGITS = 8
_DEFAULT_PERIOD = "24h"
_FIND_LABELS = {"--offset": "Offset", "--output": "A field of an output", "--since": "Since", "--until": "Until"}


class _FixtureQuery(Struct):
    seq: Annotated[int, Meta(ge=0)] | None = None


def render(caller: Caller | None, template: str, **values: Any) -> str:
    return rendering.render(template, user=caller, signed_in=caller is not None and caller is not LOCAL, **values)


def _page(context: RequestContext, template: str, **values: Any) -> Response:
    return HTMLResponse(render(context.service.caller, template, **values))


def _replay_form(service: StudioService, fixture: str, parent: dict[str, Any] | None = None) -> dict[str, Any] | None:
    """What the dialog for a new replay starts with: the parent's settings, and the recorded build as the old one."""
    if not service.caller.operates:
        return None
    builds, failed = [build["name"] for build in service.builds()["items"]], service.failed_fixture(fixture)
    recorded = service.studio.jobs.registry.likely_recorded(failed) if failed else None
    form: dict[str, Any] = {"fixture": fixture, "builds": builds, "recorded": recorded, "baseline_build": recorded}
    form["build"] = next((name for name in builds if name != recorded), recorded)
    if failed and builds and not recorded:
        form["missing_build"] = recorded_revision(failed) or "git:RECORDED_COMMIT"
    if parent is not None:
        frozen = parent["configuration"]
        form["parent"], form["rules"] = parent["replay_id"], frozen["rules"]
        form |= {name: parent[name] for name in ("build", "baseline_build") if parent[name] in builds}
        form["metrics"] = ["{name}={aggregate}({topic}:{field}) {better}".format(**it) for it in frozen["metrics"]]
        form["compare_to"] = "" if frozen["compare_to"] == PRIMARY else frozen["compare_to"]
    return form


def _listing(context: RequestContext, page: dict[str, Any]) -> dict[str, Any]:
    query = {name: value for name, value in context.request.query_params.items() if name != "cursor"}
    return {
        "items": page["items"],
        "older": page["next_cursor"] and "?" + urlencode(query | {"cursor": page["next_cursor"]}),
        "newest": "cursor" in context.request.query_params and "?" + urlencode(query),
    }


def _incidents(context: RequestContext) -> Response:
    query = context.query(IncidentQuery, lenient=True)
    page = context.service.incidents(query)
    return _page(
        context,
        "incidents.html",
        query=query,
        services=context.service.services(),
        kinds=typing.get_args(FailureKind),
        unsearched=page["unsearched"],
        **_listing(context, page),
    )


def _fixture(context: RequestContext) -> Response:
    service = context.service
    fixture = service.fixture(context.id)
    indexed = service.studio.incidents.of_fixture(fixture["id"])
    seq = context.query(_FixtureQuery, lenient=True).seq
    return _page(
        context,
        "fixture.html",
        asked_seq=seq,
        fixture=fixture,
        incident=indexed and indexed.row,
        timeline=timeline.page_of_steps(service.open(fixture["id"]), seq),
        replays=service.replays(ReplayQuery(limit=_RECENT_REPLAYS, fixture=fixture["id"])),
        form=_replay_form(service, fixture["id"]),
        store=service.studio.store.url,
        revision=recorded_revision(service.open(fixture["id"]).fixture),
        is_segment=service.open(fixture["id"]).fixture.is_segment,
    )


def _payload(context: RequestContext) -> Response:
    service, query = context.service, context.query(PayloadQuery, lenient=True)
    entry = timeline.message_entry(service.open(context.id), service.message(context.id, query), WHOLE)
    return _page(context, "payload.html", fixture=service.fixture(context.id), entry=entry, query=query)


def _replays(context: RequestContext) -> Response:
    query = context.query(ReplayQuery, lenient=True)
    return _page(
        context, "replays.html", query=query, states=list(MOVES), **_listing(context, context.service.replays(query))
    )


def _replay(context: RequestContext) -> Response:
    replay = context.service.replay(context.id)
    result = context.service.result(context.id) if replay["verdict"] else None
    target = replay["fixture"][:_ID_DIGITS], "--store", context.service.studio.store.url
    failed = context.service.failed_fixture(replay["fixture"])
    return _page(
        context,
        "replay.html",
        replay=replay,
        history=history(replay),
        result=result and result.get("evidence", result),
        advice=result
        and Advice(result, target, replay["configuration"]["rules"], recorded_revision(failed) if failed else ""),
        refusal=context.service.refusal_to_submit(context.id) if "submit" in MOVES[replay["state"]] else None,
        under_way=replay["state"] in ACTIVE_STATES,
        moves=MOVES[replay["state"]],
        marks=typing.get_args(Mark),
        graph=graph.lay_out(context.service.lineage(context.id)),
        form=_replay_form(context.service, replay["fixture"], replay),
    )


def _find(context: RequestContext) -> Response:
    query, found, error = context.query(FindQuery, lenient=True), None, None
    services = context.service.archives()
    query.service = query.service or next(iter(services), "")
    if not (query.key or query.offset or query.output or query.since or query.until):
        query.since = _DEFAULT_PERIOD
    try:
        found = context.service.find(query) if query.service else None
    except (UsageError, NotFound) as refusal:  # shown beside the form, so that it can be corrected
        words = f"{refusal.message}. {refusal.hint}"
        error = re.sub("|".join(_FIND_LABELS), lambda flag: f"“{_FIND_LABELS[flag[0]]}”", words)
    older = None
    # The next page ends at this one's oldest time, which leads nowhere if one poll gave all of its messages.
    if found and found["has_more"] and (until := found["items"][0]["time"]) != found["items"][-1]["time"]:
        older = "?" + urlencode(
            {name: value for name, value in structs.asdict(query).items() if value} | {"until": until}
        )
    store = context.service.studio.store.url
    return _page(
        context, "find.html", older=older, query=query, found=found, error=error, services=services, store=store
    )


def _shadows(context: RequestContext) -> Response:
    query = context.query(ShadowQuery, lenient=True)
    return _page(context, "shadows.html", query=query, **_listing(context, context.service.shadows(query)))


def _shadow(context: RequestContext) -> Response:
    return _page(context, "shadow.html", report=context.service.shadow(context.id))


def _audit(context: RequestContext) -> Response:
    return _page(context, "audit.html", **_listing(context, context.service.audit(context.query(Paging, lenient=True))))


PAGES: dict[str, Callable[[RequestContext], Response]] = {
    "/": _incidents,
    "/fixtures/{id}": _fixture,
    "/fixtures/{id}/payload": _payload,
    "/replays": _replays,
    "/replays/{id}": _replay,
    "/find": _find,
    "/shadows": _shadows,
    "/shadows/{id}": _shadow,
    "/audit": _audit,
}
