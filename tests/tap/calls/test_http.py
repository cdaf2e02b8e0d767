"""Every HTTP library against a real server: what it was told live, it is told in replay."""

import json
import ssl
import subprocess

import pytest
from support.dependencies import Server, borrowed, calls, python
from support.servers import free_port, program

from kreplay.tap.core import limits

# Each defines fetch(method, url, body) → status, a header, body.
CLIENTS = {
    "requests": """
import requests
session = requests.Session()
def fetch(method, url, body=None):
    response = session.request(method, url, data=body, timeout=0.7)
    return response.status_code, response.headers.get("X-Number"), response.text
""",
    "urllib3": """
import urllib3
pool = urllib3.PoolManager(timeout=0.7, retries=urllib3.Retry(connect=1, read=0, other=0))
def fetch(method, url, body=None):
    response = pool.request(method, url, body=body)
    return response.status, response.headers.get("X-Number"), response.data.decode()
""",
    "urllib": """
import gzip, urllib.request
def fetch(method, url, body=None):
    with urllib.request.urlopen(urllib.request.Request(url, body, method=method), timeout=0.7) as response:
        unpack = gzip.decompress if response.headers["Content-Encoding"] else bytes
        return response.status, response.headers["X-Number"], unpack(response.read()).decode()
""",
    "httpx": """
import httpx
client = httpx.Client(timeout=0.7, follow_redirects=True)
def fetch(method, url, body=None):
    response = client.request(method, url, content=body)
    return response.status_code, response.headers.get("X-Number"), response.text
""",
    "httpx async": """
import asyncio, httpx
loop, client = asyncio.new_event_loop(), httpx.AsyncClient(timeout=0.7, follow_redirects=True)
def fetch(method, url, body=None):
    response = loop.run_until_complete(client.request(method, url, content=body))
    return response.status_code, response.headers.get("X-Number"), response.text
""",
    "aiohttp": """
import asyncio, aiohttp
loop, sessions = asyncio.new_event_loop(), []
async def ask(method, url, body):
    if not sessions:
        sessions.append(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.7)))
    async with sessions[0].request(method, url, data=body) as response:
        return response.status, response.headers.get("X-Number"), await response.text()
def fetch(method, url, body=None):
    return loop.run_until_complete(ask(method, url, body))
""",
}
URL = 'URL = os.environ["URL"]\n'
ANYTHING = """
import re
for method, url, body in events():
    try:
        out(fetch(method, url, body and body.encode()))
    except Exception as error:
        worded = url.endswith(("slow", "nobody", "hang-up", "404"))
        out(type(error).__name__, worded and re.sub("0x[0-9a-f]+", "", str(error)))
"""
PATHS = "plain?a=1 gzip chunked until-close redirect status/404 status/204 slow stalls short reset hang-up garbage"


@pytest.fixture
def server(lab):
    return Server(lab)


def record(lab, server, client, body, feed=(1, 2, 3), *options, env=None, **more):
    environment = {"URL": server.url, **(env or {})}
    return lab.record(CLIENTS[client] + URL + body, feed, *options, env=environment, python=python(), **more)


@pytest.mark.parametrize("client", CLIENTS)
def test_answers_and_failures_replay(lab, server, client):
    feed = [["GET", f"{server.url}/{path}", None] for path in PATHS.split()]
    feed += [["POST", f"{server.url}/plain", "a body"], ["HEAD", f"{server.url}/plain", None]]
    feed += [["GET", f"http://127.0.0.1:{free_port()}/nobody", None]]
    recording = record(lab, server, client, ANYTHING, feed)
    seen = len(server.seen)
    report = recording.check(outputs=len(feed) + 1)
    assert len(server.seen) == seen and not report["blocked"]
    assert not [it for it in report["omissions"] if it["kind"] == "answer"]

    by_path = {json.loads(it.request_json)["url"].split("/", 3)[3]: it for it in calls(recording.fixture, "http")[::-1]}
    for path in ("plain?a=1", "gzip", "chunked", "until-close"):
        assert (
            json.loads(by_path[path].answer_json)["status"] == 200 and json.loads(by_path[path].received)["sent"] == 0
        )
    failures = {path: json.loads(by_path[path].error_json)["failure"] for path in ("slow", "nobody", "hang-up")}
    assert failures == {"slow": "timeout", "nobody": "refused", "hang-up": "closed"}
    assert [(it.operation, it.sent) for it in calls(recording.fixture, "http") if it.effect] == [("POST", b"a body")]


