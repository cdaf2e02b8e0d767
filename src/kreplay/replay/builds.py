"""A build: a folder of the service's code, and the command that starts it."""

import hashlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from kreplay.model import limits
from kreplay.model.errors import BuildDidNotStart, NotFound, UsageError, one_line
from kreplay.model.fixture import Fixture, digest_of_files
from kreplay.replay import agents
from kreplay.tap.core.build import entry_point
from kreplay.tap.core.sources import sources_in
from kreplay.tap.core.supplied import SuppliedAnswer

GIT, AGENT = "git:", "agent:"
_COMMAND_HINT = "Put the command after --, as in `-- python service.py`."


@dataclass(frozen=True)
class Build:
    name: str  # as the user knows it
    folder: Path
    command: Sequence[str] = ()  # empty for the recorded one
    environment: Mapping[str, str] = field(default_factory=dict)
    answers: Sequence[SuppliedAnswer] = field(default=(), kw_only=True)  # to calls that the recording lacks
    venv: str = field(default=".venv", kw_only=True)  # its virtual environment, from `folder`, if it has one

    @property
    def title(self) -> str:
        return "the build in this folder" if self.name == "." else f"the build {self.name}"

    def sources(self) -> Iterator[Path]:
        return map(Path, sources_in(str(self.folder)))

    def digest(self) -> str:
        """A digest of the command and of all sources in the folder, so it changes when the build does."""
        files = [
            (str(it.relative_to(self.folder)), hashlib.sha256(it.read_bytes()).hexdigest()) for it in self.sources()
        ]
        return digest_of_files([*files, ("", repr((list(self.command), sorted(self.environment.items()))))])

    def command_for(self, fixture: Fixture) -> list[str]:
        program, *arguments = self.command or [self.interpreter(), *self._recorded_arguments(fixture)]
        # A relative path is looked up in the build, then in the working folder: `git:REV` has no virtual environment.
        places = (self.folder / program, Path(program).absolute()) if "/" in program else ()
        found = next((str(place) for place in places if place.is_file()), None) or shutil.which(program)
        if found is None:
            raise BuildDidNotStart(f"{self.title} did not start: there is no {program}", _COMMAND_HINT)
        options = arguments[: entry_point(arguments)[1]]
        if "python" in Path(found).name and any(re.fullmatch(r"-[a-zA-Z]*[IES][a-zA-Z]*", it) for it in options):
            raise UsageError("with -I, -E or -S, Python would not load kreplay", "Leave the option out.")
        return [found, *arguments]

    def interpreter(self) -> str:
        environments = (self.folder / self.venv, os.environ.get("VIRTUAL_ENV"), Path(".venv").absolute())
        candidates = (Path(environment, "bin", "python") for environment in environments if environment)
        return next((str(python) for python in candidates if python.exists()), sys.executable)

    def _recorded_arguments(self, fixture: Fixture) -> list[str]:
        """A fixture is untrusted: it may name a script or module of the build, but no interpreter, option or code."""
        arguments = list(fixture.process.arguments)
        kind, index = entry_point(arguments)
        target, rest = arguments[index] if kind else "", arguments[index + 1 :]
        if any("\0" in word for word in arguments):
            kind = ""
        if kind == "-m" and re.fullmatch(r"\w+(\.\w+)*", target):
            bases = (folder.joinpath(*target.split(".")) for folder in (self.folder, *self.import_folders(fixture)))
            if any(self._holds(base.with_suffix(".py")) or self._holds(base / "__main__.py") for base in bases):
                return ["-m", target, *rest]
        if kind == "script" and target.endswith(".py"):
            for name in (target.removeprefix(fixture.process.root + "/"), Path(target).name):
                if self._holds(self.folder / name):
                    return [str(self.folder / name), *rest]
        if kind not in ("-m", "script"):
            raise BuildDidNotStart("the recorded command cannot be used: it is not a script", _COMMAND_HINT)
        message = f"the recorded command cannot be used: {target[:100]} is not in {self.title}"
        raise BuildDidNotStart(message, "Run this in the service's folder, name its build, or put a command after --.")

    def _holds(self, path: Path) -> bool:
        inside = Path(os.path.normpath(path)).is_relative_to(self.folder)
        return inside and "site-packages" not in path.parts and os.path.isfile(path)

    def import_folders(self, fixture: Fixture) -> list[Path]:
        """Folders such as `src` that go first on sys.path, or an editable install would supply the working tree."""
        folders = (Path(os.path.normpath(self.folder / name)) for name in fixture.code.folders if "\0" not in name)
        return [it for it in folders if it.is_relative_to(self.folder) and os.path.isdir(it) and ":" not in str(it)]


