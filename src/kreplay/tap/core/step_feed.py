"""Hands a plan's later steps to a host that is already playing its first ones.

The feed is a temporary file with no name. The controller appends batches of steps, each with its size in front, and an
empty batch ends the plan. Unlike a socket it never blocks the controller, and a build that dies leaves none half read.
"""

from __future__ import annotations

import marshal
import os
from typing import IO

from . import wire

_SIZE_BYTES = 8


def append(feed: IO[bytes], steps: list[bytes]) -> None:
    data = wire.encode(steps)
    feed.writelines([len(data).to_bytes(_SIZE_BYTES, "big"), data])
    feed.flush()


class FeedReader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._at = descriptor, 0

    def next_batch(self) -> list[bytes] | None:
        """None if the controller has not written all of it yet."""
        written, start = os.fstat(self._descriptor).st_size, self._at + _SIZE_BYTES
        size = int.from_bytes(os.pread(self._descriptor, _SIZE_BYTES, self._at), "big")
        if written < start + size:
            return None
        self._at = start + size
        steps: list[bytes] = marshal.loads(os.pread(self._descriptor, size, start))
        return steps