@pytest.mark.parametrize("client", ["requests", "httpx async", "aiohttp"])
def test_a_pool_that_connected_before_the_window(lab, server, client):
    body = """
for n in events():
    out(fetch("GET", f"{URL}/items/{n}"), fetch("PUT", f"{URL}/items/{n}", b"%d" % n))
    time.sleep(0.02)
"""
    recording = record(lab, server, client, body, range(40), "--window", 4)
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=8)


@pytest.mark.parametrize("client", ["requests", "urllib", "httpx", "aiohttp"])
def test_tls_and_a_certificate_that_is_not_trusted(lab, client):
    servers = []
    for name in ("trusted", "stranger"):
        key, certificate = lab.folder / f"{name}.key", lab.folder / f"{name}.crt"
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command = [program("openssl"), "req", "-x509", *kind, *subject, "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        servers.append(Server(lab, context))
    env = dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(lab.folder / "trusted.crt"))
    recording = record(lab, servers[0], client, ANYTHING, [["GET", f"{it.url}/", None] for it in servers], env=env)
    (lab.folder / "trusted.crt").unlink()  # as on the machine of whoever replays
    recording.check(outputs=2)
    good, bad = calls(recording.fixture, "http")
    assert json.loads(good.answer_json)["status"] == 200 and json.loads(bad.error_json)["failure"] == "tls"


def test_changed_builds(lab, server):
    body = """
for path, n in events():
    status, _, text = fetch("GET", f"{URL}/{path}")
    assert status == 200
    fetch("POST", f"{URL}/orders/{n}/paid", text.encode())
    out(status)
"""
    feed = [["default", 1], ["plain", 2], ["status/503", 3]]
    recording = record(lab, server, "requests", body, feed, boom=False)
    recording.check(outputs=4)
    seen = len(server.seen)

    def replay(instead, *more):
        return recording.replay(recording.edited("    assert status == 200\n", f"    {instead}\n", *more))

    skips = replay("if status != 200: continue")
    assert (skips.verdict.word, borrowed(skips)) == ("fixed", [])
    falls_back = replay('if status != 200: text = fetch("GET", f"{URL}/default")[2]')
    assert falls_back.verdict.word == "fixed" and "may depend on" in falls_back.as_json()["notes"][0]
    assert [line.partition(": ")[0].split()[3:] for line in borrowed(falls_back)] == [
        ["GET", f"{server.url}/default"],
        ["POST", f"{server.url}/orders/*/paid"],
    ]
    retries = replay('assert status == 200 or fetch("GET", f"{URL}/{path}")[0] == 200')
    assert retries.verdict.word == "incomplete" and borrowed(retries)
    for call in ('fetch("GET", f"{URL}/other")', 'fetch("POST", f"{URL}/alerts")'):
        swallowed = replay(f"try: status == 200 or {call}\n    except BaseException: pass").as_json()
        assert swallowed["verdict"] == "incomplete" and server.url in swallowed["needed"]
    sends_more = replay("pass", "text.encode())", 'text.encode() + b"!")').as_json()
    assert (sends_more["verdict"], sends_more["difference"]["destination"]) == ("diverged", "http POST")
    assert len(server.seen) == seen


def test_a_fix_may_change_the_library(lab, server):
    body = 'for path in events():\n    out(fetch("POST", f"{URL}/{path}", b"x"))\n'
    recording = record(lab, server, "requests", body, ["plain", "gzip", "chunked"])
    for other in ("httpx", "aiohttp"):
        outputs = recording.replay(recording.edited(CLIENTS["requests"], CLIENTS[other])).as_json()["outputs"]
        assert outputs["identical"] == outputs["compared"] == 6


def test_credentials_stay_out_of_the_recording(lab, server):
    body = """
KEY, HOOK = os.environ["MAPS_API_KEY"], os.environ["ALERT_WEBHOOK_URL"]
for n in events():
    form = {"client_id": "tiny", "client_secret": "typed/in+the=code"}
    token = session.post(f"{URL}/token", data=form).json()["access_token"]
    asked = session.get(f"{URL}/geo", params={"k": KEY, "t": token, "api_key": "literal-key", "page_token": n},
                        headers={"Authorization": "Bearer " + token})
    session.post(URL.replace("//", "//me:in-the-url@") + "/log", json={"password": "in-the-body", "n": n, "k": KEY})
    session.post(HOOK, files={"report": b"contents"})
    out(asked.json())
"""
    env = {"MAPS_API_KEY": "from/the+environment", "ALERT_WEBHOOK_URL": f"{server.url}/hooks/T0-unguessable"}
    recording = record(lab, server, "requests", body, env=env)
    stored = repr(list(recording.fixture.all_records()))
    for secret in ("typed", "issued-", "baked-", "literal-key", "in-the-url", "in-the-body", "the+env", "the%2Benv"):
        assert secret not in stored
    assert "unguessable" not in stored and "page_token=2" in stored and "issued-" in repr(server.seen)
    recording.check(outputs=12)
    assert not borrowed(recording.replay())


