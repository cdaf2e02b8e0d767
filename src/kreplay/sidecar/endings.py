"""Decides whether the way a process ended counts as a failure."""

import os
import signal

from kreplay.model import failures
from kreplay.model.records import Failure

_ASKED_TO_STOP = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def failure_at_end(
    status: int | None, ended_cleanly: bool, stopping: bool, reported: bool, stacks: str, root: str
) -> Failure | None:
    """`status` is the wait status, if known. The three flags come from the tap: it saw the interpreter exit, the
    process had been asked to stop, and it has already reported a failure."""
    number = os.WTERMSIG(status) if status is not None and os.WIFSIGNALED(status) else None
    if status is not None and number is None:
        code = os.WEXITSTATUS(status)
        is_expected = code in (0, *(128 + asked for asked in _ASKED_TO_STOP)) or stopping or reported
        return None if is_expected else failures.exited(code)
    if ended_cleanly or number in _ASKED_TO_STOP:
        return None
    failure = failures.killed(number, stacks, root)
    # SIGKILL after SIGTERM is a shutdown that ran out of time.
    return None if stopping and failure.subject in ("SIGKILL", "") else failure
