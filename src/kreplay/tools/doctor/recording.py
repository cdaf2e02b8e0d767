"""Runs the service for real, briefly, with the tap and its probe, beside a sidecar whose store is thrown away."""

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

_LOOK_SECONDS = 0.1
_LOADING_SECONDS = 10
_DRAIN_SECONDS = 0.8  # the sidecar leaves a few records in a ring for up to half a second
_RECORDED_BYTES = limits.WINDOW_BYTES // 4  # well before the sidecar would trim the run's start away
_FATAL = ("crash", "killed")


class Sighting(msgspec.Struct, frozen=True):
    kind: str
    subject: str
    file: str
    line: int
    library: str
    pid: int
    interpreter: int


@dataclass(frozen=True)
class Plan:
    command: Sequence[str]
    environment: Mapping[str, str]  # for the tap
    messages: int
    seconds: float
    grace_seconds: float


@dataclass
class Recording:
    windows: dict[str, Window] = field(default_factory=dict)  # by run
    sightings: list[Sighting] = field(default_factory=list)
    incidents: list[Fixture] = field(default_factory=list)
    status: int | None = None  # of a service that ended by itself
    killed: bool = False  # it outlasted SIGTERM

    @property
    def fatal(self) -> Fixture | None:
        return next((it for it in self.incidents if it.failure.kind in _FATAL and self.status is not None), None)

    def saw(self, kind: str) -> bool:
        return any(it.kind == kind for it in self.sightings)


def record(plan: Plan, scratch: Path, progress: Callable[[int, int], None]) -> Recording:
    if shutil.which(plan.command[0]) is None:
        raise BuildDidNotStart(f"there is no program {plan.command[0]}", "Check the command after --.")
    spool, sightings, store = scratch / "spool", scratch / "sightings", Store(str(scratch / "store"), create=True)
    sightings.touch()
    recording = Recording()
    environment = {name: value for name, value in os.environ.items() if name != "KREPLAY_ENABLED"}
    environment |= {**plan.environment, settings.DOCTOR_SIGHTINGS: str(sightings)}
    launcher = [sys.executable, "-m", "kreplay", "run", "--spool", str(spool), "--window", str(limits.WINDOW_MESSAGES)]
    with _sidecar(spool, store):
        # Its output goes to standard error, and a group of its own keeps Ctrl-C from reaching it twice.
        service = subprocess.Popen(
            [*launcher, "--", *plan.command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )
        try:
            _Watch(plan, spool, sightings, recording).until_enough(service, progress)
        finally:
            Path(f"{sightings}{doctor_audit.RELEASED_SUFFIX}").touch()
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
                time.sleep(_LOOK_SECONDS)
    except subprocess.TimeoutExpired:
        recording.killed = True
    finally:
        with suppress(ProcessLookupError):
            os.killpg(service.pid, signal.SIGKILL)
        service.wait()


def _has_members(group: int) -> bool:
    """Zombies do not count: in a container, nobody may ever reap them."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            state, _, member_of = path.read_bytes().rpartition(b")")[2].split()[:3]
            if int(member_of) == group and state != b"Z":
                return True
    return False


class _Watch:
    def __init__(self, plan: Plan, spool: Path, sightings: Path, recording: Recording) -> None:
        self._plan, self._spool, self._sightings, self._recording = plan, spool, sightings, recording
        self._journal = LocalJournal(spool / "journal")

    def until_enough(self, service: "subprocess.Popen[bytes]", progress: Callable[[int, int], None]) -> None:
        plan, recording = self._plan, self._recording
        started = time.monotonic()
        polled_at = None
        while service.poll() is None and not recording.saw("ending"):
            time.sleep(_LOOK_SECONDS)
            self._look()
            messages = max((ring.read_field(it, ring.MESSAGES) for it in ring.rings_in(str(self._spool))), default=0)
            progress(min(messages, plan.messages), plan.messages)
            entries = [entry for window in recording.windows.values() for entry in window.entries]
            if messages >= plan.messages and any(it.kind == "snapshot" and it.messages < messages for it in entries):
                break
            if sum(it.size for it in entries if it.kind == "steps") > _RECORDED_BYTES:
                return
            if polled_at is None and recording.saw("polled"):
                polled_at = time.monotonic()
            # A start-up may be slow. But where the tap is absent, or the client unknown, no poll will ever be seen.
            starting = polled_at is None and recording.saw("started") and not recording.saw("client")
            patience = plan.seconds + limits.BUILD_START_SECONDS * starting
            patience += _LOADING_SECONDS * (not recording.sightings)
            if time.monotonic() - (polled_at or started) > patience:
                break
        deadline = time.monotonic() + _DRAIN_SECONDS
        while service.poll() is None and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
        self._look()

    def _look(self) -> None:
        lines = self._sightings.read_bytes().split(b"\n")[:-1]
        for line in lines[len(self._recording.sightings) :]:
            self._recording.sightings.append(msgspec.json.decode(line, type=Sighting))
        with suppress(Unreachable):  # a run has ended meanwhile
            for info in self._journal.runs():
                window, before = self._journal.read(info.run), self._recording.windows.get(info.run)
                if window and window.entries and (before is None or _extends(window, before)):
                    self._recording.windows[info.run] = window


def _extends(window: Window, before: Window) -> bool:
    """False for one that has been trimmed, or was being removed."""
    return {entry.number for entry in before.entries} <= {entry.number for entry in window.entries}
