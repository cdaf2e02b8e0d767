"""Notices: what they hold, who sends them and how often, against a receiver on loopback."""

import json
import re
import threading
import time
from dataclasses import replace
from functools import partial

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from structlog.testing import capture_logs
from support.daemons import start_sidecar
from support.http_stubs import Receiver, use_only
from support.lab import KREPLAY
from support.samples import GOLDEN, fixture_of, message
from support.servers import free_port, wait_for
from support.studio import EVENTS, FIX, PAYMENTS, serve
from support.taps import Taps, metric

from kreplay.cli.webhooks import settings_from
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.model.records import Failure, Frame, Process
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC, Trigger
from kreplay.notify import notices, slack
from kreplay.notify.claims import Claims, Turn
from kreplay.notify.notifier import NoticeSettings, Notifier, export_metrics
from kreplay.notify.webhook import Webhook
from kreplay.replay.builds import Build
from kreplay.server.worker.handler import TriggerHandler
from kreplay.sidecar.main import Sidecar
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store, in_parallel
from kreplay.storage.store.retention import Inventory

STUDIO, PRIVATE = "https://studio.example.com/kreplay", "ingrid@example.com"


@pytest.fixture
def receiver(lab, monkeypatch):
    use_only(monkeypatch, {})
    return Receiver(lab)


def incident(service="tiny", age=0, topic="in", **failure):
    fields = {"kind": "crash", "type": "KeyError", "message": PRIVATE, "traceback": PRIVATE} | failure
    item = message({"email": PRIVATE}, 7, PRIVATE.encode(), {"user": PRIVATE.encode()}, topic)
    fixture = fixture_of([item], failure=Failure(**fields))
    header = structs.replace(fixture.header, time=time.time() - age)
    return replace(fixture, header=header, process=Process(service), id="ab" * 10)


def notifier(store, url, name="one", folder=None):
    metrics = Metrics("sidecar")
    export_metrics(metrics)
    made = Notifier(NoticeSettings(partial(Webhook, url), STUDIO), store, metrics, name, folder)
    made.metrics = metrics
    return made


def counted(sender, event="incident"):
    return [metric(sender, "webhooks_total", event=event, outcome=it) for it in ("sent", "retried", "failed")]


def announce(sender, fixture=None, rounds=1):
    sender.new_incident(fixture or incident())
    for _ in range(rounds):
        sender.deliver(everything=True)
    return sender


def later(monkeypatch, seconds):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + seconds)


def test_an_incident_says_what_failed_and_where_and_has_no_payload(lab, receiver):
    fixture = incident(frames=(Frame("wallets.py", 3, "pay", True),))
    announce(notifier(lab.store, receiver.url.replace("//", "//bot:p%40ss@")), fixture)
    [notice], [request] = receiver.accepted, receiver.requests
    assert (notice["event"], notice["service"], notice["url"]) == (
        "incident",
        "tiny",
        f"{STUDIO}/fixtures/{fixture.id}",
    )
    facts = [notice["incident"][name] for name in ("kind", "type", "where", "topic", "offset")]
    assert facts == ["crash", "KeyError", "wallets.py:3 in pay", "in", 7]
    assert (request.headers["Idempotency-Key"], request.headers["Authorization"]) == (
        notice["id"],
        "Basic Ym90OnBAc3M=",
    )
    assert "ingrid" not in json.dumps([notice, slack.message(notices.of_incident(fixture, STUDIO))])
    assert not [key for key in lab.store.keys("") if Receiver.SECRET in key + lab.store.get(key).decode()]


