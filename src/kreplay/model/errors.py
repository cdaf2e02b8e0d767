"""The errors that a user is meant to see. Each names its cause and the next step, and has an exit status."""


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


def one_line(error: object, most: int = 300) -> str:
    """The first line of a library's error, to quote as the cause in one of kreplay's."""
    lines = str(error).strip().splitlines()
    return (lines[0] if lines else type(error).__name__)[:most]
