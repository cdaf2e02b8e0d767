"""The Compose file. Docker is not among the test tools, so its services run here as plain processes."""

import json
import sys

import pytest
import yaml
from support.charts import run
from support.incident import LEDGER
from support.lab import KREPLAY
from support.servers import ROOT, Redis, wait_for

from kreplay.cli import sidecar, worker


@pytest.fixture(scope="module")
def services():
    done = run("docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "--profile=*", "config")
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def test_its_files_exist_and_its_variables_are_known(services):
    mounts = [mount for it in services.values() for mount in it.get("volumes", []) if mount["type"] == "bind"]
    assert mounts and all((ROOT / mount["source"]).exists() for mount in mounts)
    for name, module in (("sidecar", sidecar), ("worker", worker)):
        known = {parameter.envvar for parameter in module.command.params}
        assert {it for it in services[name]["environment"] if it.startswith("KREPLAY_")} <= known


def test_the_store_is_a_folder_that_the_image_gives_to_its_user(services):
    assert (
        f"chown 65532:65532 {services['worker']['environment']['KREPLAY_STORE']}\n" in (ROOT / "Dockerfile").read_text()
    )


def test_its_commands_get_from_a_crash_to_a_verdict(services, own_broker_lab, tmp_path_factory):
    lab, volumes = own_broker_lab, tmp_path_factory.mktemp("v")
    addresses = {
        "kafka:9092": lab.broker.address,
        "redis://redis:6379/0": Redis(lab).url,
        "0.0.0.0:9847": "127.0.0.1:0",
    }
    for topic in ("wallet.events", "wallet.entries", "wallet.refused", "kreplay.triggers", "kreplay.results"):
        lab.broker.create_topic(topic, 1)

    def start(name, *program):
        """A path leads to a volume only if the service mounts that volume there."""
        service = services[name]
        text = json.dumps([service.get("command") or ["python", "service.py"], service.get("environment", {})])
        for mount in service["volumes"]:
            (volumes / mount["source"]).mkdir(exist_ok=True)
            text = text.replace(mount["target"], str(volumes / mount["source"]))
        for old, new in (addresses | {'"python"': json.dumps(sys.executable)}).items():
            text = text.replace(old, new)
        command, env = json.loads(text)
        if name != "tap" and "KREPLAY_STORE" in env:
            assert env["KREPLAY_STORE"].startswith(str(volumes))
        return lab.start(name, *program, *command, cwd=LEDGER, env=env | {"PYTHONDONTWRITEBYTECODE": "1"})

    assert start("tap", *KREPLAY).wait() == 0
    started = [start("sidecar", *KREPLAY), start("host"), start("worker", *KREPLAY), start("ledger")]
    lines = (LEDGER / "events.jsonl").read_bytes().splitlines()
    lab.feed([({"topic": "wallet.events", "value": line},) for line in lines], boom=False)
    [result] = wait_for(
        lambda: "result:\n" + "".join(it.log for it in started), lambda: lab.read("kreplay.results"), 120
    )
    assert json.loads(result.value())["verdict"] == "still_failing"
