"""Says on whose behalf a call is made: the service's, a telemetry library's or a Schema Registry client's."""

from __future__ import annotations

import sys
from types import FrameType

from . import limits
from .build import OwnCode
from .sites import package_of

SERVICE, TELEMETRY, REGISTRY = "service", "telemetry", "registry"

_TELEMETRY_PACKAGES = {"coverage", "datadog", "ddtrace", "elasticapm", "logging", "newrelic", "opentelemetry"}
_TELEMETRY_PACKAGES |= {"prometheus_client", "sentry_sdk", "statsd"}
# The folders in which those packages wrap the service's own calls. A frame there says nothing about the caller.
_WRAPPER_FOLDERS = ("/instrumentation/", "/contrib/", "/integrations/", "/hooks/")
_caller_by_file: dict[str, str] = {}


def caller(code: OwnCode, depth: int = 1) -> str:
    """Walks up the stack from `depth`, to the first frame that belongs to the build or to such a library."""
    frame: FrameType | None = sys._getframe(depth)
    while frame is not None:
        filename = frame.f_code.co_filename
        found = _caller_by_file.get(filename)
        if found is None:
            found = _owner_of(code, filename)
            if len(_caller_by_file) < limits.CALL_SITES:
                _caller_by_file[filename] = found
        if found:
            return found
        frame = frame.f_back
    return SERVICE


def _owner_of(code: OwnCode, filename: str) -> str:
    """An empty text for a file of any other library."""
    if code.name_of(filename):
        return SERVICE
    package = package_of(filename)
    if package in _TELEMETRY_PACKAGES and not any(folder in filename for folder in _WRAPPER_FOLDERS):
        return TELEMETRY
    return REGISTRY if package is not None and "/schema_registry/" in filename else ""
