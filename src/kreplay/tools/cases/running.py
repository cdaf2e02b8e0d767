"""Finds cases and replays them: the functions behind `kreplay library run` and the pytest plugin."""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from kreplay.model import limits
from kreplay.model.errors import KreplayError, NotFound, NotReplayable
from kreplay.model.verdicts import PASSING
from kreplay.replay.answers.file import read_answers
from kreplay.replay.builds import Build
from kreplay.replay.config import read_config
from kreplay.replay.execution import Execution, Progress
from kreplay.replay.probing import replay_with_invariants
from kreplay.storage.store import fixtures
from kreplay.tools.cases.manifest import SUFFIX, Manifest, read_manifest

FOLDER = "tests/incidents"
PYTHON = "python"  # as the first word of a case's command, this means the build's own interpreter


@dataclass
class Outcome:
    """The result of running one case."""

    path: Path
    manifest: Manifest | None = None
    execution: Execution | None = None
    error: KreplayError | None = None  # set if the case could not be replayed at all
    faults: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return self.path.name[: -len(SUFFIX)]

    @property
    def status(self) -> str:
        """A case that is both failed and stale counts as failed."""
        return "error" if self.error else "failed" if self.faults else "stale" if self.stale else "passed"

    @property
    def reasons(self) -> list[str]:
        error = [f"{self.error.message.rstrip('.')}. {self.error.hint}".rstrip()] if self.error else []
        return [*error, *self.faults, *(f"stale: {reason}" for reason in self.stale)]

    def blocks(self, strict: bool) -> bool:
        """Whether this case makes the run fail. With `strict`, a stale case does too."""
        return self.status in ("error", "failed") or (strict and self.status == "stale")

    def as_json(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "name": self.name,
            "manifest": str(self.path),
            "status": self.status,
            "expected": manifest and manifest.verdict,
            "why": manifest and manifest.why,
            "owner": manifest and manifest.owner,
            "faults": self.faults,
            "stale": self.stale,
            "error": self.error and self.error.as_json(),
            "replay": self.execution and self.execution.as_json(),
            "seconds": round(self.seconds, 3),
        }


def fixture_beside(manifest: Path) -> Path:
    return manifest.with_suffix("")


def find_cases(places: Iterable[Path]) -> list[Path]:
    """Each place is a manifest, its fixture or a folder. A place with no case is an error, not a pass."""
    found: list[Path] = []
    for place in places:
        candidates = sorted(place.rglob("*")) if place.is_dir() else [place, Path(f"{place}.toml")]
        files = [path for path in candidates if path.name.lower().endswith(SUFFIX) and path.is_file()]
        if not files:
            hint = "Run it in the service's folder, or name the library. `kreplay library add FIXTURE` makes a case."
            raise NotFound(f"there is no case at {place}", hint)
        found += files
    return list(dict.fromkeys(found))


def watch_digest(path: Path) -> str:
    """A file's digest. It ignores Windows line endings, so that it is the same in every checkout."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def build_in(folder: Path, command: Sequence[str] = (), environment: Mapping[str, str] | None = None) -> Build:
    if not folder.is_dir():
        raise NotFound(f"there is no build folder {folder}", "In a manifest, build.folder is the path to the service.")
    build = Build(os.path.relpath(folder), folder.resolve(), command, environment or {})
    return replace(build, command=[build.interpreter(), *command[1:]]) if command and command[0] == PYTHON else build


def run_case(path: Path, command: Sequence[str] = ()) -> Outcome:
    """`command` overrides the manifest's. Problems with the case are returned in the outcome, not raised."""
    outcome, began = Outcome(path), time.monotonic()
    try:
        _replay(outcome, command)
    except KreplayError as error:
        outcome.error = error
    outcome.seconds = time.monotonic() - began
    return outcome


def _replay(outcome: Outcome, command: Sequence[str]) -> None:
    manifest = outcome.manifest = read_manifest(outcome.path)
    folder = outcome.path.parent / manifest.folder.replace("\\", "/")
    build = build_in(folder, command or manifest.command, manifest.environment)
    if manifest.answers:
        build = replace(build, answers=read_answers(outcome.path.parent / manifest.answers.replace("\\", "/")))
    outcome.stale = _staleness(manifest, build.folder)
    fixture = fixtures.read(fixture_beside(outcome.path))
    if fixture.id != manifest.fixture_id:
        message = f"{outcome.path}: fixture_id is {manifest.fixture_id[:40]}, but the file beside it is {fixture.id}"
        raise NotReplayable(message, "Restore the fixture. A fix changes the code, never the fixture.")
    outcome.execution, declared = replay_with_invariants(
        fixture, build, read_config(build.folder).rules(manifest.allow)
    )
    verdict, judgement = outcome.execution.verdict, outcome.execution.judgement
    if verdict.word != manifest.verdict:
        outcome.faults.append(f"expected {manifest.verdict}, but it is {verdict.text}")
    if verdict.word == "incomplete":
        outcome.stale.append(f"the build needs {judgement.trace.incomplete or 'what the fixture omits'}")
    if verdict.word in PASSING:
        missing = [name for name in manifest.invariants if name not in declared]
        outcome.faults += [f"the build no longer declares the invariant {name}" for name in missing]


def _staleness(manifest: Manifest, folder: Path) -> list[str]:
    is_old = manifest.stale_after is not None and date.today() > manifest.stale_after
    reasons = [f"it was due for review on {manifest.stale_after}"] if is_old else []
    for name, digest in manifest.watched.items():
        try:
            if (now := watch_digest(folder / name.replace("\\", "/"))) != digest.strip().lower():
                reasons.append(f"{name} has changed; its digest is now {now}")
        except OSError as error:
            reasons.append(f"{name} cannot be read: {error.strerror}")
    return reasons


def run_cases(
    paths: Sequence[Path], command: Sequence[str] = (), jobs: int = 0, progress: Progress = lambda done, total: None
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with ThreadPoolExecutor(jobs or min(os.cpu_count() or 1, limits.HOSTS)) as pool:
        for outcome in pool.map(lambda path: run_case(path, command), paths):
            outcomes.append(outcome)
            progress(len(outcomes), len(paths))
    return outcomes
