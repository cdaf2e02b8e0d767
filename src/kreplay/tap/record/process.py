"""The PROCESS record: how the service was started, so that a replay can start it in the same way."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence

from ..core import build, records, settings, wire
from ..core.masking import Masker
from ..core.real import monotonic
from ..core.real import time as now


def own_packages(given: settings.Settings) -> list[str]:
    """The installed packages that count as the build: those that the user names, and the one run with `-m`."""
    kind, index = build.entry_point(given.arguments)
    return given.packages + (given.arguments[index : index + 1] if kind == "-m" else [])


def describe_process(
    given: settings.Settings,
    root: str,
    packages: Sequence[str],
    lineage: Sequence[tuple[str, int]],
    hang_after: float,
    masker: Masker,
) -> wire.Record:
    zone = settings.unrecorded("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    return records.process(
        {
            "service": given.service,
            "hostname": os.uname().nodename,
            "arguments": masker.arguments(given.arguments),
            "root": root,
            "python": sys.version.split()[0],
            "time_zone": zone,
            "utc_offset": time.localtime().tm_gmtoff,
            "hash_seed": settings.unrecorded("PYTHONHASHSEED"),
            "git_commit": build.git_commit(root),
            "started": now(),
            "uptime": monotonic(),
            "window": given.window,
            "hang_after": float(hang_after),
            "dead_letter": given.dead_letter,
            "packages": packages,
            "unmasked": given.unmasked,
            "lineage": lineage,
        }
    )
