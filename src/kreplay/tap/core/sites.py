"""Says which line of the service is reading the clock or drawing at random.

Such a line is called a site, and is written `file:function#checksum`. The checksum is of the line's text, so it stays
the same when other lines move. Replay matches reads by site, and a read that a fix adds does not take another's value.

Reads by infrastructure code have no site and are not recorded. That code is called plumbing here: the standard
library, and packages for networking, logging and monitoring.
"""

from __future__ import annotations

import sys
from types import CodeType, FrameType
from zlib import crc32

from . import limits
from .build import STDLIB_FOLDER, TAP_FOLDER, OwnCode, installed_path, source_of

# These modules read on behalf of their caller, so the site is the first frame outside them.
_TRANSPARENT = {"random", "secrets", "uuid", "datetime", "_pydatetime", "email", "functools", "platform"}
# In replay their reads get the real clock. With a recorded one, their timeouts and event loops would hang.
_PLUMBING = frozenset(
    """
    _pytest aiohttp aiokafka anyio async_timeout asyncpg backports botocore click coverage datadog ddtrace debugpy
    elasticapm eventlet gevent grpc gunicorn h2 httpcore httpx kafka loguru mode newrelic opentelemetry
    prometheus_client psycopg psycopg_pool pymongo pymysql pythonjsonlogger redis requests rich s3transfer sentry_sdk
    sqlalchemy statsd structlog tornado tqdm trio twisted urllib3 uvicorn uvloop watchfiles werkzeug
    """.split()  # noqa: SIM905
)
# Files of plumbing that call a function of the service's choice, as with `Column(default=uuid.uuid4)`.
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


def innermost_own_frame(code: OwnCode) -> FrameType | None:
    """The innermost frame of the calling thread that is in the build's own files."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and code.name_of(frame.f_code.co_filename) is None:
        frame = frame.f_back
    return frame


def _checksum(line: bytes) -> bytes:
    return b"%04x" % (crc32(line.strip()) & 0xFFFF)


class Sites:
    def __init__(self, code: OwnCode) -> None:
        self._code = code
        # id(code) → instruction → site, or None for plumbing. Hashing a code object would cost more than the read.
        # Code that reads for its caller has None in place of its instructions.
        self._known: dict[int, dict[int, bytes | None] | None] = {}
        self._code_objects: list[CodeType] = []  # kept alive, so that their ids are not reused
        self._lines: dict[str, list[bytes]] = {}

    def find(self, frame: FrameType | None) -> bytes | None:
        """The site of a call made from this frame, or None when plumbing made it."""
        while frame is not None:
            try:
                sites = self._known[id(frame.f_code)]
            except KeyError:
                sites = self._classify(frame.f_code)
            if sites is not None:
                if (instruction := frame.f_lasti) not in sites:
                    sites[instruction] = self._describe(frame)
                return sites[instruction]
            frame = frame.f_back
        return None

    def is_transparent(self, code: CodeType) -> bool:
        """Whether this code may be reading for its caller. True also for code that `find` has not kept."""
        return self._known.get(id(code)) is None

    def _classify(self, code: CodeType) -> dict[int, bytes | None] | None:
        """The code's new entry in `_known`, where it is kept up to a limit."""
        generated = code.co_filename.startswith("<") and code.co_name != "<module>"  # such as a dataclass's __init__
        package = package_of(code.co_filename)
        transparent = package in _TRANSPARENT or (generated and package is None)
        sites: dict[int, bytes | None] | None = None if transparent else {}
        if len(self._code_objects) < limits.CALL_SITES:
            self._code_objects.append(code)
            self._known[id(code)] = sites
        return sites

    def _describe(self, frame: FrameType) -> bytes | None:
        filename = frame.f_code.co_filename
        if self._code.name_of(filename) is None:
            package = package_of(filename)
            standard = package is not None and installed_path(filename) is None
            plumbing = package in _PLUMBING and not filename.endswith(_CALLS_DEFAULTS)
            if standard or plumbing or filename.startswith(TAP_FOLDER):
                return None
        return self._site(frame.f_code, frame.f_lineno or 0)

    def of_function(self, code: CodeType) -> bytes | None:
        """The site of a function's first line. None unless the function is the build's own."""
        return self._site(code, code.co_firstlineno) if self._code.name_of(code.co_filename) else None

    def _site(self, code: CodeType, number: int) -> bytes:
        lines = self.checksums(code.co_filename)
        line = lines[number - 1] if 0 < number <= len(lines) else b""
        return f"{self._code.label(code.co_filename)}:{code.co_name}#".encode(errors="replace") + line

    def checksums(self, filename: str) -> list[bytes]:
        """One for each line of the file."""
        if filename not in self._lines:
            self._lines[filename] = [_checksum(line) for line in source_of(filename).splitlines()]
        return self._lines[filename]
