"""Each part does its work under its policy in deploy/permissions, which MinIO enforces, and needs all of it."""

import json
import math
import threading
import time
from functools import partial

import botocore.session
import msgspec
import pytest
from support.http_stubs import Receiver, use_only
from support.made import made, step
from support.servers import ROOT, wait_for
from support.studio import EVENTS, PAYMENTS, serve

from kreplay.infra.metrics import Metrics
from kreplay.model.errors import Unreachable
from kreplay.model.lifecycle import FrozenBuild
from kreplay.model.triggers import Trigger
from kreplay.notify.notifier import NoticeSettings, Notifier
from kreplay.notify.webhook import Webhook
from kreplay.server import find
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.store import JobStore
from kreplay.server.shadow import group, reports, tasks
from kreplay.server.worker.handler import TriggerHandler
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.storage.archive import expiry
from kreplay.storage.journal import topic
from kreplay.storage.store import catalog, incidents
from kreplay.storage.store.objects import Store

POLICIES = {path.stem: json.loads(path.read_text()) for path in (ROOT / "deploy/permissions").glob("*.json")}


def granted(part):
    return {
        (action, resource.split("/")[2])
        for statement in POLICIES[part]["Statement"]
        for action in set(statement["Action"]) - {"s3:ListBucket", "s3:AbortMultipartUpload"}
        for resource in statement["Resource"]
    }


class WatchedStore(Store):
    """Notes each action, and its folder, that was asked for."""

    def __init__(self, url):
        super().__init__(url)
        self.used = set()
        for method, action in {"_fetch": "Get", "size": "Get", "_write": "Put", "delete": "Delete"}.items():
            setattr(self, method, partial(self._watched, getattr(self, method), f"s3:{action}Object"))

    def _watched(self, method, action, key, *more):
        self.used.add((action, key.partition("/")[0]))
        return method(key, *more)


@pytest.fixture
def stores(minio, monkeypatch):
    """A store for each part, with temporary keys that have only that part's policy."""
    use_only(monkeypatch, minio.env)
    keys = {"aws_access_key_id": "test-user", "aws_secret_access_key": "test-password"}
    sts = botocore.session.Session().create_client("sts", "us-east-1", endpoint_url=minio.env["AWS_ENDPOINT"], **keys)
    opened = {}
    for part, policy in POLICIES.items():
        role = sts.assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName=part, Policy=json.dumps(policy))
        names = {
            "ACCESS_KEY_ID": "AccessKeyId",
            "SECRET_ACCESS_KEY": "SecretAccessKey",
            "SESSION_TOKEN": "SessionToken",
        }
        for variable, name in names.items():
            monkeypatch.setenv(f"AWS_{variable}", role["Credentials"][name])
        opened[part] = WatchedStore(minio.url)
        opened[part].check()  # makes its client now, with these keys
    return opened


def record(lab, store, build, notices, archive):
    """Runs the service to its crash beside a sidecar."""
    lab.spool = lab.folder / f"spool-{bool(archive)}"
    sidecar, stop = Sidecar(lab.spool, store, archive=archive, notices=notices), threading.Event()
    thread = threading.Thread(target=sidecar.serve, args=(stop,))
    thread.start()
    try:
        lab.feed(EVENTS, boom=False)
        lab.run(build, "--service", f"tiny-{bool(archive)}").wait()
        wait_for("the expiry's marker", lambda: not archive or ("s3:GetObject", "archive") in store.used)
    finally:
        stop.set()
        thread.join()
    incidents.list_incidents(store)  # as it does for the next failure


def test_each_part_needs_its_policy_and_nothing_more(lab, stores):
    receiver, build, service = Receiver(lab), lab.build(PAYMENTS), "tiny-True"
    notices = NoticeSettings(partial(Webhook, receiver.url))
    record(lab, stores["sidecar"], build, notices, None)
    record(lab, stores["sidecar-with-archive"], build, notices, ArchiveSettings(3600))
    assert len(receiver.accepted) == 2

    reader = stores["reader"]
    fixture = catalog.load(reader, incidents.list_incidents(reader)[0].fixtures[0].id)
    hit = find.find(reader, service, find.Query.parse("", "", "", "1h", "", time.time())).hits[0]
    assert topic.keep(stores["capture"], made([step(0)]))

    worker = stores["worker"]
    notifier = Notifier(notices, worker, Metrics("worker"), "worker")
    handler = TriggerHandler(worker, {"live": build}, notifier=notifier)
    BuildRegistry(JobStore(worker), {"live": build}).advertise()
    answer = handler.handle(msgspec.json.encode(Trigger(fixture.id, "live")), "")
    assert answer["verdict"] == "still_failing"
    notifier.deliver()
    assert receiver.accepted[-1]["event"] == "verdict"
    for _ in range(2):  # what it does for a lost run, and for the next
        lost = incidents.Occurrence("0" * 16, "tiny", "lost", time.time())
        incidents.add(worker, "lost", lost, lambda _: made([step(1)]))

    class Workers:
        def spread(self, topic, values):
            assert {handler.answer_shadow_task(value) for value in values} == {"played"}

    shadow, settings = stores["shadow"], tasks.Settings(0, math.inf)
    live = BuildRegistry(JobStore(shadow), {}, use_advertised=True).look_up("live")
    job = group.Job(settings=settings, candidate=FrozenBuild(live.name, live.digest), baseline=None)
    on_workers = partial(group.on_workers, shadow, Workers(), service, job, 60)
    report = reports.run(shadow, reports.Request(service, "live", None, settings, False), on_workers)
    assert report["outputs"]["compared"] == 3
    reports.save(shadow, report)
    assert catalog.load(shadow, hit.fixture)  # as without --bootstrap

    lab.store = stores["studio"]
    api = serve(lab, topic=lambda job: None)
    pages = "/", f"/fixtures/{fixture.id}", f"/replays/{answer['replay_id']}", "/audit", f"/shadows/{report['id']}"
    for page in (*pages, f"/find?service={service}&since=1h"):
        assert api.send("GET", page).status == 200, page
    created = api.post("/replays", {"fixture": hit.fixture, "build": "live"}).json
    assert api.post(f"/replays/{created['replay_id']}/cancel").json["state"] == "cancelled"

    assert expiry.expire(stores["sidecar-with-archive"], f"{service.lower()}/", math.inf).segments
    assert {part: store.used for part, store in stores.items()} == {part: granted(part) for part in POLICIES}
    for part in ("sidecar", "sidecar-with-archive", "capture"):  # a service's pod cannot read what others recorded
        with pytest.raises(Unreachable, match="denies access to kreplay/fixtures/"):
            catalog.load(stores[part], fixture.id)
    for store in stores.values():
        with pytest.raises(Unreachable):
            store.delete(catalog.key_of(fixture.id))
