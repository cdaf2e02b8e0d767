"""Tells from its traceback whether an exception that the tap has caught is the service's own."""

from __future__ import annotations

import os
from types import FrameType

from . import settings

_TAP_FOLDER = settings.TAP_FOLDER + os.sep


def frames_of(error: Exception) -> list[tuple[FrameType, int]]:
    frames, traceback = [], error.__traceback__
    while traceback is not None:
        frames.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return frames


def came_from_a_signal_handler(error: Exception) -> bool:
    """A service's handler can raise inside any line of the tap. It is known by its argument: the interrupted frame."""
    frames = [frame for frame, _ in frames_of(error)]
    for interrupted, frame in zip(frames, frames[1:], strict=False):  # noqa: RUF007 (itertools costs an import)
        if frame.f_code.co_filename.startswith(_TAP_FOLDER):
            continue
        for value in frame.f_locals.values():
            if value is interrupted or (type(value) is tuple and value and value[-1] is interrupted):
                return True
    return False


def raise_if_from_a_signal_handler(error: Exception) -> None:
    """For an `except` clause that copes with an error. The service's handler may raise one of the same type."""
    if came_from_a_signal_handler(error):
        raise error
