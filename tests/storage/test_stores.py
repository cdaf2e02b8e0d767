"""One suite over a folder and a real MinIO, and then what only S3 can do wrong."""

import http.client
import json
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec import structs
from support.archives import ScriptedArchive
from support.lab import KREPLAY, Lab
from support.made import made, step
from support.servers import Minio, free_port, wait_for

from kreplay.model.errors import NotFound, Unreachable, UsageError
from kreplay.storage.archive import expiry, index
from kreplay.storage.store import catalog, incidents
from kreplay.storage.store.objects import Store, in_parallel
from kreplay.storage.store.retention import Inventory
from kreplay.tools.demo.broker import MockBroker

DAY = 86_400


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    broker = MockBroker()
    with Lab(tmp_path_factory.mktemp("minio"), broker) as lab:
        yield Minio(lab)
    broker.close()


@pytest.fixture
def s3(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return Store(f"{server.url}-{uuid.uuid4().hex}")


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else Store(str(tmp_path / "objects"), create=True)


def test_an_archive_is_listed_kept_and_expired_in_s3(s3, tmp_path, monkeypatch):
    archive = ScriptedArchive(tmp_path, monkeypatch, store=s3).finished(60)
    first, *others = archive.indexes()
    assert index.services(s3) == ["tiny"] and first.messages + sum(it.messages for it in others) == 60
    catalog.keep(s3, catalog.load(s3, first.fixture[:6]).id)
    assert expiry.expire(s3, "tiny/", float("inf")).segments == 1 + len(others)
    assert s3.keys("") == [catalog.key_of(first.fixture)]


def keep(store, incident, days_ago, service="tiny", source="sidecar"):
    """A fixture as a sidecar stores it, with a result and a replay."""
    when, number = time.time() - days_ago * DAY, len(store.keys("fixtures/"))
    fixture = made([step(number, padding=10_000)])
    fixture = replace(fixture, header=structs.replace(fixture.header, time=when))
    occurrence = incidents.Occurrence(incident * 16, service, f"run-{number}", when)
    kept = incidents.add(store, source, occurrence, lambda _: fixture)[1]
    for key in (f"results/{number}.json", f"replays/{number}/events/1.json", f"audit/{number}.json"):
        store.put(key, json.dumps({"format": 1, "fixture": kept.id}).encode())
    return kept.id


def everything(store):
    return {key: store.get(key) for key in store.keys("")}


def prune(store, days=None, most_bytes=None, service=None):
    inventory = Inventory(store)
    plan = inventory.pruning(days and time.time() - days * DAY, most_bytes, service)
    inventory.carry_out(plan)
    return [it["id"] for it in plan.as_json()["fixtures"]]


def listed(store):
    return {it.id[0]: [kept.id for kept in it.fixtures] for it in incidents.list_incidents(store)}


def test_objects_come_back_as_they_went_in(store):
    store.check()
    objects = {"a/empty": b"", "a/b c+ü.json": b"\0\xff", "a/large": os.urandom(11 << 20), "ab/other": b"1"}
    for key, data in objects.items():
        store.put(key, data)
    assert everything(store) == objects
    assert [it.size for it in store.listing("a/")] == [2, 0, 11 << 20]
    with pytest.raises(OverflowError):
        store.get("a/large", 1 << 20)
    for _ in range(2):
        store.delete("a/large")
    assert store.get("a/large") is None
    assert store.keys("nothing/") == []


def test_a_listing_goes_past_the_first_page(store):
    keys = [f"many/{number:04}" for number in range(1_010)]  # S3 gives 1,000 at a time
    in_parallel(lambda key: store.put(key, b""), keys)
    assert store.keys("many/") == keys


def test_of_racing_conditional_puts_one_wins_and_all_hear_of_it(store):
    with ThreadPoolExecutor(8) as pool:
        heard = set(pool.map(lambda number: store.put_once("once", b"%d" % number), range(8)))
    assert heard == {store.get("once")}
    assert {store.put_once("once", b"late")} == heard


def test_a_fixture_is_found_by_prefix_and_by_url(store):
    fixture_id = keep(store, "a", 0)
    assert catalog.open_fixture(fixture_id[:6].upper(), store.url).id == fixture_id
    assert catalog.open_fixture(store.uri(catalog.key_of(fixture_id)), "").id == fixture_id
    with pytest.raises(NotFound):
        catalog.load(store, "0" * 20)


def test_pruning_by_age_takes_results_along_and_an_incident_with_its_last_fixture(store):
    ended, old, young = keep(store, "a", 50), keep(store, "b", 40), keep(store, "b", 1)
    incidents.add(store, "another", incidents.Occurrence("a" * 16, "tiny", "only counted", time.time()))
    foreign = {"fixtures/notes.txt": b"mine", "results/report.json": b"[1]", "incidents/a.json": b"?"}
    for key, data in foreign.items():
        store.put(key, data)
    assert prune(store, days=30) == [ended, old]
    assert listed(store) == {"b": [young]}
    left = everything(store)
    assert foreign.items() <= left.items()
    assert [key for key, data in left.items() if old.encode() in data] == ["audit/1.json"]
    assert store.keys(f"incidents/{'a' * 16}/") == []
    assert prune(store, days=30) == []
    assert everything(store) == left


def test_pruning_by_size_takes_the_oldest_of_the_chosen_service(store):
    other, second, first, third = keep(store, "c", 9, "other"), *(keep(store, "a", days) for days in (2, 3, 1))
    assert prune(store, most_bytes=15_000, service="TINY") == [first, second]
    assert listed(store) == {"a": [third], "c": [other]}


def test_a_fixture_that_arrives_during_a_removal_stays_listed(store):
    keep(store, "a", 50)
    inventory = Inventory(store)
    plan = inventory.pruning(time.time() - DAY, None)
    arrived = keep(store, "a", 0)
    inventory.carry_out(plan)
    assert listed(store) == {"a": [arrived]}


def test_pruning_mends_a_tally_whose_fixture_has_gone(store):
    gone, there = keep(store, "a", 1), keep(store, "a", 0)
    store.delete(catalog.key_of(gone))
    assert prune(store, days=30) == []
    assert listed(store) == {"a": [there]}
    assert store.keys("results/") == ["results/1.json"]


def test_deleting_an_incident_or_one_of_its_fixtures(store):
    one, two, three = (keep(store, "a", 0, source=source) for source in "xyz")
    other = keep(store, "b", 0)

    def delete(reference, whole):
        inventory = Inventory(store)
        inventory.carry_out(inventory.deletion([reference], whole))

    delete(one[:8], whole=False)
    assert listed(store) == {"a": [two, three], "b": [other]}
    delete(two, whole=True)
    assert listed(store) == {"b": [other]}
    for reference, error in ((two, NotFound), ("", UsageError), ("../fixtures", UsageError)):
        with pytest.raises(error):
            delete(reference, whole=True)
    delete("b" * 16, whole=True)
    assert {key.partition("/")[0] for key in store.keys("")} == {"audit"}


def test_an_update_does_not_lose_a_write_that_came_in_between(s3):
    s3.put("tally", b"a")

    def change(data):
        if data == b"a":
            s3.put("tally", b"b")  # so the first attempt meets 412
        return data + b"!"

    s3.update("tally", change)
    s3.update("absent", change)
    assert everything(s3) == {"tally": b"b!"}


@pytest.fixture
def refusals(s3, server, monkeypatch):
    """A proxy before MinIO, which answers the next puts with the statuses in this list."""
    statuses = []

    class Proxy(BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT" and statuses:
                status, headers, data = statuses.pop(0), [("Content-Length", "0")], b""
            else:
                connection = http.client.HTTPConnection("127.0.0.1", server.port)
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                status, headers, data = reply.status, reply.getheaders(), reply.read()
                connection.close()
            self.send_response_only(status)
            for name, value in [*headers, ("Connection", "close")]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_PUT

    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{proxy.server_port}")
    yield statuses
    proxy.shutdown()
    proxy.server_close()


@pytest.mark.parametrize("status", [409, 412, 503])
def test_a_conditional_put_is_tried_again_when_the_other_write_came_to_nothing(s3, refusals, status):
    refusals += [status, status]
    assert s3.put_once("once", b"mine") == b"mine" == s3.get("once")
    assert refusals == []


def test_endless_conflicts_end_as_unreachable(s3, refusals):
    refusals += [409] * 100
    with pytest.raises(Unreachable, match="other writes"):
        s3.put_once("once", b"mine")


@pytest.mark.parametrize(
    ("fault", "cause"), [("endpoint", "refused"), ("password", "SignatureDoesNotMatch"), ("bucket", "NoSuchBucket")]
)
def test_an_unusable_store_names_the_cause_and_is_never_taken_for_empty(s3, monkeypatch, fault, cause):
    if fault == "endpoint":
        monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    elif fault == "password":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-password")
    store = Store("s3://mistyped/kreplay") if fault == "bucket" else s3
    uses = store.check, lambda: store.get("k"), lambda: store.put("k", b""), lambda: store.put_once("k", b"")
    for use in (*uses, lambda: store.keys("k/")):
        with pytest.raises(Unreachable, match=cause) as raised:
            use()
        assert "-password" not in raised.value.message


def test_a_folder_that_cannot_be_a_store(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(Unreachable, match="cannot use the store"):
        Store(str(tmp_path / "file" / "below"), create=True).put("k", b"")
    with pytest.raises(NotFound):
        Store(str(tmp_path / "absent"))


def test_the_commands_on_s3(lab, s3, server):
    where, env = ("--store", s3.url), server.env
    sidecar = lab.start("sidecar", *KREPLAY, "sidecar", "--spool", lab.spool, *where, env=env)
    sidecar.wait_for_line("draining")
    build = lab.build("for event in events(): out(event)")
    lab.feed([1, 2])
    lab.run(build)
    wait_for(lambda: sidecar.log, lambda: incidents.list_incidents(s3))

    status, (row,) = lab.ask("list", *where, env=env)
    assert (status, row["uri"]) == (0, f"{s3.url}/fixtures/{row['id']}.kreplay")
    status, report = lab.ask("replay", row["uri"], "--build", build.folder, "--", *build.command, env=env)
    assert (status, report["verdict"], report["outputs"]["identical"]) == (1, "still_failing", 2)

    old, before = keep(s3, "a", 40), everything(s3)
    status, planned = lab.ask("prune", *where, "--older-than", "30 Days", "--dry-run", env=env)
    assert (status, [it["id"] for it in planned["fixtures"]], planned["results"]) == (0, [old], 1)
    assert everything(s3) == before
    assert lab.ask("prune", *where, "--older-than=30d", "--max-size=1GiB", env=env) == (0, planned | {"dry_run": False})
    assert "Removed 1 fixture, 1 whole incident" in lab.kreplay("delete", row["id"][:8], *where, env=env).stdout
    assert s3.keys("fixtures/") == s3.keys("incidents/") == []

    status, answer = lab.ask("list", *where, env=env | {"AWS_ENDPOINT": f"http://127.0.0.1:{free_port()}"})
    assert (status, answer["error"]["code"]) == (3, "unreachable")


@pytest.mark.parametrize("limit", [(), ("--older-than", "30"), ("--older-than", "1m"), ("--max-size", "-1GB")])
def test_prune_refuses_a_limit_that_is_missing_or_ambiguous(lab, limit):
    keep(lab.store, "a", 400)
    status, answer = lab.ask("prune", "--store", lab.store.url, *limit)
    assert (status, answer["error"]["code"], len(lab.incidents())) == (2, "usage", 1)
