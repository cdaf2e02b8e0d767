"""When two failures are the same, and what to make of a process that just ended."""

import hashlib
import re
import signal
from collections.abc import Iterable

from kreplay.model.records import Failure, Frame
from kreplay.tap.core.build import installed_path
from kreplay.tap.core.failures import KINDS

_MONITOR_THREAD = re.compile(r"/tap/(record/monitor|watcher)\.py")  # the second is its name in an older tap
_STACK_LINE = re.compile(r'^\s+File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_FATAL_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}
# What is cut on request, or for want of a heartbeat, shows no fault of the build.
NOT_THE_BUILDS = ("manual", "lost")


def signature(service: str, failure: Failure) -> str:
    """What makes an incident. No line number and no message, so that it outlasts deployments and payloads."""
    frame = failure.frame
    place = (frame.file, frame.function) if frame and failure.kind != "hang" else ()
    parts = service, failure.kind, failure.type or "", failure.subject, *place
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def worst(failures: Iterable[Failure]) -> Failure | None:
    return min(failures, key=lambda failure: KINDS.index(failure.kind), default=None)


def may_be_out_of_memory(failure: Failure) -> bool:
    return failure.kind == "killed" and failure.subject in ("SIGKILL", "")


def same_kind(recorded: Failure, seen: Failure) -> bool:
    if may_be_out_of_memory(recorded) and seen.type == "MemoryError":
        return True  # replay's memory cap stands in for the OOM killer
    if recorded.kind != seen.kind:
        return False
    if recorded.kind in ("killed", "invariant", "dead_letter"):
        return recorded.subject in (seen.subject, "")
    return recorded.type == seen.type


def same_function(recorded: Failure, seen: Failure) -> bool:
    if not same_kind(recorded, seen):
        return False
    one, other = recorded.frame, seen.frame
    if recorded.kind in ("killed", "hang", "invariant", "dead_letter") or one is None or other is None:
        return True
    return (one.file, one.function) == (other.file, other.function)


def same_line(recorded: Failure, seen: Failure) -> bool:
    """Only for two failures of one build."""
    placeless = recorded.kind in ("killed", "hang", "invariant")
    return same_kind(recorded, seen) and (placeless or (recorded.frame, recorded.type) == (seen.frame, seen.type))


def summary(failure: Failure) -> str:
    what = failure.type or failure.subject or failure.kind
    return f"{what}: {failure.message}" if failure.message and failure.type else failure.message or what


def exited(status: int) -> Failure:
    return Failure("crash", "SystemExit", f"the service exited with status {status}")


def killed(signal_number: int | None, stacks: str, root: str) -> Failure:
    """`stacks` is what faulthandler wrote, if anything."""
    fatal = stacks[stacks.rfind("Fatal Python error") :] if "Fatal Python error" in stacks else ""
    name = next((name for words, name in _FATAL_SIGNALS.items() if words in fatal[:60]), "")
    if signal_number is not None:
        name = next((known.name for known in signal.Signals if known == signal_number), f"signal {signal_number}")
    message = f"killed by {name}" if name else "killed; the cause is unknown"
    return Failure("killed", None, message, name, _frames(fatal, root), _tidy(fatal, root))


def hung(message: str, stacks: str, root: str) -> Failure:
    return Failure("hang", None, message, "", _frames(stacks, root), _tidy(stacks, root))


def _tidy(stacks: str, root: str) -> str:
    threads = stacks.partition("\nExtension modules")[0].partition("\nCurrent thread's C stack")[0].split("\n\n")
    text = "\n\n".join(thread for thread in threads if not _MONITOR_THREAD.search(thread))
    return "".join(line for line in text.replace(f'"{root}/', '"').splitlines(True) if "/tap/" not in line)


def _frames(stacks: str, root: str) -> tuple[Frame, ...]:
    """The frames of the thread at fault, or else of the first one that is in the build."""
    candidates = []
    for thread in sorted(stacks.split("\n\n"), key=lambda thread: "Current thread" not in thread):
        frames = []
        for file, line, function in reversed(_STACK_LINE.findall(thread)):
            installed = installed_path(file)
            own = installed is None and file.startswith(root + "/")
            if "/tap/" not in file or own:
                frames.append(Frame(installed or file.removeprefix(root + "/"), int(line[:9]), function, own))
        candidates.append(tuple(frames))
    return next((frames for frames in candidates if any(frame.own for frame in frames)), candidates[0])
