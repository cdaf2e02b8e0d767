import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openapi_spec_validator import validate
from support.lab import KREPLAY
from support.samples import fixture_of
from support.servers import wait_for
from support.studio import DOCUMENT, payments, serve, stored

from kreplay.model.records import Failure, Gap
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.builds import Build
from kreplay.server.jobs.dispatch import TopicDispatcher
from kreplay.storage.store import catalog, fixtures


def ended(api, replay_id):
    wait_for("its end", lambda: api.get(f"/replays/{replay_id}").json["state"] in ("completed", "failed"))
    return api.get(f"/replays/{replay_id}/result").json


@pytest.fixture
def api(lab, monkeypatch):
    # On a busy machine, listing even a small store can be slow enough for Studio to serve it from its cache.
    monkeypatch.setattr("kreplay.server.studio.caches._QUICK_SECONDS", float("inf"))
    (lab.folder / "build").mkdir()
    return serve(lab, {"live": Build("live", lab.folder / "build")})


def test_the_document_is_valid_and_served(api):
    served = api.get("/openapi.json").json
    validate(served)
    assert served["paths"].keys() == DOCUMENT["paths"].keys()


def test_incidents_are_searched_and_paged(lab, api):
    for n in range(7):
        fixture = fixture_of([n], [Gap(1)] * (n == 3), Failure("crash", f"Error{n}", "Odd" if n % 2 else "even"))
        stored(lab.store, fixture, "ledger", time=100 + n // 2)
    pages = api.pages("/incidents?limit=3")
    assert [len(page) for page in pages] == [3, 3, 1] and pages[0][0]["failure"]["type"] == "Error6"
    assert len({item["id"] for page in pages for item in page}) == 7
    [odd] = api.pages("/incidents?search=ODD+ledger&replayable_only=true")
    assert [item["failure"]["type"] for item in odd] == ["Error5", "Error1"]
    assert api.pages("/incidents?q=nothing") == api.pages("/incidents?service=other") == [[]]


def test_a_fixture_is_read_verified_and_downloaded(lab, api):
    fixture = stored(lab.store, fixture_of([{"n": n} for n in range(9)]), "ledger")
    assert api.get(f"/fixtures/{fixture[:6]}").json["records"] == 11
    records = [record for page in api.pages(f"/fixtures/{fixture}/records?limit=4") for record in page]
    assert [it["seq"] for it in records] == list(range(11)) and records[-1]["messages"][0]["value"]["json"] == {"n": 8}
    data = api.get(f"/fixtures/{fixture}/download").body
    assert fixtures.decode(io.BytesIO(data), "it").id == fixture
    assert api.get(f"/fixtures/{fixture}/verify").json["status"] == "consistent"
    lab.store.put(catalog.key_of(fixture), data[:-20])
    assert api.get(f"/fixtures/{fixture}/verify").json["status"] == "incomplete"
    lab.store.delete(catalog.key_of(fixture))
    assert api.get(f"/fixtures/{fixture}/records").problem == (404, "not_found")


def test_a_replay_from_creation_to_its_lineage(lab):
    recording, builds = payments(lab)
    api, asked = serve(lab, builds), {"fixture": recording.fixture.id, "build": "fix", "reason": "why"}
    tried = api.post("/replays", asked | {"dry_run": True})
    assert (tried.status, tried.json["dry_run"], api.pages("/replays?limit=1")) == (200, True, [[]])
    made, again = (api.post("/replays", asked, headers={"Idempotency-Key": "k"}) for _ in range(2))
    replay = made.json["replay_id"]
    assert (made.status, again.status, again.json["replay_id"]) == (201, 200, replay)
    assert api.post("/replays", asked | {"build": "live", "idempotency_key": "k"}).problem == (409, "conflict")
    assert api.get(f"/replays/{replay}/result").problem == (409, "conflict")
    assert api.post(f"/replays/{replay}/submit").status == 202
    assert ended(api, replay)["verdict"] == "fixed"
    assert api.post(f"/replays/{replay}/reviews", {"metric": "failures", "mark": "improved"}).status == 201
    assert api.post(f"/replays/{replay}/reviews", {"metric": "dead_letters", "mark": "improved"}).status == 404
    assert api.post(f"/replays/{replay}/cancel").problem == (409, "conflict")

    child = api.post("/replays", asked | {"parent": replay}).json["replay_id"]
    assert api.post(f"/replays/{child}/cancel").json["state"] == "cancelled"
    assert api.get(f"/replays/{child}/result").json["evidence"] is None
    assert api.send("GET", f"/replays/{child}").status == 200
    assert {"from": replay, "to": child, "kind": "followed"} in api.get(f"/replays/{child}/lineage").json["edges"]
    assert [page[0]["replay_id"] for page in api.pages("/replays?limit=1")] == [child, replay]
    actions = [entry["action"] for page in api.pages("/audit?limit=2") for entry in page]
    assert actions == ["cancel", "create", "review", "submit", "create"]


def test_with_a_broker_it_knows_the_workers_builds_and_leaves_the_replay_to_it(own_broker_lab):
    lab = own_broker_lab
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        lab.broker.create_topic(topic)
    recording, builds = payments(lab)
    options = ["--store", lab.store.url, "--bootstrap", lab.broker.address, "--allow", "header:trace"]
    lab.start("worker", *KREPLAY, "worker", *options, "--build", f"fix={builds['fix'].folder}")
    api = serve(lab, topic=TopicDispatcher({"bootstrap.servers": lab.broker.address}))
    assert wait_for("the worker's builds", lambda: api.get("/builds").json["items"]) == [{"name": "fix"}]
    made = api.post("/replays", {"fixture": recording.fixture.id, "build": "fix"}).json
    assert made["configuration"]["rules"] == ["header:trace"]
    api.post(f"/replays/{made['replay_id']}/submit")
    assert ended(api, made["replay_id"])["verdict"] == "fixed"
    assert wait_for("the result", lambda: lab.read(RESULTS_TOPIC))[0].key().decode() == made["replay_id"]


def test_what_was_queued_is_resumed_after_a_restart(lab):
    recording, builds = payments(lab)
    first = serve(lab, builds, topic=lambda replay: None)
    replay = first.post("/replays", {"fixture": recording.fixture.id, "build": "live"}).json["replay_id"]
    assert first.post(f"/replays/{replay}/submit").json["state"] == "queued"
    assert ended(serve(lab, builds), replay)["verdict"] == "still_failing"


def test_bad_input(lab, api):
    good = {"fixture": stored(lab.store, fixture_of([1]), "ledger"), "build": "live"}
    gap = stored(lab.store, fixture_of([1], [Gap(2)]), "other")
    cases = [
        (api.get("/incidents?limit=501"), 400, "limit"),
        (api.get("/incidents?limit=many"), 400, "limit"),
        (api.get("/incidents?cursor=%ff"), 400, "cursor"),
        (api.get("/incidents?replayable=1"), 400, "replayable_only"),
        (api.get(f"/fixtures/{gap}/records?cursor=abc"), 400, "cursor"),
        (api.get("/fixtures/..%5c"), 404, "no such fixture"),
        (api.get("/replays/abcdef"), 404, "no such replay"),
        (api.get("/nothing"), 404, "openapi.json"),
        (api.send("DELETE", "/api/v1/replays"), 405, "DELETE"),
        (api.post("/replays", b"[" * 50_000), 400, "not a JSON object"),
        (api.post("/replays", b" " * 70_000), 413, "64 KiB"),
        (api.post("/replays", {"fixture": good["fixture"]}), 400, "build"),
        (api.post("/replays", good | {"dryrun": True}), 400, "Did you mean dry_run"),
        (api.post("/replays", good | {"dry_run": "no"}), 400, "dry_run"),
        (api.post("/replays", good | {"fixture": "s3://bucket/x"}), 400, "not an id"),
        (api.post("/replays", good | {"build": "other"}), 404, "live"),
        (api.post("/replays", good | {"allow": ["all"]}), 400, "not a rule"),
        (api.post("/replays", good | {"metrics": ["x"]}), 400, "not a metric"),
        (api.post("/replays", good | {"fixture": gap}), 422, "lacks records"),
    ]
    for reply, status, words in cases:
        assert (reply.status, words in reply.body.decode()) == (status, True) and reply.json["error"]["hint"], reply
    assert lab.store.keys("replays/") == []


def test_no_body_is_an_error_of_the_server(lab, api):
    good = {"fixture": stored(lab.store, fixture_of([1]), "ledger"), "build": "live"}
    texts = st.text(max_size=8) | st.just("\ud800")
    values = st.recursive(
        texts | st.integers() | st.none(), lambda it: st.lists(it) | st.dictionaries(texts, it), max_leaves=3
    )
    names = st.sampled_from(sorted(DOCUMENT["components"]["schemas"]["NewReplay"]["properties"]))

    @given(st.dictionaries(names, values, max_size=2))
    def post(fields):
        assert api.post("/replays", good | fields).status < 500

    post()
