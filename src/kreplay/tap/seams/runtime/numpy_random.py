"""Puts numpy's shared random generator, the one behind `numpy.random.rand`, into snapshots."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap


def record(tap: Tap, mtrand: ModuleType) -> None:
    # A snapshot restores a generator in place, so the hook has nothing more to do in replay.
    tap.state_hooks["numpy.random"] = lambda: mtrand._rand, lambda _: None


replay = record
