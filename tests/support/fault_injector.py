"""Runs inside a tiny service: repeats some work, each time with a fault at another point inside the tap.

A point is a call that the tap makes to anything outside itself: a builtin, the standard library, a client library.
The exception is the real call that a seam wraps, since a fault there would be the library's own. Seams name that
call `original`, `real…` or `callback`, and lines with one of those names are left alone.
"""

import gc
import json
import linecache
import os
import re
import sys

REAL_CALL = re.compile(r"\b_?(original|real\w*|callback)\b")
GUARD_FILES = "core/guard.py", "core/tracebacks.py"
WITHIN = os.environ.get("FAULTS_WITHIN", "")
TAP = getattr(sys, "_kreplay_active_tap", None)
FOLDER = TAP and os.path.join(sys.modules["_kreplay_tap"].__path__[0], "")


class InjectedFault(Exception):
    pass


def place(frame):
    """The frame's file within the tap, or None."""
    file = frame.f_code.co_filename
    return file[len(FOLDER) :] if file.startswith(FOLDER) else None


def point_of(frame):
    """The lines of the seams and the recorder that led here. All that one such line does in `core` is one point."""
    lines = []
    while frame is not None:
        if (file := place(frame)) and not file.startswith("core/"):
            lines.append(f"{file}:{frame.f_lineno}")
        frame = frame.f_back
    return tuple(lines)


def is_encoding(frame):
    """The encoder records a value that it cannot take apart as missing, so a fault in there is not lost."""
    return frame is not None and (place(frame) == "core/values/encoding.py" or is_encoding(frame.f_back))


class Injector:
    def __init__(self):
        self.tried, self.latest, self.in_seam = set(), None, False

    def profile(self, frame, event, _):
        if event == "call" and not place(frame) and frame.f_code.co_name != "__del__":
            frame = frame.f_back
        elif event != "c_call":
            return
        file = frame and place(frame)
        if file in (None, *GUARD_FILES) or frame.f_code.co_name == "_hide_guard_frames":  # the guard itself
            return
        if REAL_CALL.search(linecache.getline(frame.f_code.co_filename, frame.f_lineno)):
            return
        if (point := point_of(frame)) and point not in self.tried and point[0].startswith(WITHIN):
            self.tried.add(point)
            self.latest, self.in_seam = point, file.startswith("seams/") and not is_encoding(frame)
            del frame  # or the guard would take this function for a signal handler of the service's
            raise InjectedFault  # which also makes Python remove this profile function


def outcome(work):
    try:
        return repr(work())
    except Exception as error:
        return f"raised {error!r}"


def run(work):
    """Prints one line of JSON. `work` must return the same each time, and that should show each real call's effect."""
    injector, report = Injector(), {"expected": outcome(work), "harmed": {}, "silent": []}
    gc.disable()
    while TAP is not None:
        injector.latest = None
        sys.setprofile(injector.profile)
        result = outcome(work)
        sys.setprofile(None)
        if result != report["expected"]:
            report["harmed"][" < ".join(injector.latest or ["no fault"])] = result[:300]
        if injector.latest is None:
            break
        guards = TAP._guards.values()
        if injector.in_seam and all(guard.on for guard in guards):
            report["silent"].append(" < ".join(injector.latest))
        for guard in guards:
            guard.on = True
    report["files"] = sorted({point[0].partition(":")[0] for point in injector.tried})
    print("\nfaults", json.dumps(report), flush=True)
    os._exit(0)
