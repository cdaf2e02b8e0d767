"""Says who is reading the clock or drawing at random.

A site is `file:function#line`, where the line is a checksum of its text, not its number. A changed build can
then tell a read that it added from one that was recorded, even in the same function.
"""

from __future__ import annotations

from types import CodeType, FrameType
from zlib import crc32

from . import limits, wire
from .build import STDLIB_FOLDER, TAP_FOLDER, OwnCode, installed_path, source_of

# These read on behalf of their caller.
_TRANSPARENT = {"random", "secrets", "uuid", "datetime", "_pydatetime", "email", "functools", "platform"}
# Their reads stay live in replay; freezing them would hang event loops. So does the rest of the standard library.
_PLUMBING = frozenset(
    """
    _pytest aiohttp aiokafka anyio async_timeout backports botocore click coverage datadog ddtrace debugpy elasticapm
    eventlet gevent grpc gunicorn h2 httpcore httpx kafka loguru newrelic opentelemetry prometheus_client psycopg
    psycopg_pool pythonjsonlogger redis requests rich sentry_sdk sqlalchemy statsd structlog tornado tqdm trio
    twisted urllib3 uvicorn uvloop watchfiles werkzeug
    """.split()  # noqa: SIM905
)
# Where plumbing calls what the service gave it, as with `Column(default=uuid.uuid4)`.
_CALLS_DEFAULTS = ("/sqlalchemy/sql/schema.py",)


def package_of(filename: str) -> str | None:
    """The top-level package or standard module that a file belongs to. None for any other file."""
    path = installed_path(filename)
    if path is None and filename.startswith(STDLIB_FOLDER):
        path = filename.removeprefix(STDLIB_FOLDER)
    elif path is None and filename.startswith("<frozen "):
        path = filename[8:-1].partition(".")[0]
    return None if path is None else path.partition("/")[0].removesuffix(".py")


def is_plumbing_package(package: str) -> bool:
    return package in _PLUMBING


def _checksum(line: bytes) -> bytes:
    return b"%04x" % (crc32(line.strip()) & 0xFFFF)


class Sites:
    def __init__(self, code: OwnCode) -> None:
        self._code = code
        # id(code) → instruction → site, or None for plumbing. Hashing a code object would cost more than the read.
        self._known: dict[int, dict[int, bytes | None]] = {}
        self._transparent: dict[int, bool] = {}
        self._alive: list[CodeType] = []  # so that an id is not reused
        self._lines: dict[str, list[bytes]] = {}

    def find(self, frame: FrameType | None) -> bytes | None:
        """The site of a call made from this frame, or None when plumbing made it."""
        while frame is not None:
            code = frame.f_code
            transparent = self._transparent.get(id(code))
            if transparent is None:
                transparent = self._meet(code)
            if not transparent:
                sites = self._known.get(id(code), {})
                if frame.f_lasti not in sites:
                    sites[frame.f_lasti] = self._describe(frame)
                return sites[frame.f_lasti]
            frame = frame.f_back
        return None

    def is_transparent(self, code: CodeType) -> bool:
        """Whether its reads may be another's."""
        return self._transparent.get(id(code), True)

    def _meet(self, code: CodeType) -> bool:
        generated = code.co_filename.startswith("<") and code.co_name != "<module>"  # such as a dataclass's __init__
        package = package_of(code.co_filename)
        transparent = package in _TRANSPARENT or (generated and package is None)
        if len(self._alive) < limits.CALL_SITES:
            self._alive.append(code)
            self._transparent[id(code)] = transparent
            if not transparent:
                self._known[id(code)] = {}
        return transparent

    def _describe(self, frame: FrameType) -> bytes | None:
        filename = frame.f_code.co_filename
        if self._code.name_of(filename) is None:
            package = package_of(filename)
            standard = package is not None and installed_path(filename) is None
            plumbing = package in _PLUMBING and not filename.endswith(_CALLS_DEFAULTS)
            if standard or plumbing or filename.startswith(TAP_FOLDER):
                return None
        lines, number = self.checksums(filename), frame.f_lineno or 0
        line = lines[number - 1] if 0 < number <= len(lines) else b""
        return f"{self._code.label(filename)}:{frame.f_code.co_name}#".encode(errors="replace") + line

    def checksums(self, filename: str) -> list[bytes]:
        if filename not in self._lines:
            self._lines[filename] = [_checksum(line) for line in source_of(filename).splitlines()]
        return self._lines[filename]


class Openings:
    """One source's READ records up to their value, ready for the ring. Plumbing's are empty."""

    def __init__(self, sites: Sites, source: str) -> None:
        self._sites, self._source = sites, source.encode()
        self._by_site: dict[bytes | None, bytes] = {None: b""}
        # Instruction → the code that last read there, and its opening. The hot path calls `find` only on a miss.
        self.latest: dict[int, tuple[CodeType, bytes]] = {}

    def find(self, frame: FrameType) -> bytes:
        site = self._sites.find(frame)
        if (opening := self._by_site.get(site)) is None:
            opening = wire.opening(wire.READ, self._source, site)
            if len(self._by_site) < limits.CALL_SITES:
                self._by_site[site] = opening
        if not self._sites.is_transparent(frame.f_code):
            self.latest[frame.f_lasti] = frame.f_code, opening
        return opening
