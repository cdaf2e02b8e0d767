"""The builds that a job may name: those given to this process, and those that workers advertise in the store.

Advertising lets Studio create jobs for builds that only the workers have.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kreplay.model.errors import KreplayError, NotFound
from kreplay.model.fixture import Fixture, is_relative
from kreplay.model.lifecycle import EVALUATOR, ConfigurationChanged, FrozenBuild, digest_of
from kreplay.model.text import encode_json
from kreplay.model.triggers import RECORDED_BUILD
from kreplay.replay.builds import Build
from kreplay.replay.host_client import HostClient
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store.objects import local_path
from kreplay.tap.core.build import file_digest

ADVERTISE_EVERY_SECONDS = 30.0
_ADVERTISEMENT_LASTS_SECONDS = 300.0
_RECENT_JOBS = 8
HARMLESS_CHANGES = {"the environment", "the arguments"}


class AdvertisedBuild(msgspec.Struct, frozen=True):
    """What is known about a build without its files: its digest, and the rules that its worker applies."""

    name: str
    digest: str
    rules: tuple[str, ...]
    evaluator: int
    time: float
    format: int = 1


@dataclass(frozen=True)
class _BuildContainingStore(Build):
    """A build whose folder contains the store. Every job writes there, so the digest leaves the store out."""

    store: Path = Path()

    def sources(self) -> Iterator[Path]:
        return (path for path in super().sources() if not path.is_relative_to(self.store))


def _excluding_store(build: Build, store: Path | None) -> Build:
    if type(build) is Build and store is not None and build.folder in store.resolve().parents:
        return _BuildContainingStore(**vars(build), store=store.resolve())
    return build


class BuildRegistry:
    def __init__(
        self,
        job_store: JobStore,
        builds: Mapping[str, Build],
        allowed: Iterable[str] = (),
        use_advertised: bool = False,
    ) -> None:
        """`allowed` are --allow rules for every job. With `use_advertised`, the workers' builds are known too."""
        self._job_store, self._allowed, self._use_advertised = job_store, tuple(allowed), use_advertised
        self._builds = {
            name: _excluding_store(build, local_path(job_store.store.url)) for name, build in builds.items()
        }

    def _advertised(self) -> dict[str, AdvertisedBuild]:
        found = self._job_store.read_all("builds/", AdvertisedBuild) if self._use_advertised else []
        return {build.name: build for build in found if time.time() - build.time < _ADVERTISEMENT_LASTS_SECONDS}

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._builds, *self._advertised()]))

    def _describe(self, name: str) -> AdvertisedBuild:
        return AdvertisedBuild(name, self._builds[name].digest(), self._allowed, EVALUATOR, time.time())

    def advertise(self) -> None:
        for name in self._builds:
            self._job_store.store.put(f"builds/{digest_of(name)}.json", encode_json(self._describe(name)))

    def look_up(self, wanted: str, fixture: Fixture | None = None) -> AdvertisedBuild:
        """A build's current description. Given a fixture, the name `recorded` means the build that recorded it."""
        advertised, is_recorded = self._advertised(), wanted.lower() == RECORDED_BUILD
        names = [*self._builds, *advertised]
        name = _match_name(wanted, names)
        if name is None and is_recorded and fixture is not None:
            name = next((name for name, build in self._builds.items() if _is_recorded(fixture, build)), None)
            name = name or _match_name(fixture.process.service, names)
        if name is None:
            what = "the build that was recorded" if is_recorded else f"a build named {wanted[:80]!r}"
            hint = (
                f"The builds are: {', '.join(dict.fromkeys(names))}."
                if names
                else "Add --build NAME=DIR, or start a worker."
            )
            raise NotFound(f"no worker has {what}" if self._use_advertised else f"kreplay was not given {what}", hint)
        if name in self._builds:
            return self._describe(name)
        return msgspec.structs.replace(advertised[name], rules=(*advertised[name].rules, *self._allowed))

    def likely_recorded(self, fixture: Fixture) -> str | None:
        """The build that recorded the fixture, as far as can be told without starting any; a default for forms."""
        names = self.names()
        with_the_files = (name for name, build in self._builds.items() if _has_recorded_files(fixture, build))
        return (
            next(with_the_files, None)
            or next((name for name in self._replayed_as_recorded(fixture) if name in names), None)
            or _match_name(fixture.process.service, names)
        )

    def _replayed_as_recorded(self, fixture: Fixture) -> Iterator[str]:
        """The builds that an earlier replay found to be the recorded one, and that have not changed since."""
        ids = self._job_store.ids(fixture.id)
        for job in filter(None, map(self._job_store.find, dict.fromkeys([*ids[:_RECENT_JOBS], *ids[-1:]]))):
            result, frozen = self._job_store.result(job.id) or {}, job.spec.configuration
            for build, replayed in zip(frozen.builds, (result.get("new", result), result.get("old", {})), strict=False):
                if "changed" in replayed and {*replayed["changed"]} <= HARMLESS_CHANGES:
                    with suppress(KreplayError):
                        yield self.check(build, EVALUATOR).name

    def check(self, frozen: FrozenBuild, evaluator: int) -> AdvertisedBuild:
        """Raises ConfigurationChanged unless the build and the judging rules are as they were frozen."""
        build, hint = self.look_up(frozen.name), "Create a new replay, with a new idempotency key if it had one."
        if build.digest != frozen.digest:
            raise ConfigurationChanged(f"the build {frozen.name} has changed since the replay was created", hint)
        if build.evaluator != evaluator:
            message = f"the replay was created for judging rules of version {evaluator}, not {build.evaluator}"
            raise ConfigurationChanged(message, hint)
        return build

    def build_for(self, frozen: FrozenBuild, evaluator: int) -> Build:
        """The local build to run. Raises ConfigurationChanged if it has changed since it was frozen."""
        return self._builds[self.check(frozen, evaluator).name]


def _match_name(wanted: str, names: list[str]) -> str | None:
    """The exact name if there is one, or else one that differs only in letter case."""
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)


def _has_recorded_files(fixture: Fixture, build: Build) -> bool:
    files = fixture.code.files
    try:
        return bool(files) and all(
            is_relative(name) and (build.folder / name).is_file() and file_digest(str(build.folder / name)) == digest
            for name, digest in files
        )
    except OSError:
        return False


def _is_recorded(fixture: Fixture, build: Build) -> bool:
    """Whether the build has the same files and packages as the run that the fixture was recorded from."""
    try:
        with HostClient(fixture, build) as client:
            return {*client.changes()} <= HARMLESS_CHANGES
    except KreplayError:
        return False
