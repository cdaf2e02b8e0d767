"""The builds that a replay may name: those configured here, and those that workers offer through the store."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kreplay.model.errors import KreplayError, NotFound
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import EVALUATOR, ConfigurationChanged, FrozenBuild, identify
from kreplay.model.triggers import RECORDED_BUILD
from kreplay.replay.builds import Build
from kreplay.replay.host_client import HostClient
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store.objects import local_path

OFFER_SECONDS = 30.0
_OFFER_LASTS_SECONDS = 300.0


class AdvertisedBuild(msgspec.Struct, frozen=True):
    name: str
    digest: str
    rules: tuple[str, ...]
    evaluator: int
    time: float
    format: int = 1


@dataclass(frozen=True)
class _AroundStore(Build):
    """A build whose folder holds the store. Every replay writes there, which is no change of the build."""

    store: Path = Path()

    def sources(self) -> Iterator[Path]:
        return (path for path in super().sources() if not path.is_relative_to(self.store))


def _apart_from(build: Build, store: Path | None) -> Build:
    if type(build) is Build and store is not None and build.folder in store.resolve().parents:
        return _AroundStore(**vars(build), store=store.resolve())
    return build


class BuildRegistry:
    def __init__(
        self, ledger: JobStore, builds: Mapping[str, Build], allowed: Iterable[str] = (), with_offers: bool = False
    ) -> None:
        """With `with_offers`, it also knows the builds that workers have offered lately."""
        self._ledger, self._allowed, self._with_offers = ledger, tuple(allowed), with_offers
        self._builds = {name: _apart_from(build, local_path(ledger.store.url)) for name, build in builds.items()}

    def _offered(self) -> dict[str, AdvertisedBuild]:
        offers = self._ledger.read_all("builds/", AdvertisedBuild) if self._with_offers else []
        return {offer.name: offer for offer in offers if time.time() - offer.time < _OFFER_LASTS_SECONDS}

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._builds, *self._offered()]))

    def _offer_of(self, name: str) -> AdvertisedBuild:
        return AdvertisedBuild(name, self._builds[name].digest(), self._allowed, EVALUATOR, time.time())

    def publish(self) -> None:
        for name in self._builds:
            self._ledger.store.put(f"builds/{identify(name)}.json", msgspec.json.encode(self._offer_of(name)))

    def look_up(self, wanted: str, fixture: Fixture | None = None) -> AdvertisedBuild:
        """A build as it is now. With a fixture, the name `recorded` is understood."""
        offered, is_recorded = self._offered(), wanted.lower() == RECORDED_BUILD
        names = [*self._builds, *offered]
        name = _spelled(wanted, names)
        if name is None and is_recorded and fixture is not None:
            name = next((name for name, build in self._builds.items() if _is_recorded(fixture, build)), None)
            name = name or _spelled(fixture.process.service, names)
        if name is None:
            what = "the build that was recorded" if is_recorded else f"a build named {wanted[:80]!r}"
            hint = (
                f"The builds are: {', '.join(dict.fromkeys(names))}."
                if names
                else "Add --build NAME=DIR, or start a worker."
            )
            raise NotFound(f"no worker has {what}" if self._with_offers else f"kreplay was not given {what}", hint)
        if name in self._builds:
            return self._offer_of(name)
        return msgspec.structs.replace(offered[name], rules=(*offered[name].rules, *self._allowed))

    def check(self, frozen: FrozenBuild, evaluator: int) -> AdvertisedBuild:
        offer, hint = self.look_up(frozen.name), "Create a new replay, with a new idempotency key if it had one."
        if offer.digest != frozen.digest:
            raise ConfigurationChanged(f"the build {frozen.name} has changed since the replay was created", hint)
        if offer.evaluator != evaluator:
            raise ConfigurationChanged(f"the replay is for evaluator {evaluator}, and this is {offer.evaluator}", hint)
        return offer

    def thaw(self, frozen: FrozenBuild, evaluator: int) -> Build:
        """The build to run, if it is still what it was."""
        return self._builds[self.check(frozen, evaluator).name]


def _spelled(wanted: str, names: list[str]) -> str | None:
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)


def _is_recorded(fixture: Fixture, build: Build) -> bool:
    try:
        with HostClient(fixture, build) as host:
            return not {*host.changes()} - {"the environment", "the arguments"}
    except KreplayError:
        return False
