"""Archiving healthy traffic. tests/safety/test_simulation.py adds crashes and outages."""

import base64
import json
import time
from itertools import chain

import pytest
from support.archives import ScriptedArchive
from support.taps import metric

from kreplay.cli.main import kreplay
from kreplay.model import amounts, limits
from kreplay.model.errors import NotFound, Unreachable, UsageError
from kreplay.privacy import RedactionRules, redact
from kreplay.sidecar.archive.expirer import Expirer
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.storage import encryption
from kreplay.storage.archive import coverage, expiry
from kreplay.storage.inspect.verification import verify
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.rotation import rekey


@pytest.fixture
def archive(tmp_path, monkeypatch):
    return ScriptedArchive(tmp_path, monkeypatch)


def offsets(archive):
    """Of each segment's own steps."""
    steps = (catalog.load(archive.store, it.fixture).steps[it.first_step :] for it in archive.indexes() if it.fixture)
    return [[step.messages[0].offset for step in own] for own in steps]


def gaps(archive):
    return [(gap["cause"], gap["messages"]) for gap in coverage.summary(archive.indexes())["gaps"]]


def run(*words):
    return kreplay.main(list(map(str, words)), standalone_mode=False)


def test_segments_follow_one_another_and_are_no_incidents(archive):
    found = archive.finished(100).indexes()
    assert len(found) > 3 and list(chain(*offsets(archive))) == list(range(100)) and gaps(archive) == []
    assert {it.first_step for it in found} == {0} and list_incidents(archive.store) == []
    assert verify(catalog.in_store(archive.store, found[1].fixture[:8])).as_json()["diagnostics"] == []
    assert metric(archive.sidecar, "archived_messages_total", service="tiny") == 100
    assert list((archive.spool / "archive").iterdir()) == []


def test_a_quiet_service_is_stored_by_time_and_nothing_counts_twice(archive, monkeypatch):
    archive.serve(2)
    archive.store_due()
    assert archive.store.keys("") == []
    monkeypatch.setattr(limits, "SEGMENT_SECONDS", 0)
    archive.store_due()
    archive.serve(2)
    archive.store_due()
    archive.store_due()
    assert offsets(archive) == [[0, 1], [2, 3]]
    assert [(it.first_step, it.is_open_ended) for it in archive.indexes()] == [(0, True), (2, True)]


def test_while_the_store_is_away_traffic_is_dropped_and_incidents_are_not(archive, monkeypatch):
    def refuse(key, data):
        raise Unreachable("away")

    monkeypatch.setattr(limits, "ARCHIVE_BACKLOG_BYTES", 1500)
    with monkeypatch.context() as outage:
        outage.setattr(archive.store, "put", refuse)
        for _ in range(6):
            archive.serve(20)
        archive.tap.fail()
        archive.drain()
        with pytest.raises(Unreachable):
            archive.store_due()
    archive.store_due(everything=True)
    archive.sidecar.sender.deliver()
    archive.finished(20)
    [(cause, lost)], kept = gaps(archive), list(chain(*offsets(archive)))
    assert (cause, lost + len(kept), kept[0], kept[-1]) == ("dropped", 140, 0, 139)
    assert metric(archive.sidecar, "archive_dropped_bytes_total", service="tiny", cause="dropped") > 0
    [incident] = list_incidents(archive.store)
    assert catalog.load(archive.store, incident.fixtures[0].id).gap is None


def test_sampling_keeps_whole_segments_and_counts_the_rest(tmp_path, monkeypatch):
    archive = ScriptedArchive(tmp_path, monkeypatch, sample=0.5).finished(200)
    kept, left_out = list(chain(*offsets(archive))), gaps(archive)
    assert {cause for cause, _ in left_out} == {"sampled"} and len(kept) + sum(n for _, n in left_out) == 200


def test_redaction_and_encryption_cover_every_object(tmp_path, monkeypatch):
    keys = [f"{name}={base64.b64encode(name.encode() * 32).decode()}" for name in "ab"]
    monkeypatch.setenv(encryption.KEYS, keys[0])
    rules = RedactionRules(fields=("email",), keys=("in",))
    archive = ScriptedArchive(tmp_path, monkeypatch, redact=lambda it: redact(it, rules, b"k" * 32)).finished(30)
    step = catalog.load(archive.store, archive.indexes()[0].fixture).steps[3]
    assert step.messages[0].key != b"k3" and b"user3@" not in step.effects[0].value
    assert {archive.store.key_id(key) for key in archive.store.keys("")} == {"a"}
    monkeypatch.setenv(encryption.KEYS, f"{keys[1]},{keys[0]}")
    rekey(archive.store, False, lambda done, total: None)
    assert {archive.store.key_id(key) for key in archive.store.keys("")} == {"b"}


def test_segments_expire_by_age_and_size_but_not_one_that_is_kept(archive, capsys):
    found, store = archive.finished(100).indexes(), archive.store
    catalog.keep(store, found[0].fixture)
    assert expiry.expire(store, "tiny/", found[1].until + 1).segments == 2
    assert archive.indexes() == found[2:] and catalog.load(store, found[0].fixture).steps
    with pytest.raises(NotFound):
        catalog.load(store, found[1].fixture)
    size = expiry.expire(store, "tiny/", 0).kept_bytes
    Expirer(store, ArchiveSettings(86_400, size - 1))._expire_unless_just_done("tiny/")
    Expirer(store, ArchiveSettings(86_400, 1))._expire_unless_just_done("tiny/")  # another sidecar, at the same time
    assert archive.indexes() == found[3:]
    run("prune", "--store", store.url, "--older-than", "1s", "--segments")
    assert store.keys("") == ["archive/tiny/expiry.json", catalog.key_of(found[0].fixture)]


def test_deleting_a_segment_removes_what_repeats_or_quotes_it_and_leaves_a_gap(archive, capsys):
    for count in (31, 2):  # the third segment ends after message 30, and the fourth repeats that
        archive.serve(count)
        archive.store_due(everything=True)
    before, store = archive.finished(60).indexes(), archive.store
    [doomed] = [it for it, own in zip(before, offsets(archive), strict=True) if 30 in own]
    store.put("shadows/tiny/report.json", json.dumps({"fixture": doomed.fixture}).encode())
    capsys.readouterr()
    run("delete", doomed.fixture[:10], "--store", store.url, "--json")
    assert [it["id"] for it in json.loads(capsys.readouterr().out)["fixtures"]] == [doomed.fixture]
    left = [catalog.load(store, key[-28:-8]) for key in store.keys("segments/") if key.endswith(".kreplay")]
    assert left and 30 not in {step.messages[0].offset for fixture in left for step in fixture.steps}
    assert gaps(archive) == [("removed", None)] and store.keys("shadows/") == []


def test_durations_and_times():
    now = time.time()
    assert [amounts.duration(it, "-") for it in ("90m", " 24H ", "7 days", "1.5h")] == [5400, 86_400, 604_800, 5400]
    assert amounts.period("2h ago", None, now) == (now - 7200, float("inf"))
    times = "1970-01-02", "1970-01-02T00:00:00Z", "1970-01-02 01:00+01:00", "1970-01-02t00:00:00.000z"
    assert {amounts.point_in_time(it, "-", now) for it in times} == {86_400}
    for since, until in (("24", None), ("-1h", None), ("2026-13-01", None), ("tuesday", None), ("1h", "2h")):
        with pytest.raises(UsageError, match="--since"):
            amounts.period(since, until, now)