def test_a_replay_that_fails_is_told_by_its_code_alone(lab, receiver):
    sender, fixture = notifier(lab.store, receiver.url), catalog.save(lab.store, incident(age=2 * 86_400))
    build = lab.build(f"raise SystemExit({PRIVATE!r})", prelude="")
    handler = TriggerHandler(lab.store, {"live": Build("live", build.folder, ["no-such-program"])}, notifier=sender)
    asked = json.dumps({"fixture": fixture.id, "build": "live", "reason": PRIVATE}).encode()
    result = handler.handle(asked, "")
    handler.handle(b"not a trigger", "")
    sender.deliver()
    [notice] = receiver.accepted
    assert notice["replay"]["text"] == f"error: {result['error']['code']}"
    assert notice["url"] == f"{STUDIO}/replays/{result['failed_replay']}"
    assert "ingrid" not in json.dumps(notice) and result["error"]["message"] not in json.dumps(notice)


MARKUP = ["<!channel>", "<@U1>", "<https://example.com|here>", "@here", "`", "```", "\n", "*", "&", "&lt;", "\ud83d"]


@given(st.lists(st.sampled_from(MARKUP) | st.text(max_size=3), min_size=1).map("".join), st.sampled_from([1, 500]))
def test_recorded_text_stays_text_in_slack(text, times):
    text = f"x{text * times}"
    fixture = incident(text, topic=text, type=text, subject=text, frames=(Frame(text, 1, text, True),))
    body = json.loads(msgspec.json.encode(slack.message(notices.of_incident(fixture, STUDIO))))
    block = body["blocks"][0]["text"]
    assert block["verbatim"] and block["text"] == body["text"] and len(block["text"]) <= 3000
    assert re.sub("`[^`\n]+`", "CODE", block["text"]).split("\n") == [
        "*New incident* in CODE: crash, CODE, CODE",
        "At CODE",
        "On CODE, partition 0, offset 7",
        "CODE",
        f"<{STUDIO}/fixtures/{fixture.id}|Open in Studio>",
    ]
    assert not re.search(r"[<>]|@\w|&(?!amp;|lt;|gt;)", block["text"].rpartition("\n")[0])


def test_of_many_processes_one_sends_and_a_restart_does_not_repeat_it(lab, receiver):
    senders = [notifier(lab.store, receiver.url, f"pod-{number}") for number in range(12)]
    in_parallel(announce, senders)
    senders += [notifier(lab.store, receiver.url, name) for name in ("pod-0", "new-pod")]
    assert all(announce(sender).is_idle for sender in senders)
    assert len(receiver.requests) == 1
    announce(notifier(lab.store, f"{receiver.url}-of-another-team"))
    assert len(receiver.requests) == 2


def test_a_waiting_notice_survives_a_restart(lab, receiver):
    receiver.statuses = [503]
    announce(notifier(lab.store, receiver.url, folder=lab.folder))
    for _ in range(2):
        notifier(lab.store, receiver.url, folder=lab.folder).deliver()
    assert (len(receiver.requests), len(receiver.accepted)) == (2, 1) and not [*lab.folder.glob("*.notice")]


def test_another_process_sends_what_a_vanished_one_had_claimed(lab, receiver, monkeypatch):
    receiver.statuses = [503]
    announce(notifier(lab.store, receiver.url, "vanished"))
    other = announce(notifier(lab.store, receiver.url, "other"), rounds=20)
    assert receiver.accepted == [] and counted(other) == [0, 0, 0]
    later(monkeypatch, limits.WEBHOOK_CLAIM_SECONDS + 1)
    other.deliver(everything=True)
    assert len(receiver.accepted) == 1 and other.is_idle


def test_claims_run_out(lab, receiver, monkeypatch):
    receiver.statuses = [404] * 10
    for number in range(limits.WEBHOOK_CLAIMS + 2):
        assert counted(announce(notifier(lab.store, receiver.url, f"pod-{number}"))) == [0, 0, 1]
        later(monkeypatch, limits.WEBHOOK_CLAIM_SECONDS + 1)
    assert len(receiver.requests) == limits.WEBHOOK_CLAIMS


