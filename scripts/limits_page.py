"""Makes docs/limits.md from the two modules of limits, and the comment above each constant."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kreplay.model import limits
from kreplay.tap.core import limits as tap_limits

INTRODUCTION = """\
# Limits

<!-- Do not edit: `make generate` writes this page from the two files named below. -->

Every size, count and time that kreplay bounds, from `tap/core/limits.py` and `model/limits.py`. An option in brackets
changes the limit. For what ordinary use takes, see [Sizing](benchmarks.md#sizing).

Passing a recording limit never affects the service, only the recording. An *omission* is something left out, which
every report on the fixture names. A *gap* is a stretch of lost records, which makes a fixture impossible to replay.
"""
SECTION = "# --- "


def described(source: str) -> Iterator[tuple[str, str, str, str]]:
    """Yields each constant's section, its name, what it bounds, and what happens past it."""
    section, comment = "", ""
    for line in source.splitlines():
        if line.startswith(SECTION):
            section = line.removeprefix(SECTION)
        elif line.startswith("# "):
            comment += line.removeprefix("#")
        elif constant := re.match(r"([A-Z][A-Z0-9_]*)(: \w+)? = ", line):
            parts = re.fullmatch(r" (.+)\. Past it: (.+)\.", comment)
            if not parts:
                raise SystemExit(f"{constant[1]} needs a comment above it: # What it bounds. Past it: what happens.")
            yield section, constant[1], parts[1], parts[2]
            comment = ""


def amount(name: str, value: float) -> str:
    words = name.split("_")
    if "SECONDS" in words:
        return f"{value:,} s"
    if "BYTES" in words:
        units = ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("bytes", 1)
        return next(f"{value // size:,} {unit}" for unit, size in units if value % size == 0)
    return f"{value:,}"


def page() -> str:
    rows = defaultdict(list)
    for module in (tap_limits, limits):
        for section, name, bounds, past in described(Path(str(module.__file__)).read_text()):
            rows[section].append(f"| `{name}` | {amount(name, getattr(module, name))} | {bounds} | {past} |\n")
    head = "| limit | value | what it bounds | past it |\n|---|---|---|---|\n"
    return INTRODUCTION + "".join(f"\n## {section}\n\n{head}{''.join(lines)}" for section, lines in rows.items())
