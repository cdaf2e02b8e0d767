"""Decides whether two failures are the same, and builds the failure of a process that exited, was killed or hung.

There are several strengths of "the same", from `same_kind`, the weakest, to `same_line`.
"""

import hashlib
import re
import signal
from collections.abc import Iterable

from kreplay.model import text
from kreplay.model.records import Failure
from kreplay.model.stack_dumps import StackDump
from kreplay.tap.core.failures import KINDS

# A fixture of these kinds was captured on request, or because the service's heartbeat stopped. The build did not fail.
NOT_THE_BUILDS = ("manual", "lost")

_KINDS_WITHOUT_AN_ERROR = ("killed", "hang", "invariant", "dead_letter")
_FATAL_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}
_VARYING_TEXT = re.compile(
    r"""
      (?<![\w/])/[^\s'"]*/                              # the folders of an absolute path
    | (?<![\w-]) [0-9a-f]{8} (?:-[0-9a-f]{4,12}){4} \b  # a UUID
    | \b tmp\w{8} \b                                    # a name from tempfile
    | \b [0-9a-f]{8,} \b                                # a digest
    | \b (?: \d\w* | \w*\d[^\W_]+\w* ) \b               # a number, an address or an id, but not a name like line2
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COMPARED_MESSAGE_CHARS = 500  # the tap cuts long messages, and ids of other lengths would move the cut


def signature(service: str, failure: Failure) -> str:
    """Identifies an incident. It ignores line numbers and messages, which change with deployments and payloads."""
    frame = failure.frame
    place = (frame.file, frame.function) if frame and failure.kind != "hang" else ()
    parts = service, failure.kind, failure.type or "", failure.subject, *place
    return hashlib.sha256(text.encode("\0".join(parts))).hexdigest()[:16]


def worst(failures: Iterable[Failure]) -> Failure | None:
    return min(failures, key=lambda failure: KINDS.index(failure.kind), default=None)


def may_be_out_of_memory(failure: Failure) -> bool:
    return failure.kind == "killed" and failure.subject in ("SIGKILL", "")


def same_kind(recorded: Failure, seen: Failure) -> bool:
    """The same kind, and the same exception type, signal, invariant or dead-letter topic."""
    if may_be_out_of_memory(recorded) and seen.type == "MemoryError":
        return True  # replay's memory limit stands in for the OOM killer
    if recorded.kind != seen.kind:
        return False
    if recorded.kind in ("killed", "invariant", "dead_letter"):
        return recorded.subject in (seen.subject, "")
    return recorded.type == seen.type


def same_function(recorded: Failure, seen: Failure) -> bool:
    """`same_kind`, and raised in a function of the same name and file."""
    if not same_kind(recorded, seen):
        return False
    one, other = recorded.frame, seen.frame
    if recorded.kind in _KINDS_WITHOUT_AN_ERROR or one is None or other is None:
        return True
    return (one.file, one.function) == (other.file, other.function)


def same_error(recorded: Failure, seen: Failure, messages_may_differ: bool = False) -> bool:
    """Whether `seen` is the recorded error again, in a build whose lines and functions may have moved.

    The messages must agree, apart from numbers, addresses and ids. So must the place, but loosely: the failing line
    has the same text, or the recorded function is still on the stack. With `messages_may_differ`, the same line of the
    same function is enough; that is for the same input, where only the wording can have changed.
    """
    if not same_kind(recorded, seen):
        return False
    if recorded.kind in _KINDS_WITHOUT_AN_ERROR:
        return True
    lines = source_line(recorded), source_line(seen)
    same_source = lines[0] == lines[1] if all(lines) else recorded.frame == seen.frame
    if messages_may_differ and same_source and same_function(recorded, seen):
        return True
    if stable_message(recorded) != stable_message(seen):
        return False
    if not recorded.message and all(lines):  # such as a bare assert, which only its line tells from another
        return same_source
    place = recorded.frame
    on_the_stack = place is None or any((it.file, it.function) == (place.file, place.function) for it in seen.frames)
    return same_source or on_the_stack or not all(lines)


def same_line(recorded: Failure, seen: Failure) -> bool:
    """`same_kind`, and raised at the same line number. Only for two failures of one build."""
    has_no_line = recorded.kind in ("killed", "hang", "invariant")
    return same_kind(recorded, seen) and (has_no_line or (recorded.frame, recorded.type) == (seen.frame, seen.type))


def stable_message(failure: Failure) -> str:
    """The failure's message without the parts that vary from run to run: numbers, addresses, ids and folders."""
    return _VARYING_TEXT.sub("#", failure.message[: 4 * _COMPARED_MESSAGE_CHARS])[:_COMPARED_MESSAGE_CHARS]


def source_line(failure: Failure) -> str:
    """The text of the line at `failure.frame`, or "" when the traceback does not show it."""
    if (frame := failure.frame) is None:
        return ""
    heading = re.escape(f'{frame.file}", line {frame.line}, in {frame.function}')
    # The traceback of an exception group has "|" in its margin.
    found: list[str] = re.findall(rf'{heading}\n[ |]{{4,}}(?![ |]|File ")(.+)', failure.traceback)
    return found[-1].strip() if found else ""


def summary(failure: Failure) -> str:
    what = failure.type or failure.subject or failure.kind
    return f"{what}: {failure.message}" if failure.message and failure.type else failure.message or what


def exited(status: int) -> Failure:
    return Failure("crash", "SystemExit", f"the service exited with status {status}")


def killed(signal_number: int | None, stacks: str, root: str) -> Failure:
    """`stacks` is what faulthandler wrote, if anything, and `root` is the build's folder."""
    fatal = stacks[stacks.rfind("Fatal Python error") :] if "Fatal Python error" in stacks else ""
    name = next((name for words, name in _FATAL_SIGNALS.items() if words in fatal[:60]), "")
    if signal_number is not None:
        name = next((known.name for known in signal.Signals if known == signal_number), f"signal {signal_number}")
    message = f"killed by {name}" if name else "killed; the cause is unknown"
    dump = StackDump(fatal, root)
    return Failure("killed", None, message, name, dump.frames, dump.text)


def hung(message: str, stacks: str, root: str) -> Failure:
    dump = StackDump(stacks, root)
    return Failure("hang", None, message, "", dump.frames, dump.text)
