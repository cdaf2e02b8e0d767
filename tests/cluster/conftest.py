"""One node for all these tests. Kafka and MinIO run beside it, and pods reach them at the node's address."""

import base64
import json
import os
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest
from support.lab import Lab
from support.node import ADDRESS, Node
from support.servers import ROOT, Minio, wait_for

from kreplay.server.jobs.store import result_key
from kreplay.storage.store.objects import Store
from kreplay.tools.demo.broker import MockBroker

collect_ignore_glob = [] if os.environ.get("KREPLAY_TEST_CLUSTER") else ["test_*.py"]
ENCRYPTION_KEYS = "test=" + base64.b64encode(os.urandom(32)).decode()
TOPICS = {"wallet.events": 1, "wallet.entries": 1, "wallet.refused": 1, "kreplay.triggers": 4, "kreplay.results": 1}


class Cluster(Node):
    bootstrap, store = f"{ADDRESS}:9092", "s3://incidents/kreplay"

    def open_servers(self, lab):
        self.lab, self.minio = lab, Minio(lab)
        for port, target in ((9092, lab.broker.address), (9000, f"127.0.0.1:{self.minio.port}")):
            lab.start("socat", "socat", f"TCP-LISTEN:{port},bind={ADDRESS},fork,nodelay", f"TCP:{target},nodelay")
        lab.broker.call("broker_set_host_port", 1, ADDRESS, 9092)
        for topic, partitions in TOPICS.items():
            lab.broker.create_topic(topic, partitions)
        self.run("kubectl", "label", "namespace/default", "pod-security.kubernetes.io/enforce=restricted")
        keys = self.minio.env | {"AWS_ENDPOINT": f"http://{ADDRESS}:9000"}
        self.create_secret("kreplay", keys)
        self.create_secret("keys", {"encryption-keys": ENCRYPTION_KEYS})
        self.create_secret("webhook", {"webhook-url": self.open_webhook()})
        # Only for its name: every pod with service links now gets KREPLAY_KAFKA_SERVICE_HOST and the like.
        self.run("kubectl", "create", "service", "clusterip", "kreplay-kafka", "--tcp=9092")
        for name in ("helm", "deploy"):  # building a chart's dependencies writes into it
            shutil.copytree(ROOT / name, self.folder / name)

    def create_secret(self, name, data):
        self.run("kubectl", "create", "secret", "generic", name, *(f"--from-literal={k}={v}" for k, v in data.items()))

    def open_webhook(self):
        """Returns the URL of a server that keeps each body in `posts`."""
        posts = self.posts = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
                self.send_response(204)
                self.end_headers()

        server = ThreadingHTTPServer((ADDRESS, 0), Receiver)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://{ADDRESS}:{server.server_port}/hook"

    def install(self, helm, release, chart, values):
        self.run(helm, "dependency", "build", "--skip-refresh", chart)
        options = ["--values=-", "--wait", "--timeout=150s"]
        return self.run(helm, "upgrade", "--install", release, chart, *options, stdin=json.dumps(values))

    def pods(self, selector):
        found = json.loads(self.run("kubectl", "get", "pods", "--output=json", f"--selector={selector}"))["items"]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def log(self, selector, container, *options):
        names = [pod["metadata"]["name"] for pod in self.pods(selector)]
        return "".join(self.attempt("kubectl", "logs", name, "-c", container, *options).stdout for name in names)

    def wait_for_line(self, selector, container, text):
        wait_for(f"{text!r} from {container}", lambda: text in self.log(selector, container), 150)

    @property
    def store_keys(self):
        return self.minio.env | {"KREPLAY_ENCRYPTION_KEYS": ENCRYPTION_KEYS}

    def ask(self, verb, *arguments):
        return self.lab.ask(verb, "--store", self.store, *arguments, env=self.store_keys)

    def result(self, replay_id):
        with mock.patch.dict(os.environ, self.store_keys):
            return json.loads(Store(self.store).get(result_key(replay_id)))

    def incidents(self):
        return self.ask("list")[1]

    def story(self):
        commands = [["get", "pods"], ["get", "events", "--field-selector=type=Warning"]]
        names = self.run("kubectl", "get", "pods", "--output=name").split()
        commands += [["logs", name, "--all-containers", "--prefix", "--ignore-errors", "--tail=15"] for name in names]
        return "\n".join(self.attempt("kubectl", *command).stdout for command in commands)


@pytest.fixture(scope="session")
def cluster():
    folder = Path(os.environ["KREPLAY_TEST_CLUSTER"])
    node = Cluster(folder)
    with Lab(Path(tempfile.mkdtemp(dir=folder)), MockBroker()) as lab:
        node.open_servers(lab)
        yield node


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and "cluster" in getattr(item, "funcargs", {}):
        report.sections.append(("the cluster", item.funcargs["cluster"].story()))
    return report
