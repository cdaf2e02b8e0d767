"""Describes a failure (its type, message, frames and traceback) for the recorder and the player alike."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType, TracebackType

from . import limits
from .build import TAP_FOLDER, OwnCode
from .masking import Masker
from .records import Failure

# When one step fails in several ways, the first of these is the incident.
KINDS = ("killed", "crash", "hang", "invariant", "dead_letter", "logged_error", "lost", "manual")
SURVIVABLE = ("invariant", "dead_letter", "logged_error")

Place = tuple[FrameType, int]
Signature = tuple[str | None, ...]


def _raised_at(traceback: TracebackType | None) -> Iterator[Place]:
    while traceback is not None:
        yield traceback.tb_frame, traceback.tb_lineno
        traceback = traceback.tb_next


def _stack(frame: FrameType | None) -> list[Place]:
    places = []
    while frame is not None:
        places.append((frame, frame.f_lineno))
        frame = frame.f_back
    return places[::-1]


def _first_cause(error: BaseException) -> BaseException:
    """The first exception inside an exception group, which says more than the group does."""
    while type(error).__name__.endswith("ExceptionGroup") and getattr(error, "exceptions", None):
        error = error.exceptions[0]  # type: ignore[attr-defined]
    return error


class Failures:
    def __init__(self, code: OwnCode, masker: Masker) -> None:
        self._code, self._masker = code, masker

    def describe(
        self, kind: str, error: BaseException | None, subject: str = "", message: str = "", brief: bool = False
    ) -> Failure:
        """A failure at this exception or, without one, at the caller. `brief` leaves out the traceback."""
        if error is None:
            places = _stack(sys._getframe())
            return self._record(kind, None, message, subject, places, "" if brief else self._format(places))
        cause = _first_cause(error)
        try:
            message = str(cause)
        except Exception:
            message = "<unprintable>"
        places = list(_raised_at(cause.__traceback__)) or _stack(sys._getframe())
        text = "" if brief else self._traceback(error)
        return self._record(kind, type(cause).__name__, message, subject, places, text)

    def describe_hang(self, message: str, thread: int, ignored_thread: int = 0) -> Failure:
        stacks = {ident: _stack(frame) for ident, frame in sys._current_frames().items() if ident != ignored_thread}
        order = sorted(stacks, key=lambda ident: ident != thread)
        text = "\n".join(f"Thread {ident:#x}:\n{self._format(stacks[ident])}" for ident in order)
        own = (stacks[ident] for ident in order if any(self._is_own(frame) for frame, _ in stacks[ident]))
        return self._record("hang", None, message, "", next(own, []), text)

    def _is_own(self, frame: FrameType) -> bool:
        return self._code.name_of(frame.f_code.co_filename) is not None

    def _record(
        self, kind: str, type_name: str | None, message: str, subject: str, places: list[Place], text: str
    ) -> Failure:
        frames = [
            (self._code.label(frame.f_code.co_filename), line or 0, frame.f_code.co_name, self._is_own(frame))
            for frame, line in places[-limits.NESTING :]
            if not frame.f_code.co_filename.startswith(TAP_FOLDER)
        ]
        message = self._masker.known(self._masker.text(message[:2_000]))
        return Failure(kind, type_name, message, subject, frames, self._tidy(text))

    def _tidy(self, text: str) -> str:
        text = text.replace(f'File "{self._code.root}/', 'File "')
        return self._masker.known(text)[-limits.FAILURE_TEXT_CHARS :]

    def _traceback(self, error: BaseException) -> str:
        import traceback

        try:
            parts = traceback.format_exception(type(error), error, error.__traceback__)
        except Exception:
            return ""
        return "".join(
            part if part.lstrip(" |").startswith("File ") else self._masker.text(part[: limits.FAILURE_TEXT_CHARS // 4])
            for part in parts
            if f'File "{TAP_FOLDER}' not in part
        )

    def _format(self, places: list[Place]) -> str:
        import traceback

        shown = (place for place in places if not place[0].f_code.co_filename.startswith(TAP_FOLDER))
        return "".join(traceback.StackSummary.extract(shown).format())


def signature(failure: Failure) -> Signature:
    """What repeats of one failure have in common."""
    own = [(file, function) for file, _, function, is_own in failure.frames if is_own]
    places = own or [(file, function) for file, _, function, _ in failure.frames]
    return failure.kind, failure.type, failure.subject, *(places[-1] if places else ())
