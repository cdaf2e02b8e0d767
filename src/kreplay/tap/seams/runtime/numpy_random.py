"""numpy's shared random generator, the one behind `numpy.random.rand`: its first seed, and its state in snapshots."""

from __future__ import annotations

import json
from types import ModuleType
from typing import TYPE_CHECKING

from ...core import records

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

_SEAM = "numpy_seed"  # of a CALL in the prologue; stored in fixtures


def _keep_in_snapshots(tap: Tap, mtrand: ModuleType) -> None:
    # A snapshot restores a generator in place, so the hook has nothing more to do in replay.
    tap.state_hooks["numpy.random"] = lambda: mtrand._rand, lambda _: None


def record(recorder: Recording, mtrand: ModuleType) -> None:
    """numpy draws the seed while it is imported, and no line of Python does it, so it is not recorded as a draw."""
    _keep_in_snapshots(recorder, mtrand)
    if (sequence := mtrand._rand._bit_generator._seed_seq) is not None:  # None once the service has seeded it
        recorder.sink.write_prologue(records.call(_SEAM, "seed", [], {"seed": hex(sequence.entropy)}, lasting=True))


def replay(player: Replaying, mtrand: ModuleType) -> None:
    _keep_in_snapshots(player, mtrand)
    generator = mtrand._rand._bit_generator
    for call in player.calls.lasting:
        if call.seam == _SEAM and generator._seed_seq is not None:
            generator.state = type(generator)(int(json.loads(call.answer)["seed"], 16)).state
