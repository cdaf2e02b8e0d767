"""Formats that other packages add, through entry points in the group `kreplay.formats`."""

import traceback
from pathlib import Path

from kreplay.formats.base import Decoded, Format, Headers
from kreplay.model.errors import UsageError, one_line

# A format may raise to refuse a payload. These errors more likely mean that its own code is wrong.
_MISTAKES = (AttributeError, ImportError, NameError, TypeError)


class PlugIn:
    """Wraps a plug-in's format, and keeps what went wrong with it so that a report can say so."""

    def __init__(self, name: str, format: Format) -> None:
        self._name, self._format = name, format
        self.fault = ""  # a sentence about the first sign that the plug-in is broken
        self.refusal = ""  # a clause about what it raised on the latest payload

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        self.refusal = ""
        try:
            decoded = self._format.decode(payload, headers)
        except Exception as error:
            self.refusal = f"the format plug-in {self._name} raised {_described(error)}"
            if isinstance(error, _MISTAKES):
                self._note(f"raised {_described(error)}")
            return None
        if decoded is None or isinstance(decoded, Decoded):
            return decoded
        self._note(f"returned a {type(decoded).__name__}, not a Decoded or None")
        return None

    def _note(self, what: str) -> None:
        self.fault = self.fault or f"The format plug-in {self._name} {what}. Mend or uninstall it."


def _described(error: Exception) -> str:
    """Its type and place. Its message may quote the payload."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"


def load() -> list[PlugIn]:
    """Raises UsageError if one does not load."""
    from importlib.metadata import entry_points  # slow to import, and most commands decode nothing

    plug_ins = []
    for entry in sorted(entry_points(group="kreplay.formats"), key=lambda entry: entry.name):
        try:
            plug_ins.append(PlugIn(entry.name, entry.load()()))
        except Exception as error:
            message = f"the format {entry.name} does not load: {one_line(error)}"
            raise UsageError(message, "Mend or uninstall it.") from None
    return plug_ins
