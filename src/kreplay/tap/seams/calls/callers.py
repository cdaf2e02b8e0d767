"""Says on whose behalf a call is made: the service's, a telemetry library's or a Schema Registry client's."""

from __future__ import annotations

import sys
from typing import Any

from ...core import limits
from ...core.build import OwnCode
from ...core.sites import package_of

SERVICE, TELEMETRY, REGISTRY = "service", "telemetry", "registry"

_TELEMETRY = {"coverage", "datadog", "ddtrace", "elasticapm", "logging", "newrelic", "opentelemetry"}
_TELEMETRY |= {"prometheus_client", "sentry_sdk", "statsd"}
# Where those packages wrap the service's own calls.
_WRAPPERS = ("/instrumentation/", "/contrib/", "/integrations/", "/hooks/")
_by_file: dict[str, str] = {}


def caller(code: OwnCode, depth: int = 1) -> str:
    """Decided by the nearest frame, from `depth` up, that is the build's or such a library's."""
    frame: Any = sys._getframe(depth)
    while frame is not None:
        filename = frame.f_code.co_filename
        found = _by_file.get(filename)
        if found is None:
            found = _owner(code, filename)
            if len(_by_file) < limits.CALL_SITES:
                _by_file[filename] = found
        if found:
            return found
        frame = frame.f_back
    return SERVICE


def _owner(code: OwnCode, filename: str) -> str:
    if code.name_of(filename):
        return SERVICE
    package = package_of(filename)
    if package in _TELEMETRY and not any(part in filename for part in _WRAPPERS):
        return TELEMETRY
    return REGISTRY if package is not None and "/schema_registry/" in filename else ""
