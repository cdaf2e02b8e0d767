"""What Studio's pages are built from, without a browser."""

import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import GOLDEN, fixture_of, message

from kreplay.model.records import Process
from kreplay.model.triggers import Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs import downloads
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.service import open_without_builds
from kreplay.server.studio.advice import Advice, recorded_revision
from kreplay.server.studio.excerpts import split_change, split_traceback
from kreplay.storage.archive import coverage
from kreplay.storage.archive.index import Index
from kreplay.storage.store import catalog, fixtures
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store
from kreplay.storage.store.retention import Inventory

GROUP = """\
  + Exception Group Traceback (most recent call last):
  |   File "service.py", line 9, in main
  |     async with group:
  | ExceptionGroup: unhandled errors (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "service.py", line 4, in handle
    |     int(text)
    | ValueError: no
    +------------------------------------
"""
LINES = st.sampled_from(['  File "a.py", line 1, in f', "    f()", "Error: no", ""]) | st.text(max_size=5)


def test_the_failing_frame_is_found_in_an_exception_group():
    split = split_traceback(GROUP, "service.py:4 in handle")
    assert split.frame == '    |   File "service.py", line 4, in handle\n    |     int(text)\n'
    assert split.error.startswith("    | ValueError")


@given(st.lists(LINES).map("\n".join), st.sampled_from([None, "a.py:1 in f", "odd"]))
def test_a_split_traceback_loses_nothing(text, where):
    assert "".join(split_traceback(text, where)).strip("\n") == text.strip("\n")


@given(st.text("ab 1."), st.text("ab 1."))
def test_two_values_differ_only_in_their_marked_parts(one, other):
    left, right = split_change(one, other), split_change(other, one)
    assert ("".join(left), left.before, left.after) == (one, right.before, right.after)


@given(st.lists(st.tuples(st.floats(0, 1e6), st.floats(0, 1e5), st.integers(1, 10_000)), min_size=1))
def test_the_coverage_over_time_accounts_for_every_message(segments):
    found = [
        Index(
            service="s",
            run=str(run),
            hostname="",
            start=0,
            end=1,
            since=since,
            until=since + length,
            messages=count,
            fixture="f",
        )
        for run, (since, length, count) in enumerate(segments)
    ]
    covered = coverage.summary(found)
    bars = covered["over_time"]["messages"]
    assert len(bars) <= 48 and sum(bars) == covered["messages"]
    assert covered["over_time"]["seconds"] >= max(index.until - index.since for index in found)
    for messages, (since, until) in zip(bars, covered["over_time"]["spans"], strict=True):
        within = [it for it in found if since <= iso_time(it.since) and iso_time(it.until) <= until]
        assert messages <= sum(index.messages for index in within)


@pytest.mark.parametrize(
    ("verdict", "changed", "commit", "command"),
    [
        ("not_reproduced", ["app.py"], "ab" * 20, "--build live=git:abababababab"),
        ("not_reproduced", ["app.py"], "unknown", "--build live=git:RECORDED_COMMIT"),
        ("not_reproduced", ["the environment"], "ab" * 20, "kreplay replay ID --runs 20"),
        ("fixed", [], "ab" * 20, "kreplay library add ID --build git:abababababab --why REASON --owner TEAM"),
        ("regressed", [], "ab" * 20, "kreplay diff ID --old git:abababababab --new ."),
        ("regressed", [], "", "kreplay diff ID --old git:HEAD --new ."),
    ],
)
def test_the_next_command_names_the_recorded_commit(verdict, changed, commit, command):
    result = {"verdict": verdict, "old": {"changed": changed}, "details": {"sides": ["live", "fix"]}}
    fixture = replace(fixture_of([message(b"{}")]), process=Process("tiny", git_commit=commit))
    assert Advice(result, ["ID"], revision=recorded_revision(fixture)).steps()[-1].command == command


@pytest.fixture
def jobs(tmp_path):
    """Like a Studio beside workers: it knows the builds only by name and digest."""
    jobs = open_without_builds(Store(str(tmp_path / "store"), create=True))
    builds = {name: Build(name, tmp_path / name) for name in ("new", "old")}
    for build in builds.values():
        build.folder.mkdir()
    BuildRegistry(jobs.job_store, builds).advertise()
    return jobs


def test_a_workers_build_is_known_as_the_recorded_one_from_an_earlier_replay(jobs, tmp_path):
    fixture = catalog.save(jobs.job_store.store, fixture_of([1]))
    assert jobs.registry.likely_recorded(fixture) is None
    for name, changed in (("old", []), ("new", ["service.py"])):
        job, _ = jobs.create(Trigger(fixture.id, name), fixture, "test")
        jobs.job_store.save_result(job.id, {"changed": changed})
    assert jobs.registry.likely_recorded(fixture) == "old"
    (tmp_path / "old/service.py").write_text("deployed since")
    BuildRegistry(jobs.job_store, {"old": Build("old", tmp_path / "old")}).advertise()
    assert jobs.registry.likely_recorded(fixture) is None


def test_a_stored_variant_of_the_first_format_is_read_and_goes_with_its_fixture(jobs):
    store, stored = jobs.job_store.store, (GOLDEN / "replay_variant.json").read_bytes()
    fixture = replace(fixture_of([1]), id=json.loads(stored)["fixture"])
    job, _ = jobs.create(Trigger(fixture.id, "new"), fixture, "test")
    store.put(f"replays/{job.id}/variants/3.json", stored)
    variant = fixtures.decode(io.BytesIO(downloads.load(jobs.job_store, job, "3")), "variant")
    assert variant.steps[0].messages[0].value == b'{"amount": null}'
    inventory = Inventory(store)
    inventory.carry_out(inventory.deletion([fixture.id], whole_incident=True))
    assert store.keys("replays/") == []