@pytest.mark.parametrize("client", CLIENTS)
def test_large_bodies_reach_both_sides_whole(lab, server, client):
    body = """
for size in events():
    out(fetch("POST", f"{URL}/plain", b"y" * size)[2], len(fetch("GET", f"{URL}/large/{size}")[2]))
"""
    sizes = [limits.CALL_BODY_BYTES, 3 * limits.CALL_BODY_BYTES]
    recording = record(lab, server, client, body, sizes)
    told = [json.loads(it.value()) for it in lab.read(lab.out)]
    assert [[json.loads(text)["sent"], length] for text, length in told] == [[size, size] for size in sizes]
    report = recording.replay().as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("incomplete", 3), report
    assert "too large to record" in report["needed"] and "larger than" in report["omissions"][0]["reason"]


def test_bodies_that_are_streamed_or_left_unread(lab, server):
    body = """
import urllib.request
kept = []
for n in events():
    kept.append(response := session.get(f"{URL}/stalls", stream=True))
    out(next(response.iter_content(4)), session.post(f"{URL}/plain", data=iter([b"ab", b"c"])).json())
    if n == 2:
        urllib.request.urlopen(f"{URL}/status/404")
"""
    recording = record(lab, server, "requests", body)
    report = recording.check(outputs=4)
    assert report["failure"]["type"] == "HTTPError" and "streamed" in repr(report["omissions"])
    greedy = recording.replay(recording.edited("next(response.iter_content(4))", "response.content")).as_json()
    assert greedy["verdict"] == "incomplete" and "did not read" in greedy["needed"]
    opens = '        urllib.request.urlopen(f"{URL}/status/404")\n'
    reads = f"        try: {opens.strip()}\n        except OSError as error: assert json.load(error)['number']\n"
    assert recording.replay(recording.edited(opens, reads)).verdict.word == "fixed"


SIDE_BY_SIDE = {
    "requests": """
from concurrent.futures import ThreadPoolExecutor
for n in events():
    with ThreadPoolExecutor(3) as threads:
        out(list(threads.map(lambda ms: fetch("POST", f"{URL}/after/{ms}"), (200, 0, 100))))
""",
    "httpx async": """
async def one(ms):
    try:
        out(ms, (await asyncio.wait_for(client.post(f"{URL}/after/{ms}"), 0.4)).text)
    except asyncio.TimeoutError:
        out(ms, "gave up")
async def all_of_them():
    await asyncio.gather(*map(one, (200, 0, 600, 100)))
for n in events():
    loop.run_until_complete(all_of_them())
""",
    "aiohttp": """
async def one(ms):
    out(await ask("POST", f"{URL}/after/{ms}", None))
async def all_of_them():
    await asyncio.gather(*map(one, (200, 0, 100)))
for n in events():
    loop.run_until_complete(all_of_them())
""",
}


@pytest.mark.parametrize("client", SIDE_BY_SIDE)
def test_calls_side_by_side_end_in_the_recorded_order(lab, server, client):
    record(lab, server, client, SIDE_BY_SIDE[client], [1, 2]).check(outputs=8)


def test_telemetry_is_neither_recorded_nor_needed(lab, server):
    body = """
import prometheus_client
for n in events():
    try:
        prometheus_client.push_to_gateway(URL, "tiny", prometheus_client.REGISTRY)
    except OSError:
        pass
    out(n)
"""
    recording = lab.record(URL + body, env={"URL": server.url})
    assert len(server.seen) == 3 and not calls(recording.fixture, "http")
    assert recording.check(outputs=3)["blocked"]


def test_no_seam_is_loaded_before_its_library(lab):
    recording = lab.record("""
        for n in events():
            out([name for name in sys.modules if ".seams.dependencies." in name])
    """)
    assert recording.fixture.steps and {message.value() for message in lab.read(lab.out)} == {b"[]"}