@dataclass(frozen=True)
class RemoteBuild(Build):
    """A build in another container. `folder` holds a copy of its schemas, and no code."""

    socket: str = ""

    def digest(self) -> str:
        """Asks the agent each time: a container that restarts may come back with another image."""
        return _describe(self.socket).digest


def _describe(socket: str) -> agents.Description:
    with closing(agents.Connection(socket)) as agent:
        return agent.ask("describe", agents.Description)


def _remote(reference: str, scratch: Path) -> RemoteBuild:
    socket = os.path.abspath(reference[len(AGENT) :].strip())
    if not os.path.isdir(os.path.dirname(socket)) or os.path.isdir(socket) or os.path.isfile(socket):
        raise NotFound(f"{socket} cannot be an agent's socket", "Write agent:PATH, with the path of its --socket.")
    described = _describe(socket)
    for name, content in described.schemas.items():
        if (path := Path(os.path.normpath(scratch / name))).is_relative_to(scratch):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode("latin-1", "replace"))
    return RemoteBuild(reference, scratch, described.command, described.environment, socket)


@contextmanager
def open_build(
    reference: str, command: Sequence[str] = (), environment: Mapping[str, str] | None = None
) -> Iterator[Build]:
    """A folder, `git:REV` of the repository around the working folder, or `agent:SOCKET`.

    An agent has its own command and environment, and ignores those given here.
    """
    reference = reference.strip()
    if not reference.lower().startswith((GIT, AGENT)):
        folder = Path(reference).expanduser()
        if not folder.is_dir():
            raise NotFound(f"there is no build folder {reference}", "A build is a folder, or git:REV.")
        yield Build(reference, folder.resolve(), command, environment or {})
        return
    with tempfile.TemporaryDirectory(prefix="kreplay-build-") as scratch:
        folder = Path(scratch).resolve()
        if reference.lower().startswith(AGENT):
            yield _remote(reference, folder)
        else:
            exported = _export(reference[len(GIT) :].strip(), folder)
            yield Build(reference, exported, command, environment or {}, venv=os.path.abspath(".venv"))


def _export(revision: str, scratch: Path) -> Path:
    """Checks a revision out into `scratch`. It uses its own git index, so the repository is not touched."""

    def git(*arguments: str, at: str = ".") -> str:
        environment = {**os.environ, "GIT_INDEX_FILE": str(scratch / "index")}
        try:
            done = subprocess.run(["git", "-C", at, *arguments], env=environment, capture_output=True)
        except FileNotFoundError:
            raise UsageError("git:REV needs git, which is not on PATH", "Install git, or name a folder.") from None
        if done.returncode:
            cause = one_line(os.fsdecode(done.stderr) or "there is no such revision").removeprefix("fatal: ")
            raise NotFound(f"cannot use git:{revision}: {cause}", "Run this inside the repository, or name a folder.")
        return os.fsdecode(done.stdout).removesuffix("\n")

    top, prefix = git("rev-parse", "--show-toplevel"), git("rev-parse", "--show-prefix")
    git("read-tree", git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}"), at=top)
    git("checkout-index", "--all", f"--prefix={scratch}/tree/", at=top)
    if not (scratch / "tree" / prefix).is_dir():
        raise NotFound(f"git:{revision} has no folder {prefix or '.'}", "Commit the service first, or name a folder.")
    ignored = git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    _copy_ignored(ignored.split("\0"), scratch / "tree" / prefix)
    return scratch / "tree" / prefix


def _copy_ignored(names: list[str], folder: Path) -> None:
    """Copies files that git ignores but a build needs, such as `.env`. Ignored folders are not copied."""
    files = (name for name in names if os.path.isfile(name) and os.path.getsize(name) <= limits.FILE_BYTES)
    for name in itertools.islice(files, limits.IGNORED_FILES):
        if (folder / name).parent.is_dir() and not os.path.lexists(folder / name):
            with suppress(OSError):  # one that cannot be read here could not be read by the build either
                shutil.copy(name, folder / name)
