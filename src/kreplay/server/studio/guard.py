"""The checks on every request: its Host header (DNS rebinding), its origin (cross-site requests) and its size."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from starlette.requests import Request

from kreplay.model import limits
from kreplay.model.errors import KreplayError
from kreplay.server.studio.access import LOCAL, Caller, Forbidden, Tokens

COOKIE = "kreplay_token"
BODY_BYTES = limits.TRIGGER_BYTES
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class TooLarge(KreplayError):
    code = "too_large"


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or ((address := address_of(host)) is not None and address.is_loopback)


def _host_and_authority(url: str) -> tuple[str, str]:
    """A URL's host name, and its host with the port."""
    try:
        parts = urlsplit(url if "//" in url else f"//{url}")
        return (parts.hostname or "").removesuffix("."), parts.netloc.lower()
    except ValueError:
        return "", ""


class Guard:
    def __init__(self, tokens: Tokens | None = None, hosts: Iterable[str] = ()) -> None:
        self.tokens = tokens
        self.hosts = {_host_and_authority(host.strip())[0] for host in hosts} - {""}

    def admit(self, request: Request) -> None:
        """Raises Forbidden for an unknown host name or a cross-site request. A link to a page may be followed."""
        name, authority = _host_and_authority(request.headers.get("host", ""))
        # An attacker's page can point its own DNS name at this machine, but it cannot do that with an IP address.
        if not (is_loopback(name) or name in self.hosts or (self.tokens and address_of(name))):
            raise Forbidden("Studio does not answer to that host name", "Name it with --host, if it is yours.")
        origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
        # Prefer the browser's Sec-Fetch-Site to comparing Origin with Host, which a proxy may have rewritten.
        cross_site = (
            site not in ("same-origin", "none")
            if site
            else origin is not None and _host_and_authority(origin)[1] != authority
        )
        reads = request.method in ("GET", "HEAD")
        follows_a_link = reads and not origin and request.headers.get("sec-fetch-dest") == "document"
        cookie_without_origin = not reads and COOKIE in request.cookies and not (origin or site)
        if (cross_site and not (follows_a_link and not request.url.path.startswith("/api/"))) or cookie_without_origin:
            raise Forbidden("the request comes from another site", "Use Studio's own pages, or a token in a script.")

    def caller(self, request: Request) -> Caller:
        if self.tokens is None:
            return LOCAL
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self.tokens.caller(token if scheme.lower() == "bearer" else unquote(request.cookies.get(COOKIE, "")))


async def read_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES:
            raise TooLarge(f"the body is larger than {BODY_BYTES // limits.KIB} KiB", "Send ids, not content.")
    return body