@pytest.mark.parametrize(
    ("statuses", "outcomes"),
    [([500, 429], [1, 2, 0]), ([503] * 50, [0, 5, 1]), ([404], [0, 0, 1]), ([302], [0, 0, 1]), (None, [0, 5, 1])],
)
def test_retries_are_bounded_and_the_url_is_in_no_log(lab, receiver, statuses, outcomes):
    receiver.statuses = list(statuses or ())
    url = receiver.url if statuses else f"http://127.0.0.1:{free_port()}/{Receiver.SECRET}"
    with capture_logs() as logged:
        sender = announce(notifier(lab.store, url), rounds=20)
    assert counted(sender) == outcomes and sender.is_idle
    assert len(receiver.requests) == (sum(outcomes) if statuses else 0)
    assert logged and not re.search(f"{Receiver.SECRET}|127.0.0.1", str(logged))


def test_retry_after_is_honoured(lab, receiver, monkeypatch):
    receiver.statuses, now = [429], time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    sender = announce(notifier(lab.store, receiver.url))
    for seconds, requests in ((29, 1), (2, 2)):
        now += seconds
        sender.deliver()
        assert len(receiver.requests) == requests


def test_a_store_that_stays_down_does_not_silence_a_notice(lab, receiver):
    (lab.folder / "file").touch()
    sender = announce(notifier(Store(str(lab.folder / "file/store"), create=True), receiver.url), rounds=20)
    assert len(receiver.accepted) == 1 and counted(sender) == [1, 5, 0]


def test_old_incidents_are_no_news_and_a_flood_is_bounded(lab, receiver, monkeypatch):
    monkeypatch.setattr(limits, "WEBHOOK_WAITING", 2)
    sender = announce(notifier(lab.store, receiver.url), incident(age=2 * 86_400))
    for number in range(3):
        sender.new_incident(incident(type=f"Error{number}"))
    sender.deliver()
    assert counted(sender) == [2, 0, 1]


def test_an_incident_that_returns_after_it_was_deleted_is_announced_again(lab, receiver):
    fixture = catalog.save(lab.store, incident())
    announce(notifier(lab.store, receiver.url), fixture)
    inventory = Inventory(lab.store)
    inventory.carry_out(inventory.deletion([fixture.id], whole_incident=True))
    assert lab.store.keys("") == []
    announce(notifier(lab.store, receiver.url), fixture)
    assert len(receiver.accepted) == 2


def test_a_webhook_that_hangs_holds_up_no_fixture(lab, receiver, monkeypatch):
    monkeypatch.setattr(limits, "WEBHOOK_REQUEST_SECONDS", 600)
    receiver.is_open.clear()
    tap, stop = Taps(lab.spool, monkeypatch).start(), threading.Event()
    monkeypatch.setattr(limits, "WEBHOOK_NEWS_SECONDS", time.time())  # the scripted failures are dated 2001
    sidecar = Sidecar(lab.spool, lab.store, notices=NoticeSettings(partial(Webhook, receiver.url)))
    thread = threading.Thread(target=sidecar.serve, args=(stop,))
    thread.start()
    lab.callback(thread.join)
    lab.callback(stop.set)
    for kind in ("First", "First", "Second"):
        tap.step()
        tap.fail(kind)
        wait_for("the request", lambda: receiver.requests)
    wait_for("both incidents", lambda: len(lab.incidents()) == 2)
    assert receiver.accepted == []
    receiver.is_open.set()
    wait_for("both notices", lambda: len(receiver.accepted) == 2)
    assert {it["incident"]["id"] for it in receiver.accepted} == {it["incident"] for it in lab.incidents()}


def test_a_worker_announces_the_incident_of_a_sidecar_that_has_no_webhook(lab, receiver):
    sender, fixture = notifier(lab.store, receiver.url), catalog.save(lab.store, incident())
    TriggerHandler(lab.store, {}, notifier=sender).handle(msgspec.json.encode(Trigger.for_incident(fixture.id)), "")
    sender.deliver()
    assert [(it["event"], it["fixture"]) for it in receiver.accepted] == [("incident", fixture.id)]


