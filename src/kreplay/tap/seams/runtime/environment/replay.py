"""Gives the build the environment variables that the recorded service read."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from .common import SEAM, affects_loading

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


def replay(player: Replaying) -> None:
    # Only Python's copy of the environment changes. Native code and child processes never see a fixture's values.
    variables: dict[bytes, bytes] = vars(os.environ)["_data"]
    for call in player.calls.lasting:
        if call.seam != SEAM:
            continue
        name, value = json.loads(call.request), json.loads(call.answer)
        if not isinstance(name, str) or affects_loading(name) or name in player.given_environment:
            continue
        if isinstance(value, str):
            variables[os.fsencode(name)] = os.fsencode(value)
        else:
            variables.pop(os.fsencode(name), None)
