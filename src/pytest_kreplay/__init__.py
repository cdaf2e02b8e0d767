"""kreplay's pytest plugin: collects each NAME.kreplay.toml as a test, and provides the fixture `kreplay_replay`.

pytest loads this for every test run in the environment, so kreplay itself is imported only when a case is run.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

_SUFFIX = ".kreplay.toml"


class StaleCase(pytest.PytestWarning):
    """A case passes, but is due for review."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kreplay").addoption("--kreplay-strict", action="store_true", help="Fail stale kreplay cases.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kreplay: a case of the service's regression library")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return CaseFile.from_parent(parent, path=file_path) if file_path.name.lower().endswith(_SUFFIX) else None


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        """Does not read the manifest, so that a mistake in it fails one test and not the whole collection."""
        case = Case.from_parent(self, name=self.path.name[: -len(_SUFFIX)])
        case.add_marker("kreplay")
        yield case


class Case(pytest.Item):
    def runtest(self) -> None:
        from kreplay.tools.cases.reports import explain
        from kreplay.tools.cases.running import run_case

        outcome = run_case(self.path)
        if outcome.blocks(self.config.getoption("kreplay_strict")):
            if outcome.execution is not None and (log := outcome.execution.judgement.trace.log):
                from kreplay.model.payloads import printable

                self.add_report_section("call", "build log", printable(log, keep="\n\t"))
            pytest.fail(explain(outcome), pytrace=False)
        if outcome.stale:
            warnings.warn_explicit(explain(outcome), StaleCase, str(self.path), 1)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"kreplay case {self.name}"


class FixtureReplayer:
    """The value of the pytest fixture `kreplay_replay`. Paths are relative to pytest's root folder."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def __call__(
        self,
        fixture: str | Path,
        *,
        expect: str | None = None,
        build: str | Path = ".",
        command: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        allow: Iterable[str] = (),
    ) -> dict[str, Any]:
        """Returns the JSON of `kreplay replay`, plus `produced`: each output's topic, key, value and headers.

        With `expect`, any other verdict fails the test.
        """
        __tracebackhide__ = True
        from kreplay.model.errors import KreplayError
        from kreplay.model.records import Output
        from kreplay.replay.config import read_config
        from kreplay.replay.execution import replay
        from kreplay.storage.store import fixtures
        from kreplay.tools.cases.reports import explain_replay
        from kreplay.tools.cases.running import build_in

        try:
            opened = build_in(self._root / build, command, env)
            execution = replay(fixtures.read(self._root / fixture), opened, read_config(opened.folder).rules(allow))
        except KreplayError as error:
            raise pytest.fail.Exception(f"{error.message}. {error.hint}", pytrace=False) from None
        if expect is not None and expect not in (execution.verdict.word, execution.verdict.text):
            pytest.fail("\n".join([f"expected {expect}", *explain_replay(execution)]), pytrace=False)
        produced = [
            {
                "topic": output.topic,
                "key": output.key,
                "value": output.value,
                "headers": [(header.name, header.value) for header in output.headers or ()],
            }
            for output in execution.judgement.trace.effects
            if isinstance(output, Output)
        ]
        return execution.as_json() | {"produced": produced}


Replay = FixtureReplayer  # its name in 0.1.0, which tests may use in annotations


@pytest.fixture(scope="session")
def kreplay_replay(pytestconfig: pytest.Config) -> FixtureReplayer:
    """Replays a fixture file against the service: `kreplay_replay("tests/incidents/x.kreplay", expect="fixed")`."""
    return FixtureReplayer(pytestconfig.rootpath)
