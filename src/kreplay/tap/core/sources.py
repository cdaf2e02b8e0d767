"""Which files of a folder count as a build's sources."""

from __future__ import annotations

import os
from collections.abc import Iterator

_SOURCES = (".py", ".avsc", ".proto", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".sql", ".txt", ".so")
_NOT_SOURCES = ("__pycache__", "node_modules", "fixtures")
# Left out for an image that keeps its code in /.
_SYSTEM = frozenset(f"/{name}" for name in ("dev", "etc", "kreplay", "proc", "run", "sys", "tmp", "usr", "var"))


def sources_in(root: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files or (folder != root and folder in _SYSTEM):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SOURCES)
        paths = (os.path.join(folder, name) for name in sorted(files) if name.endswith(_SOURCES))
        yield from filter(os.path.isfile, paths)
