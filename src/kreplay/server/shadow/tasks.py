"""Divides a shadow of the archive into tasks, and plays one. A task runs on any core, or on any worker.

A task is one segment, which starts from the recorded build's snapshot. With --continuous it is a run's unbroken chain
of segments, and the candidate takes its own state from each into the next.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, structs

from kreplay.infra.processes import in_processes
from kreplay.model.errors import NotFound, NotReplayable
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Snapshot
from kreplay.model.rules import Rules
from kreplay.replay.builds import Build, RemoteBuild
from kreplay.replay.host_client import HostClient
from kreplay.server.shadow import counting
from kreplay.server.shadow.counting import Evidence, Segment
from kreplay.server.shadow.tally import Place, Tally, Unjudged, note_finding
from kreplay.storage.archive.index import Index
from kreplay.storage.encryption import MissingKey
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

Task = list[Index]


class Settings(Struct, frozen=True):
    """What all tasks of a shadow have in common, apart from the builds."""

    since: float
    until: float
    allow: tuple[str, ...] = ()
    continuous: bool = False
    hang_after: float | None = None


def divide(segments: Sequence[Index], continuous: bool) -> list[Task]:
    if not continuous:
        return [[index] for index in segments if index.fixture]
    chains: list[Task] = []
    previous = None
    for index in sorted(segments, key=lambda it: (it.run, it.start, it.end)):
        if index.gap or previous is None or (previous.run, previous.end) != (index.run, index.start):
            chains.append([])
        chains[-1] += [index] if index.fixture else []
        previous = index
    return sorted(filter(None, chains), key=len, reverse=True)


class _Player:
    """Plays the segments of one task on one build."""

    def __init__(self, build: Build, settings: Settings) -> None:
        self._build, self._settings = build, settings
        self._carried: tuple[Snapshot, Step] | None = None  # its state before the last step so far, and that step

    @property
    def has_state(self) -> bool:
        return self._carried is not None

    def forget_state(self) -> None:
        self._carried = None

    def play(self, index: Index, stored: Fixture, rules: Rules, saves_state: bool) -> tuple[Segment, Evidence]:
        played = stored
        if self._carried is not None:
            # If this segment repeats the last step of the one before, its copy is whole; the other may not be.
            snapshot, last_step = self._carried
            steps = stored.steps[index.first_step - 1 :] if index.first_step else (last_step, *stored.steps)
            header = structs.replace(stored.header, failing_step=len(steps) - 1)
            played = replace(stored, header=header, snapshot=snapshot, steps=steps)
        segment = Segment(index, stored, played, self._settings.since, self._settings.until)
        with HostClient(played, self._build, self._settings.hang_after) as host:
            evidence = counting.play(segment, host, rules)
            can_go_on = saves_state and evidence.trace.finished and not evidence.judgement.pipelined
            state = host.state_before(len(played.steps) - 1) if can_go_on else None
        self._carried = None if state is None else (state, played.steps[-1])
        return segment, evidence


def play_task(
    store: Store,
    settings: Settings,
    task: Task,
    candidate: Build,
    baseline: Build | None,
    after_segment: Callable[[], None] = lambda: None,
) -> Tally:
    """Raises Unreachable or BuildDidNotStart."""
    players = [_Player(build, settings) for build in (candidate, baseline) if build is not None]
    tally = Tally()
    for index in task:
        # Both builds must start a segment alike: each from its own state, or both from the recorded one.
        if index is not task[0] and not all(player.has_state for player in players):
            tally.restarts += 1
            for player in players:
                player.forget_state()
        try:
            tally.add(_play_segment(store, index, players, Rules(settings.allow), saves_state=index is not task[-1]))
        except MissingKey:
            raise
        except (NotFound, NotReplayable) as error:
            place = Place(index.fixture, index.since, dict.fromkeys(("topic", "partition", "offset")) | {"seq": 0})
            note_finding(tally.unjudged, "unreadable", Unjudged("unreadable", index.messages, place, error.message))
            players[0].forget_state()
        after_segment()
    return tally


def _play_segment(store: Store, index: Index, players: list[_Player], rules: Rules, saves_state: bool) -> Tally:
    stored = catalog.load(store, index.fixture)
    (segment, candidate), *others = (player.play(index, stored, rules, saves_state) for player in players)
    return counting.count(segment, candidate, others[0][1] if others else None, rules)


class _LocalBuild(Struct, frozen=True):
    """A `Build`, as it is sent to a child process."""

    name: str
    folder: str
    command: list[str]
    environment: dict[str, str]
    socket: str
    venv: str

    @classmethod
    def of(cls, build: Build) -> "_LocalBuild":
        socket = build.socket if isinstance(build, RemoteBuild) else ""
        return cls(build.name, str(build.folder), list(build.command), dict(build.environment), socket, build.venv)

    def opened(self) -> Build:
        fields = self.name, Path(self.folder), self.command, self.environment
        return RemoteBuild(*fields, self.socket) if self.socket else Build(*fields, venv=self.venv)


class _LocalSetup(Struct, frozen=True):
    store: str
    settings: Settings
    candidate: _LocalBuild
    baseline: _LocalBuild | None


def _play_locally(setup: _LocalSetup, task: Task) -> Tally:
    baseline = None if setup.baseline is None else setup.baseline.opened()
    return play_task(Store(setup.store), setup.settings, task, setup.candidate.opened(), baseline)


def on_cores(
    store: Store, settings: Settings, candidate: Build, baseline: Build | None, processes: int, tasks: list[Task]
) -> Iterator[Tally]:
    other = None if baseline is None else _LocalBuild.of(baseline)
    setup = _LocalSetup(store.url, settings, _LocalBuild.of(candidate), other)
    return in_processes(_play_locally, setup, tasks, processes)
