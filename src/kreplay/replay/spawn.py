"""Starts the sandboxed process that runs a build: on this machine, or through an agent in another container."""

import os
import re
import socket
import tempfile
import zoneinfo
from pathlib import Path

from kreplay.model.errors import BuildDidNotStart
from kreplay.model.fixture import Fixture
from kreplay.model.records import Process
from kreplay.replay import agents
from kreplay.replay.builds import Build, RemoteBuild
from kreplay.tap.replay.process import HostProcess

# What an interpreter needs to find itself and its libraries. Credentials are not among these.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV")


def _time_zone(process: Process) -> str:
    name = process.time_zone.removeprefix(":")
    if re.fullmatch(r"[A-Za-z][\w+-]*(/[\w+-]+)*", name) and any(Path(it, name).is_file() for it in zoneinfo.TZPATH):
        return name
    if re.fullmatch(r"[A-Za-z]{3,}[+-]?\d[\w,.:/+-]*", name):  # a POSIX rule
        return name
    minutes = abs(process.utc_offset) // 60 % (24 * 60)
    return f"UTC{'-' if process.utc_offset > 0 else '+'}{minutes // 60}:{minutes % 60:02}"


def _hash_seed(process: Process) -> str:
    seed = process.hash_seed
    return seed if re.fullmatch(r"[0-9]{1,10}", seed) and int(seed) < 1 << 32 else "0"


class LocalProcess(HostProcess):
    """On this machine, with none of the controller's environment."""

    def __init__(self, fixture: Fixture, build: Build) -> None:
        users_path = build.environment.get("PYTHONPATH") or os.environ.get("PYTHONPATH")
        path = [*map(str, build.import_folders(fixture)), *filter(None, [users_path])]
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {"PYTHONHASHSEED": _hash_seed(fixture.process), "TZ": _time_zone(fixture.process)}
        environment |= {**build.environment, "PYTHONPATH": os.pathsep.join(path)}
        self.feed = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            super().__init__(
                build.command_for(fixture), str(build.folder), environment, descriptors=[self.feed.fileno()]
            )
        except BaseException:
            self.feed.close()
            raise

    def close(self) -> None:
        super().close()
        self.feed.close()


class RemoteProcess:
    """In the container of the build's agent, which ends it when the connection closes."""

    feed = None

    def __init__(self, fixture: Fixture, build: RemoteBuild) -> None:
        self._agent = agents.Connection(build.socket)
        try:
            started = self._agent.ask(
                "start",
                agents.Started,
                hash_seed=_hash_seed(fixture.process),
                time_zone=_time_zone(fixture.process),
                folders=[name for name in fixture.code.folders if "\0" not in name],
            )
            self.link = socket.socket(fileno=self._agent.descriptors.pop())
        except BaseException:
            self._agent.close()
            raise
        self.link.set_inheritable(False)
        self.root, self.scratch = started.root, started.scratch

    def log(self) -> str:
        try:
            return self._agent.ask("log", agents.Log).log
        except BuildDidNotStart as error:
            return error.message

    def close(self) -> None:
        self.link.close()
        self._agent.close()


def start_process(fixture: Fixture, build: Build) -> LocalProcess | RemoteProcess:
    return RemoteProcess(fixture, build) if isinstance(build, RemoteBuild) else LocalProcess(fixture, build)
