"""Decodes the fields that repeat from one record to the next, such as a topic or a site, only once.

The records of a window then also share one string for each. Both quick decoders use this.
"""

from collections.abc import Callable
from functools import lru_cache
from struct import error as StructError
from typing import TypeVar

from msgspec import MsgspecError

# What a quick decoder raises to leave a record to the general one.
DECLINED = LookupError, ValueError, StructError, MsgspecError, RecursionError

_Fields = TypeVar("_Fields")


def remembered(read: Callable[[bytes, int], _Fields]) -> Callable[[bytes], _Fields | None]:
    """`read` takes data and a position. The result takes only the bytes that the fields seem to have, judging by the
    first byte of each size. It gives None if those are too few, or malformed."""

    @lru_cache(4096)
    def read_from_start(data: bytes) -> _Fields | None:
        try:
            return read(data, 0)
        except DECLINED:
            return None

    return read_from_start
