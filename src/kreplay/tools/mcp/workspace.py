"""Implements the MCP tools. The agent is confined to one folder and one store, and cannot choose the command."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kreplay.diff.diff import diff
from kreplay.diff.shrink import shrink
from kreplay.formats.display import Display
from kreplay.infra.files import write_for_user
from kreplay.infra.processes import cores
from kreplay.model import amounts
from kreplay.model.errors import NotFound, UsageError
from kreplay.model.fixture import Fixture
from kreplay.replay.builds import GIT, Build, open_build
from kreplay.replay.config import read_config
from kreplay.replay.execution import replay
from kreplay.replay.probing import state_at, step_at
from kreplay.server.find import Query, find
from kreplay.server.shadow import reports, tasks
from kreplay.storage import encryption
from kreplay.storage.inspect import summary
from kreplay.storage.store import catalog, fixtures
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store

Report = dict[str, Any]


class Outside(UsageError):
    code = "outside"


@dataclass(frozen=True)
class Workspace:
    """`folder` must be a resolved path, and the current directory, since `git:REV` is looked up from there."""

    folder: Path
    store: str
    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)

    def list_incidents(self, service: str, skip: int, limit: int) -> Report:
        store = Store(self.store)
        rows = [incident.as_json(store) for incident in list_incidents(store)]
        rows = [row for row in rows if not service or row["service"].lower() == service.strip().lower()]
        return {"total": len(rows), "incidents": rows[skip : skip + limit]}

    def inspect(self, reference: str, at: int | None, cursor: str, limit: int, page: int | None, state: bool) -> Report:
        fixture = self._fixture(reference)
        seq = fixture.seq_of(fixture.header.failing_step) if at is None else at
        step = step_at(fixture, seq) if state or at is not None else None
        shown = summary.excerpt(fixture, limit, page, cursor, step)
        report = summary.header_of(fixture) | shown.as_json(Display(fixture, self.folder).annotated)
        if state and step is not None:
            with self._build(".") as build:
                report["state"] = state_at(fixture, build, step).as_json()
        return report

    def replay(self, reference: str, build: str) -> Report:
        fixture = self._fixture(reference)
        with self._build(build) as opened:
            return replay(fixture, opened, read_config(self.folder).rules()).as_json()

    def diff(self, reference: str, old: str, new: str) -> Report:
        fixture, config = self._fixture(reference), read_config(self.folder)
        with self._build(old) as old_build, self._build(new) as new_build:
            return diff(fixture, old_build, new_build, config.rules(), schemas=config.schemas).as_json()

    def shrink(self, reference: str, output: str, build: str) -> Report:
        fixture, path = self._fixture(reference), self._inside(output)
        if path.suffix != fixtures.SUFFIX or os.path.lexists(path):
            raise UsageError(f"the output must be a new file that ends in {fixtures.SUFFIX}", "Choose another name.")
        with self._build(build) as opened:
            shrunk = shrink(fixture, opened, schemas=read_config(self.folder).schemas)
        small, data = fixtures.encode(shrunk.fixture)
        write_for_user(path, encryption.encrypt(data))
        return shrunk.as_json() | {"id": small.id, "output": str(path.relative_to(self.folder))}

    def find(self, service: str, offset: str, key: str, output: str, since: str, until: str, limit: int) -> Report:
        query = Query.parse(offset, key, output, since, until, time.time())
        return find(Store(self.store), service, query, limit, cores()).as_json()

    def shadow(self, service: str, since: str, until: str, build: str, baseline: str, continuous: bool) -> Report:
        period = amounts.period(since, until, time.time())
        store, settings = Store(self.store), tasks.Settings(*period, read_config(self.folder).allow, continuous)
        with self._build(build) as candidate, self._build(baseline) if baseline else nullcontext() as other:
            play = partial(tasks.on_cores, store, settings, candidate, other, cores())
            return reports.run(store, reports.Request(service, build, baseline or None, settings), play)

    def shadow_report(self, service: str, report_id: str) -> Report:
        store = Store(self.store)
        report = reports.load(store, report_id) if report_id else next(reports.newest_first(store, service), None)
        if report is None:
            raise NotFound(
                "there is no such shadow report", "Reports expire with the archive. kreplay_shadow makes one."
            )
        return report

    def _inside(self, name: str) -> Path:
        """Resolves a path, following symbolic links. Raises Outside unless it lies in the folder."""
        is_path = "://" not in name and "\0" not in name and len(name) < 250
        if not is_path or not (path := Path(os.path.realpath(self.folder / name.strip()))).is_relative_to(self.folder):
            raise Outside(
                f"{name[:100]!r} is not inside {self.folder}", "Use a path in that folder, or a fixture's id."
            )
        return path

    def _fixture(self, reference: str) -> Fixture:
        if (prefix := catalog.as_id(reference)) and not os.path.exists(self._inside(reference)):
            return catalog.load(Store(self.store), prefix)
        return fixtures.read(self._inside(reference))

    def _build(self, reference: str) -> AbstractContextManager[Build]:
        is_revision = reference.strip().lower().startswith(GIT) and reference.isprintable()
        return open_build(reference if is_revision else str(self._inside(reference)), self.command, self.environment)
