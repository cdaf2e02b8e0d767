"""Reads the thread stacks that `faulthandler` writes when a process is killed or hangs.

The tap runs inside the service, so its frames and its monitor thread are in every dump. They are left out here.
"""

import re

from kreplay.model.records import Frame
from kreplay.tap.core.build import TAP_FOLDER, installed_path

_FRAME_LINE = re.compile(r'^\s+File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_TRAILERS = re.compile(r"\nExtension modules|\nCurrent thread's C stack")
# Where pip installs the tap, and where the Helm charts mount it.
_USUAL_TAP_FOLDER = re.compile(r'File "(.*/kreplay/tap/)')
# The tap's monitor thread, which shows where the tap is when it was copied elsewhere. Older taps call it watcher.py.
_MONITOR_FRAME = re.compile(r'File "(.*/)(?:record/monitor\.py"|watcher\.py", line \d+ in _run$)', re.MULTILINE)


class StackDump:
    def __init__(self, dump: str, root: str) -> None:
        """`root` is the build's folder in the process that wrote the dump."""
        self._root = root + "/"
        copies = [it for it in _MONITOR_FRAME.findall(dump) if not self._is_own(it) and installed_path(it) is None]
        self._tap_folders = (TAP_FOLDER, *copies, *_USUAL_TAP_FOLDER.findall(dump))
        threads = _TRAILERS.split(dump)[0].split("\n\n")
        self._threads = [self._without_tap_frames(it) for it in threads if not self._is_monitor_thread(it)]

    @property
    def text(self) -> str:
        """The dump for a reader, with the build's files named relative to its folder."""
        return "\n\n".join(self._threads).replace(f'"{self._root}', '"')

    @property
    def frames(self) -> tuple[Frame, ...]:
        """One thread's stack, outermost frame first: the current thread's if it is in the build, else any that is."""
        stacks = [self._frames_of(it) for it in sorted(self._threads, key=lambda it: "Current thread" not in it)]
        in_the_build = (stack for stack in stacks if any(frame.own for frame in stack))
        return next(in_the_build, stacks[0] if stacks else ())

    def _is_own(self, file: str) -> bool:
        return file.startswith(self._root) and installed_path(file) is None

    def _is_monitor_thread(self, thread: str) -> bool:
        return any(folder in self._tap_folders for folder in _MONITOR_FRAME.findall(thread))

    def _without_tap_frames(self, thread: str) -> str:
        def is_tap_frame(line: str) -> bool:
            frame = _FRAME_LINE.match(line)
            return frame is not None and frame[1].startswith(self._tap_folders)

        return "\n".join(line for line in thread.split("\n") if not is_tap_frame(line))

    def _frames_of(self, thread: str) -> tuple[Frame, ...]:
        return tuple(
            Frame(installed_path(file) or file.removeprefix(self._root), int(line[:9]), function, self._is_own(file))
            for file, line, function in reversed(_FRAME_LINE.findall(thread))
        )