def test_from_a_crash_to_slack(own_broker_lab):
    lab, receiver = own_broker_lab, Receiver(own_broker_lab)
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        lab.broker.create_topic(topic)
    studio, live, fix = serve(lab), lab.build(PAYMENTS), lab.build(PAYMENTS.replace(*FIX))
    (lab.folder / "url").write_text(f"# ours\r\n{receiver.url}\r\n", "utf-8-sig")
    shared = "--bootstrap", lab.broker.address, "--webhook-format", "Slack", "--studio-url", f"{studio.url}/"
    sidecar = start_sidecar(lab, *shared, "--webhook-file", lab.folder / "url")
    builds = "--build", f"live={live.folder}", "--build", f"fix={fix.folder}", "--", *live.command
    env = {"KREPLAY_WEBHOOK_URL": receiver.url}
    worker = lab.start("worker", *KREPLAY, "worker", "--store", lab.store.url, *shared, *builds, env=env)
    lab.feed(EVENTS, boom=False)
    lab.run(live)
    asked = {"topic": TRIGGERS_TOPIC, "value": {"fixture": lab.fixture().id, "build": "fix", "baseline": "live"}}
    lab.feed([(asked,), (asked,)], boom=False)
    wait_for(lambda: worker.log, lambda: worker.log.count("answered a trigger") == 3 and len(receiver.accepted) >= 3)
    assert (worker.stop(), sidecar.stop()) == (0, 0)
    new, fixed, failing = texts = sorted(it["text"] for it in receiver.accepted)
    assert new.startswith("*New incident* in `tiny`: crash, `TypeError`") and "`still_failing@" in failing
    assert "`fixed`" in fixed and "Unknown fields in the trigger" in fixed
    for text in texts:
        assert studio.send("GET", re.search(f"<{studio.url}(.*)\\|", text)[1]).status == 200
    assert Receiver.SECRET not in worker.log + sidecar.log and "NoneType" not in str(texts)


@pytest.mark.parametrize(
    "url", ["hooks/s3cr3t", "file:///s3cr3t", "https://a/s3cr3t b", "https://a:s3cr3t/", "https://[s3cr3t", "http://"]
)
def test_a_wrong_url_is_refused_unquoted_but_stops_no_sidecar_that_must_start(monkeypatch, url):
    monkeypatch.setenv("KREPLAY_WEBHOOK_URL", url)
    with pytest.raises(UsageError, match="KREPLAY_WEBHOOK_URL is not a URL") as raised:
        settings_from(None, "json", None, start_anyway=False)
    with capture_logs() as logged:
        assert settings_from(None, "json", None, start_anyway=True)
    assert logged and "s3cr3t" not in f"{raised.value.as_json()} {logged}"


def test_format_1_is_still_read(tmp_path):
    golden, store = json.loads((GOLDEN / "notices.json").read_text()), Store(str(tmp_path))
    notice = msgspec.convert(golden.pop("notice"), notices.Notice)
    claims = Claims(store, notice, "0123abcd", "another")
    for (key, value), turn in zip(golden.items(), (Turn.ANOTHERS, Turn.SENT), strict=True):
        store.put(key, json.dumps(value).encode())
        assert claims.take_turn() is turn
    assert notice.incident.type == "TypeError"


@pytest.mark.parametrize("is_valid", [True, False])
def test_run_tells_the_webhook_and_keeps_its_url_from_the_service(lab, receiver, is_valid):
    build = lab.build("import os\nprint('KREPLAY_WEBHOOK_URL' in os.environ)\n" + PAYMENTS)
    lab.feed(EVENTS, boom=False)
    env = lab.env | {"KREPLAY_WEBHOOK_URL": receiver.url if is_valid else receiver.SECRET}
    done = lab.kreplay("run", "--store", lab.store.url, "--", *build.command, cwd=build.folder, env=env)
    assert "False" in done.stdout and "recorded the failure" in done.stderr and receiver.SECRET not in done.stderr
    assert [notice["event"] for notice in receiver.accepted] == (["incident"] if is_valid else [])
    assert ("the webhook will not be told" in done.stderr) != is_valid
