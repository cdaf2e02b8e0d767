import hashlib

import pytest
from support.samples import fixture_of
from support.studio import DOCUMENT, serve, stored

from kreplay.model.errors import UsageError
from kreplay.replay.builds import Build
from kreplay.server.studio.access import Caller, Tokens
from kreplay.server.studio.server import Server
from kreplay.storage.store import catalog

ADMIN, VIEWER, BILLING = "a" * 16, "v" * 16, "b" * 16
TOKENS = f"admin operator * {ADMIN}\nvera viewer ledger {VIEWER}\nbill operator billing-* {BILLING}\n"
ROUTES = [(method.upper(), path) for path, operations in DOCUMENT["paths"].items() for method in operations]


@pytest.fixture
def api(lab):
    (lab.folder / "build").mkdir()
    return serve(lab, {"live": Build("live", lab.folder / "build")}, TOKENS, ["kreplay.example"])


def test_every_route_needs_a_token_and_no_viewer_acts(api):
    for method, path in ROUTES:
        path = path.replace("{id}", "abcd")
        for token in (None, "x" * 16):
            assert api.as_(token).send(method, path).problem == (401, "unauthenticated")
        if method == "POST":
            assert api.as_(VIEWER).send(method, path, {"metric": "m", "mark": "explained"}).status == 403
    for page in ("/", "/replays", "/audit", "/fixtures/abcd", "/replays/abcd"):
        assert api.send("GET", page).status == 401
    refused = api.as_(ADMIN).get("/audit").json["items"]
    assert {(it["actor"], it["action"]) for it in refused} == {("vera", "refused")}
    assert api.as_(VIEWER).get("/audit").status == 403


def test_a_token_sees_only_its_services(lab, api):
    admin, bill = api.as_(ADMIN), api.as_(BILLING)
    services = ["billing-eu", "ledger", "billing-us", "ledger-2"]
    ids = {name: stored(lab.store, fixture_of([1]), name, 100 + n) for n, name in enumerate(services)}
    replay = admin.post("/replays", {"fixture": ids["ledger"], "build": "live", "actor": "else"}).json
    assert replay["actor"] == "admin"
    assert [page[0]["service"] for page in bill.pages("/incidents?limit=1")] == ["billing-us", "billing-eu"]
    borrowed = admin.get("/incidents?limit=2").json["next_cursor"]
    assert [it["service"] for it in bill.get(f"/incidents?cursor={borrowed}").json["items"]] == ["billing-eu"]
    assert bill.pages("/replays?limit=1") == bill.pages("/audit?limit=1") == [[]]
    assert b"ledger" not in bill.send("GET", "/").body

    for method, path in (*ROUTES, ("GET", "/fixtures/{id}"), ("GET", "/replays/{id}")):
        if "{id}" in path:
            theirs = ids["ledger"] if "fixtures" in path else replay["replay_id"]
            body = {"metric": "m", "mark": "explained"} if method == "POST" else None
            hidden, absent = (bill.send(method, path.replace("{id}", it), body) for it in (theirs, "0" * 20))
            assert (hidden.status, hidden.body) == (404, absent.body), path
    assert bill.post("/replays", {"fixture": ids["ledger"], "build": "live"}).status == 404
    lab.store.put(catalog.key_of(ids["ledger-2"]), b"damaged")
    assert [who.get(f"/fixtures/{ids['ledger-2']}").status for who in (admin, bill)] == [422, 404]


def test_a_token_is_withdrawn_without_a_restart(lab, api):
    assert api.as_(VIEWER).get("/incidents").status == 200
    (lab.folder / "tokens").write_text(TOKENS.replace("vera", "# vera"))
    assert [api.as_(token).get("/incidents").status for token in (VIEWER, ADMIN)] == [401, 200]
    (lab.folder / "tokens").write_text("half a line")
    assert api.as_(ADMIN).get("/incidents").status == 401


def test_foreign_hosts_and_sites_are_refused(lab):
    api = serve(lab)
    cross = {"Sec-Fetch-Site": "cross-site"}
    for headers in (
        {"Host": "other.example"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        cross,
    ):
        assert api.get("/incidents", headers=headers).problem == (403, "forbidden")
        assert api.post("/replays", {}, headers=headers).problem == (403, "forbidden")
    assert api.post("/replays", {}, headers={"Origin": api.url}).status == 400
    assert api.get("/incidents", headers={"Host": "localhost:9"}).status == 200
    link = cross | {"Sec-Fetch-Dest": "document"}
    page = api.send("GET", "/", headers=link)
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert api.get("/incidents", headers=link).status == 403


def test_signing_in(api):
    def sign_in(token, back):
        return api.send("POST", f"/sign-in?next={back}", f"token={token}".encode(), {"Host": "KReplay.example"})

    assert sign_in("wrong", "/").status == 401
    assert [sign_in(ADMIN, back).headers["Location"] for back in ("/audit", "//other.example")] == ["/audit", "/"]
    cookie = sign_in(ADMIN, "/").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    headers = {"Cookie": cookie.partition(";")[0]}
    assert api.get("/incidents", headers=headers).status == 200
    assert api.post("/replays", {}, headers=headers).status == 403


@pytest.mark.parametrize(
    "address, hosts, words",
    [("0.0.0.0:0", (), "--tokens"), ("[::]:0", (), "--tokens"), (":0", ["a.example"], "--tokens"), ("x", (), "8470")],
)
def test_it_does_not_listen_unguarded(address, hosts, words):
    with pytest.raises(UsageError) as refusal:
        Server(address, hosts=hosts)
    assert words in refusal.value.hint


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tokens_as_people_type_them(tmp_path, encoding):
    digest = hashlib.sha256(VIEWER.encode()).hexdigest().upper()
    text = f"# ours\r\n\r\n Ann\tOperator  Ledger , b-* {ADMIN} # on call\r\nvera viewer * SHA256:{digest}"
    (tmp_path / "tokens").write_bytes(text.encode(encoding))
    tokens = Tokens(tmp_path / "tokens")
    assert tokens.caller(ADMIN) == Caller("Ann", "operator", ("ledger", "b-*"))
    assert tokens.caller(VIEWER).name == "vera"


@pytest.mark.parametrize("text", ["", f"ann admin * {ADMIN}", "ann viewer * hunter2", f"a viewer * {ADMIN}\n" * 2])
def test_a_bad_file_of_tokens_is_refused_and_not_repeated(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(UsageError) as refusal:
        Tokens(tmp_path / "tokens")
    assert ADMIN not in refusal.value.message and "hunter2" not in refusal.value.message
