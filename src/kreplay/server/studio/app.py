"""The Starlette application: checks and routes each request, and turns errors into JSON or an error page."""

import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import parse_qs, quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError, NotFound
from kreplay.server.jobs import audit
from kreplay.server.studio import api, openapi, pages, rendering
from kreplay.server.studio.access import Caller, Unauthenticated
from kreplay.server.studio.api import RequestContext
from kreplay.server.studio.guard import COOKIE, HEADERS, Guard, read_body
from kreplay.server.studio.service import Studio, StudioService

_SESSION_SECONDS = 12 * 3600
_ASSETS = {"studio.css": "text/css", "studio.js": "text/javascript", "icon.svg": "image/svg+xml"}
_ANONYMOUS = Caller("", "viewer", ())
Handler = Callable[[RequestContext], Response]


class _WrongMethod(KreplayError):
    code = "method_not_allowed"


def _error_response(request: Request, error: KreplayError, caller: Caller | None) -> Response:
    status = openapi.STATUSES.get(error.code, 500)
    headers = HEADERS | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    if request.url.path.startswith("/api/"):
        response = api.as_response({"error": error.as_json()}, status)
    elif status == 401:
        failed = request.method == "POST"
        back = (
            request.query_params.get("next", "/") if failed else f"{request.url.path}?{request.url.query}".rstrip("?")
        )
        response = HTMLResponse(rendering.render("sign_in.html", failed=failed, back=back), status)
    else:
        response = HTMLResponse(pages.render(caller, "error.html", error=error, status=status), status)
    response.headers.update(headers)
    return response


def _asset(context: RequestContext) -> Response:
    if context.id not in _ASSETS:
        raise NotFound("there is no such file")
    return Response(rendering.asset(context.id), media_type=_ASSETS[context.id])


def create_app(studio: Studio, guard: Guard) -> Starlette:
    def endpoint(handle: Handler, public: bool = False) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            caller = None
            try:
                guard.admit(request)
                caller = None if public else guard.caller(request)
                service = StudioService(studio, caller or _ANONYMOUS)
                response = await run_in_threadpool(handle, RequestContext(service, request, await read_body(request)))
            except KreplayError as error:
                if error.code in ("unauthenticated", "forbidden"):
                    log.info("refused a request", cause=error.message, client=request.client and request.client.host)
                return _error_response(request, error, caller)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:  # log only its type and line: its message could hold a payload
                frame = traceback.extract_tb(error.__traceback__)[-1]
                log.error("a request failed", type=type(error).__name__, at=f"{frame.filename}:{frame.lineno}")
                return _error_response(
                    request, KreplayError(f"Studio failed with {type(error).__name__}", "Its log says where."), caller
                )
            response.headers.update(HEADERS)
            return response

        return respond

    def sign_in(context: RequestContext) -> Response:
        token = parse_qs(context.body.decode(errors="replace")).get("token", [""])[0].strip()
        if guard.tokens is None:
            raise NotFound("this Studio has no tokens", "There is no need to sign in.")
        if not token:
            raise Unauthenticated("this needs a token")
        audit.record(studio.job_store, guard.tokens.caller(token).name, "sign in")
        back = context.request.query_params.get("next", "/")
        is_local_path = back.startswith("/") and back[1:2] not in ("/", "\\") and back.isprintable()
        response = RedirectResponse(back if is_local_path else "/", 303)
        secure = context.request.headers.get("origin", "").startswith("https:")
        # SameSite=Lax keeps the user signed in when following a link from an alert. `Guard` refuses every other
        # cross-site request.
        response.set_cookie(COOKIE, quote(token, ""), _SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)
        return response

    def sign_out(context: RequestContext) -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    async def unrouted(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        is_api = request.url.path.startswith("/api/")
        hint = f"{api.PREFIX}/openapi.json lists what the API has." if is_api else "Check the link."
        caller = None
        with suppress(KreplayError):
            guard.admit(request)
            caller = guard.caller(request)
        wrong = _WrongMethod(f"this address does not accept {request.method}", hint)
        response = _error_response(
            request, wrong if error.status_code == 405 else NotFound("nothing is at this address", hint), caller
        )
        response.headers.update(error.headers or {})
        return response

    described = openapi.document()
    routes = [
        Route("/healthz", lambda _: PlainTextResponse("ok")),
        Route("/static/{id}", endpoint(_asset, public=True)),
        Route("/sign-in", endpoint(sign_in, public=True), methods=["POST"]),
        Route("/sign-out", endpoint(sign_out, public=True), methods=["POST"]),
        *(
            Route(f"{prefix}/openapi.json", endpoint(lambda _: api.as_response(described), public=True))
            for prefix in (api.PREFIX, "")
        ),
        *(Route(path, endpoint(page)) for path, page in pages.PAGES.items()),
    ]
    for operation in api.OPERATIONS:
        method, path = operation.route.split()
        routes.append(Route(api.PREFIX + path, endpoint(operation), methods=[method]))
    app = Starlette(routes=routes, exception_handlers={HTTPException: unrouted})
    app.router.redirect_slashes = False  # such a redirect would be built from an unchecked Host header
    return app
