"""What earlier releases stored still opens whole."""

import shutil
import sys

import pytest
import zstandard
from support.samples import GOLDEN

from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store

BUILD = Build("golden", GOLDEN, [sys.executable, "service.py"])


def check(fixture):
    report = replay(fixture, BUILD).as_json()
    assert (fixture.start, report["verdict"], report["changed"]) == ("snapshot", "still_failing", [])
    assert report["failure"]["at"]["offset"] == 30
    assert 6 <= report["outputs"]["compared"] == report["outputs"]["identical"]


def test_a_store_with_its_tally_and_fixture():
    store = Store(str(GOLDEN / "store"))
    [incident] = (it.as_json(store) for it in list_incidents(store))
    assert (incident["count"], incident["failure"]["type"]) == (1, "TypeError")
    check(catalog.load(store, incident["id"]))


@pytest.mark.parametrize("left_behind", ["ring", "case"])
def test_a_spool_that_an_earlier_release_left(lab, left_behind):
    (lab.spool / "outbox").mkdir(parents=True)
    if left_behind == "ring":
        (lab.spool / "golden-1-0000.ring").write_bytes(zstandard.decompress((GOLDEN / "run.ring.zst").read_bytes()))
    else:
        shutil.copy(GOLDEN / "failure.case", lab.spool / "outbox")
    lab.sidecar()
    check(lab.fixture())
