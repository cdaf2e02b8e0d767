"""Reads and suggests values of `--boundary`, for the command line and for the tap."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

OMISSION_KIND = "unrecorded"  # of a connection that no seam and no boundary records
KINDS = ("read", "write", "setup")
_FORM = r"(\w+(?:\.\w+)*):((?:\w+\.)*[\w*]+)(?:=(\w+))?"


class Target(NamedTuple):
    module: str
    name: str  # "Class.method" or "function"; the last part may be a glob
    kind: str  # one of KINDS; empty if each name decides

    def __str__(self) -> str:
        return f"{self.module}:{self.name}={self.kind}".removesuffix("=")


def advice(names: Sequence[str]) -> str:
    """How to record a client. `names` are the boundaries that would cover it, if they are known."""
    if names:
        return "Record it with " + " ".join(f"--boundary '{name}'" for name in names)
    return "Record the function that opens and uses it, with --boundary MODULE:FUNCTION or @kreplay.effect."


def parse(text: str) -> Target:
    """Raises ValueError, with advice for the user."""
    match = re.fullmatch(_FORM, text.strip())
    if match is None:
        raise ValueError("write it as package.module:Class.method, package.module:Class.* or package.module:function")
    target = Target(match[1], match[2], (match[3] or "").lower())
    if target.kind not in ("", *KINDS):
        raise ValueError("after = write read, write or setup")
    if target.module == "__main__":
        raise ValueError("the main script is never imported; name a module, or use @kreplay.effect there")
    return target
