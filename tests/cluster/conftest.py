"""One node for all these tests. Kafka and MinIO run beside it, and pods reach them at the node's address."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support.lab import Lab
from support.node import ADDRESS, Node
from support.servers import ROOT, Minio, wait_for

from kreplay.tools.demo.broker import MockBroker

collect_ignore_glob = [] if os.environ.get("KREPLAY_TEST_CLUSTER") else ["test_*.py"]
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
        self.run(
            "kubectl", "create", "secret", "generic", "kreplay", *(f"--from-literal={k}={v}" for k, v in keys.items())
        )
        for name in ("helm", "deploy"):  # building a chart's dependencies writes into it
            shutil.copytree(ROOT / name, self.folder / name)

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

    def incidents(self):
        return self.lab.ask("list", "--store", self.store, env=self.minio.env)[1]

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
