"""Runs the service for real, briefly, and records it into a temporary store.

The tap also writes an observation to a file for each use of I/O that it cannot record; see `doctor_audit` in the tap.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from kreplay.model import limits
from kreplay.model.errors import BuildDidNotStart, Unreachable
from kreplay.model.fixture import Fixture
from kreplay.sidecar.main import Sidecar
from kreplay.storage.journal.base import Window
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from kreplay.tap.core import ring, settings
from kreplay.tap.seams.runtime import doctor_audit

_POLL_SECONDS = 0.1
_LOADING_SECONDS = 10
_DRAIN_SECONDS = 0.8  # the sidecar may take half a second to read the last records
_RECORDED_BYTES = limits.WINDOW_BYTES // 4  # stop well before the sidecar would drop the start of the run
_FATAL = ("crash", "killed")


class Observation(msgspec.Struct, frozen=True):
    """One thing that the tap saw the service do, and the line of the service that did it."""

    kind: str
    subject: str
    file: str
    line: int
    library: str
    pid: int
    interpreter: int
    boundaries: tuple[str, ...] = ()  # the values of `--boundary` that would record it


@dataclass(frozen=True)
class Plan:
    """What to run, and when to stop it."""

    command: Sequence[str]
    environment: Mapping[str, str]  # KREPLAY_* settings for the tap
    messages: int
    seconds: float
    grace_seconds: float


@dataclass
class Recording:
    windows: dict[str, Window] = field(default_factory=dict)  # by run
    observations: list[Observation] = field(default_factory=list)
    incidents: list[Fixture] = field(default_factory=list)
    status: int | None = None  # the exit status, if the service ended by itself
    killed: bool = False  # it did not exit on SIGTERM

    @property
    def fatal(self) -> Fixture | None:
        """The fixture of the failure that ended the service, if one did."""
        if self.status is None:
            return None
        return next((fixture for fixture in self.incidents if fixture.failure.kind in _FATAL), None)

    def saw(self, kind: str) -> bool:
        return any(observation.kind == kind for observation in self.observations)


def record(plan: Plan, scratch: Path, progress: Callable[[int, int], None]) -> Recording:
    if shutil.which(plan.command[0]) is None:
        raise BuildDidNotStart(f"there is no program {plan.command[0]}", "Check the command after --.")
    spool, observations, store = scratch / "spool", scratch / "observations", Store(str(scratch / "store"), create=True)
    observations.touch()
    recording = Recording()
    environment = {name: value for name, value in os.environ.items() if name != "KREPLAY_ENABLED"}
    environment |= {**plan.environment, settings.DOCTOR_SIGHTINGS: str(observations)}
    launcher = [sys.executable, "-m", "kreplay", "run", "--spool", str(spool), "--window", str(limits.WINDOW_MESSAGES)]
    with _sidecar(spool, store):
        # The service's output goes to standard error. It gets its own session, so that Ctrl-C does not reach it twice.
        service = subprocess.Popen(
            [*launcher, "--", *plan.command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )
        try:
            _RecordingReader(plan, spool, observations, recording).wait_until_enough(service, progress)
        finally:
            Path(f"{observations}{doctor_audit.RELEASED_SUFFIX}").touch()
            _stop(service, plan.grace_seconds, recording)
    found = (incident.as_json(store)["id"] for incident in list_incidents(store))
    recording.incidents = [catalog.load(store, fixture) for fixture in found if fixture]
    return recording


@contextmanager
def _sidecar(spool: Path, store: Store) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=Sidecar(spool, store).serve, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _stop(service: "subprocess.Popen[bytes]", grace_seconds: float, recording: Recording) -> None:
    """Sends SIGTERM to the service and its process group, then SIGKILL to whatever is left after the grace period."""
    try:
        if recording.saw("ending"):
            with suppress(subprocess.TimeoutExpired):
                service.wait(2)
        recording.status = service.poll()
        service.terminate()
        service.wait(grace_seconds)
        # A shell or a supervisor may end without passing the signal on.
        deadline = time.monotonic() + grace_seconds
        with suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGTERM)
            while time.monotonic() < deadline and _has_members(service.pid):
                time.sleep(_POLL_SECONDS)
    except subprocess.TimeoutExpired:
        recording.killed = True
    finally:
        with suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)
        service.wait()


def _has_members(group: int) -> bool:
    """Whether a process group has a live process. Zombies do not count: in a container they may never be reaped."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            state, _, member_of = path.read_bytes().rpartition(b")")[2].split()[:3]
            if int(member_of) == group and state != b"Z":
                return True
    return False


class _RecordingReader:
    """Copies journal windows and observations into a `Recording` while the service runs."""

    def __init__(self, plan: Plan, spool: Path, observations: Path, recording: Recording) -> None:
        self._plan, self._spool, self._observations, self._recording = plan, spool, observations, recording
        self._journal = LocalJournal(spool / "journal")

    def wait_until_enough(self, service: "subprocess.Popen[bytes]", progress: Callable[[int, int], None]) -> None:
        plan, recording = self._plan, self._recording
        started = time.monotonic()
        polled_at = None
        while service.poll() is None and not recording.saw("ending"):
            time.sleep(_POLL_SECONDS)
            self._read_new_data()
            messages = max(
                (ring.read_field(path, ring.MESSAGES) for path in ring.rings_in(str(self._spool))), default=0
            )
            progress(min(messages, plan.messages), plan.messages)
            entries = [entry for window in recording.windows.values() for entry in window.entries]
            if messages >= plan.messages and any(
                entry.kind == "snapshot" and entry.messages < messages for entry in entries
            ):
                break
            if sum(entry.size for entry in entries if entry.kind == "steps") > _RECORDED_BYTES:
                return
            if polled_at is None and recording.saw("polled"):
                polled_at = time.monotonic()
            # Allow extra time for a slow start-up, unless no poll can come: the tap is absent, or the client unknown.
            starting = polled_at is None and recording.saw("started") and not recording.saw("client")
            timeout = plan.seconds
            if starting:
                timeout += limits.BUILD_START_SECONDS
            elif not recording.observations:
                timeout += _LOADING_SECONDS
            if time.monotonic() - (polled_at or started) > timeout:
                break
        deadline = time.monotonic() + _DRAIN_SECONDS
        while service.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._read_new_data()

    def _read_new_data(self) -> None:
        lines = self._observations.read_bytes().split(b"\n")[:-1]
        for line in lines[len(self._recording.observations) :]:
            self._recording.observations.append(msgspec.json.decode(line, type=Observation))
        with suppress(Unreachable):  # a run has ended meanwhile
            for info in self._journal.runs():
                window, before = self._journal.read(info.run), self._recording.windows.get(info.run)
                if window and window.entries and (before is None or _extends(window, before)):
                    self._recording.windows[info.run] = window


def _extends(window: Window, before: Window) -> bool:
    """Whether `window` has everything that `before` had. It does not if it was trimmed or is being removed."""
    return {entry.number for entry in before.entries} <= {entry.number for entry in window.entries}
