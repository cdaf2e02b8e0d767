"""A redacted fixture holds none of the values, and still replays."""

import json
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from redis import Redis
from support.clients import with_quix
from support.lab import BARE_PRELUDE

from kreplay.diff.diff import diff
from kreplay.model.rules import Rules
from kreplay.privacy import RedactionRules, redact

KEY = b"a key for the tests only"
PEOPLE = [
    {"customer": {"email": f"{first.lower()}.{number}@mailbox.org", "name": f"{first} {last}"}, "amount": number}
    for number, (first, last) in enumerate(
        [("Zoë", "Quillfeather"), ("Ingrid", "Vanterpool"), ("Tobias", "Okonkwo")] * 20
    )
]
SECRETS = ("quillfeather", "vanterpool", "okonkwo", "ingrid", "tobias", "mailbox")
RULES = RedactionRules(fields=("customer.email", "customer.name", "phone"), headers=("x-user",))


def leaks(fixture, secrets=SECRETS):
    everything = repr(list(fixture.all_records())).lower()
    return [secret for secret in secrets if secret in everything]


def redacted(recording, rules=RULES):
    return replace(recording, fixture=redact(recording.fixture, rules, KEY))


@pytest.fixture
def directory():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps({"asked": unquote(self.path[8:]), "phone": "+44 7700 900123"}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_inputs_outputs_answers_state_and_failure_change_together(lab, directory):
    service = """
        from urllib.parse import quote
        from urllib.request import urlopen

        totals, seen = {}, []
        for message in messages():
            event = json.loads(message.value())
            name, email = event["customer"]["name"], event["customer"]["email"]
            if event["amount"] is None:
                producer.flush()
                raise ValueError(f"no amount from {name} in {message.value()!r}")
            totals[name] = totals.get(name, 0) + event["amount"]
            seen.append("to:" + email)
            found = json.load(urlopen(os.environ["DIRECTORY"] + "/people/" + quote(email)))
            out({"greeting": f"Dear {name.upper()}", "surname": name.split()[1], "total": totals[name],
                 "domain": email.split("@")[1], "call": found["phone"], "to": found["asked"],
                 "before": seen[-9:][0], "by": dict(message.headers())["x-user"].decode(),
                 "key": message.key().decode()})
            time.sleep(0.01)
    """
    feed = [
        ({"value": it, "key": it["customer"]["email"], "headers": {"x-user": "clerk-wexford"}},)
        for it in [*PEOPLE, PEOPLE[0] | {"amount": None}]
    ]
    recording = lab.record(service, feed, "--window", "5", boom=False, env={"DIRECTORY": directory})
    assert recording.fixture.start == "snapshot"
    secrets = (*SECRETS, "900123", "wexford")
    assert leaks(recording.fixture, secrets) == list(secrets)

    twin = redacted(recording)
    assert leaks(twin.fixture, secrets) == []
    report = twin.replay().as_json()
    assert report["verdict"] == "still_failing", report
    assert 5 <= report["outputs"]["compared"] == report["outputs"]["identical"], report
    assert report["failure"]["message"] == twin.fixture.failure.message
    assert [it["kind"] for it in report["omissions"]] == ["redacted"]
    assert report["notes"] == []


def test_a_payload_that_does_not_decode_is_replaced_whole_and_still_fails(lab):
    torn = json.dumps(PEOPLE[1]).encode()[:-20]
    twin = redacted(lab.record("for event in events(): out(event['amount'])", [PEOPLE[0], torn], boom=False))
    assert leaks(twin.fixture) == []
    report = twin.replay().as_json()
    assert (report["verdict"], report["failure"]["type"]) == ("still_failing", "JSONDecodeError")
    assert f"payloads of {lab.into}" in [it["subject"] for it in report["omissions"]]


def test_rows_and_hashes_go_by_their_names(lab, redis):
    service = """
        import redis, sqlite3
        cache, db = redis.Redis.from_url(os.environ["REDIS"]), sqlite3.connect(os.environ["FILE"])
        for event in events():
            email = event["customer"]["email"]
            (phone,) = db.execute("SELECT phone FROM people WHERE id = ?", (event["amount"],)).fetchone()
            db.execute(f"INSERT INTO calls (who, at, phone) VALUES ('{email}', abs(?), ?)", (1, phone))
            db.commit()
            cache.hset("last:" + email, "number", phone)
            out(phone, cache.hget("desk", "phone").decode(), cache.get("mode").decode())
    """
    with closing(sqlite3.connect(lab.folder / "people.db")) as db:
        db.executescript("CREATE TABLE calls (who, at, phone); CREATE TABLE people (id, phone);")
        db.executescript("INSERT INTO people VALUES (0, '07700 900123'), (1, '07700 900456')")
    with Redis.from_url(redis.url) as cache:
        cache.hset("desk", "phone", "020 7946 0958"), cache.set("mode", "open")
    recording = lab.record(service, PEOPLE[:2], env={"REDIS": redis.url, "FILE": str(lab.folder / "people.db")})
    secrets = ("900123", "900456", "7946 0958", "mailbox")
    assert leaks(recording.fixture, secrets) == list(secrets)
    twin = redacted(recording)
    assert leaks(twin.fixture, secrets) == []
    report = twin.replay().as_json()
    assert report["verdict"] == "still_failing" and 8 <= report["outputs"]["compared"] == report["outputs"]["identical"]
    assert json.loads(twin.fixture.steps[-2].effects[-1].value)[2] == "open"


def test_the_report_says_when_redaction_changed_the_outcome(lab):
    recording = lab.record(
        "for event in events(): assert 'Vanter' not in event['customer']['name']", PEOPLE[:2], boom=False
    )
    assert recording.replay().as_json()["verdict"] == "still_failing"
    twin = redacted(recording)
    report = twin.replay().as_json()
    assert report["verdict"] == "incomplete"
    assert report["notes"][0].startswith("Redaction changed the outcome")
    assert "is redacted" in twin.replay(twin.edited("assert", "x = 1; assert")).as_json()["notes"][0]


def test_a_fix_is_verified_on_a_redacted_fixture(lab):
    service = """
        for event in events():
            name, amount = event["customer"]["name"], event["amount"]
            out(name, amount + 1)
    """
    twin = redacted(lab.record(service, [*PEOPLE[:5], PEOPLE[5] | {"amount": None}], boom=False))
    guard = "amount + 1 if isinstance(amount, int | float) else None"
    fixed = twin.edited("amount + 1", guard, 'event["customer"]["name"]', '(event["customer"] or {}).get("name")')
    report = diff(twin.fixture, twin.build, fixed, Rules(), budget=60).as_json()
    assert report["verdict"] == "fixed", report["variants"]


def test_the_stores_of_quix_streams(lab):
    service = """
        import tempfile
        from quixstreams import Application
        from quixstreams.models import TopicAdmin, TopicConfig, TopicManager

        class Admin(TopicAdmin):
            def inspect_topics(self, topic_names, timeout=30):  # the mock cluster describes no settings
                return dict.fromkeys(topic_names, TopicConfig(1, 1, {"retention.ms": "-1"}))

        def handle(event, state):
            if event == "boom":
                raise Boom("the end")
            before = state.get("last")
            state.set("last", event)
            time.sleep(0.03)
            return before

        address = SERVERS["bootstrap.servers"]
        app = Application(address, consumer_group=IN, auto_offset_reset="earliest", commit_every=3,
                          state_dir=tempfile.gettempdir() + "/state", use_changelog_topics=False,
                          topic_manager=TopicManager(Admin(address), IN, auto_create_topics=False))
        app.dataframe(app.topic(IN)).apply(handle, stateful=True).to_topic(app.topic(OUT))
        app.run()
    """
    feed = [({"value": it, "key": it["customer"]["name"]},) for it in PEOPLE] + [({"value": "boom", "key": "k"},)]
    recording = lab.record(service, feed, "--window", "5", boom=False, prelude=BARE_PRELUDE, python=with_quix())
    assert "Vanterpool" in recording.fixture.snapshot.state_json
    twin = redacted(recording)
    assert leaks(twin.fixture) == []
    report = twin.replay().as_json()
    assert report["verdict"] == "still_failing" and 5 <= report["outputs"]["compared"] == report["outputs"]["identical"]


def test_topics_left_out(lab):
    private, audit = lab.topic("private"), lab.topic("audit")
    service = f"""
        consumer.subscribe([IN, {private!r}])
        for event in events():
            out(event)
            producer.produce({audit!r}, "noted by Okonkwo")
            producer.flush()
            if event != 1:
                producer.produce(IN, "1", partition=0), producer.produce(IN, '"boom"', partition=0)
    """
    recording = lab.record(service, [({"topic": private, "value": PEOPLE[1]},)], boom=False)
    assert {"vanterpool", "okonkwo"} <= {*leaks(recording.fixture)}
    twin = redacted(recording, RedactionRules(omit=("*.private", "*.AUDIT")))
    assert leaks(twin.fixture) == [] and twin.fixture.message_count == 2
    report = twin.replay().as_json()
    assert (report["verdict"], report["difference"], report["rules"]) == ("still_failing", None, [f"topic:{audit}"])
    assert [it["subject"] for it in report["omissions"]] == [f"the topic {audit}", f"the topic {private}"]
