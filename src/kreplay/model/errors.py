"""The errors that a user is meant to see. Each names its cause and the next step, and has an exit status."""

import traceback


class KreplayError(Exception):
    code = "error"
    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "hint": self.hint}


class UsageError(KreplayError):
    code, exit_status = "usage", 2


class BuildDidNotStart(KreplayError):
    code, exit_status = "build_did_not_start", 3


class Unreachable(KreplayError):
    code, exit_status = "unreachable", 3


class NotFound(KreplayError):
    code, exit_status = "not_found", 10


class NotReplayable(KreplayError):
    code, exit_status = "not_replayable", 11


class InternalError(KreplayError):
    """A bug in kreplay. Its exit status, EX_SOFTWARE, is one that no verdict has."""

    code, exit_status = "internal", 70


def from_json(fields: dict[str, str]) -> KreplayError:
    """The error that another process reported with `as_json`."""
    cls = next((it for it in KreplayError.__subclasses__() if it.code == fields.get("code")), KreplayError)
    return cls(fields.get("message", "an unknown error"), fields.get("hint", ""))


def as_internal(error: BaseException) -> InternalError:
    """Names the type and the place. The error's own message may quote a payload, and this one may go to a log."""
    package = __file__.removesuffix("model/errors.py")
    frame = [it for it in traceback.extract_tb(error.__traceback__) if it.filename.startswith(package)][-1]
    reason = f" ({error.strerror})" if isinstance(error, OSError) and error.errno else ""
    return InternalError(
        f"internal error: {type(error).__name__}{reason} at {frame.filename.removeprefix(package)}:{frame.lineno}",
        "This is no verdict on your build. Run it again with KREPLAY_TRACEBACK=1, and report the traceback.",
    )


def one_line(error: object, most: int = 300) -> str:
    """The first line of a library's error, to quote as the cause in one of kreplay's."""
    lines = str(error).strip().splitlines()
    return (lines[0] if lines else type(error).__name__)[:most]
