"""The charts, the kustomize components and the Compose file, through the real tools."""

import json
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from support.servers import ROOT, program

from kreplay.cli import sidecar, worker

CHART = ROOT / "helm/kreplay"
SAMPLES = sorted((CHART / "ci").glob("*-values.yaml"))
both_helms = pytest.mark.parametrize("helm", ["helm3", "helm4"])


def run(name, *arguments, stdin=""):
    return subprocess.run([program(name), *map(str, arguments)], input=stdin, capture_output=True, text=True)


def objects(done, version="1.34"):
    assert done.returncode == 0, done.stderr
    found = [it for it in yaml.safe_load_all(done.stdout) if it]
    for it in found:
        if not it["apiVersion"].startswith("monitoring.coreos.com"):
            kubernetes_validate.validate(it, version, strict=True)
    return found


def pod_of(found):
    return next(it for it in reversed(found) if it["kind"] == "Deployment")["spec"]["template"]["spec"]


def by_name(items):
    named = {it["name"]: it for it in items}
    assert len(named) == len(items)
    return named


def variables(container):
    return {name: it.get("value") for name, it in by_name(container["env"]).items()}


def render(helm, sample="trial", values=None):
    files = ["--values", CHART / f"ci/{sample}-values.yaml", "--values=-"]
    return run(helm, "template", "r", CHART, *files, stdin=json.dumps(values or {}))


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    copy = tmp_path_factory.mktemp("project")
    for name in ("helm", "deploy"):
        shutil.copytree(ROOT / name, copy / name)
    assert run("helm4", "dependency", "build", "--skip-refresh", copy / "deploy/helm-example").returncode == 0
    return copy / "deploy"


def render_service(deploy, helm="helm4", version="1.34", **values):
    options = [f"--kube-version={version}.0", "--values=-"]
    return run(helm, "template", "ledger", deploy / "helm-example", *options, stdin=json.dumps(values))


@both_helms
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_the_sample_values_give_valid_objects(helm, sample):
    linted = run(helm, "lint", "--strict", CHART, "--values", sample)
    assert linted.returncode == 0, linted.stdout
    found = objects(render(helm, sample.stem.removesuffix("-values")), "1.25")
    assert len({(it["kind"], it["metadata"]["name"]) for it in found}) == len(found) >= 2


def test_production_values_reach_their_places():
    found = objects(render("helm4", "production"))
    containers = by_name(pod_of(found)["containers"])
    own = containers.pop("kreplay-worker")
    assert variables(own)["KREPLAY_KAFKA_MESSAGE_MAX_BYTES"] == "2000000"
    assert list(containers) == ["host-candidate", "host-ledger"]
    for host in containers.values():
        assert not {"env", "envFrom"} & host.keys()
        assert {it["mountPath"] for it in host["volumeMounts"]} == {"/kreplay/tap", "/kreplay/host", "/tmp"}
    assert containers["host-candidate"]["args"][-5:] == [
        "--env=STRICT_AMOUNTS=true",
        "--",
        "/venv/bin/python",
        "-m",
        "ledger",
    ]
    assert [it["securityContext"].get("runAsUser") for it in containers.values()] == [1000, None]

    [rule] = (it for it in found if it["kind"] == "PrometheusRule")
    assert rule["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"].endswith("#kreplaynewincident")
    monitors = [it for it in found if it["kind"] == "PodMonitor"]
    assert [it["metadata"]["labels"]["release"] for it in (rule, *monitors)] == ["prometheus"] * 3
    assert {it["spec"]["podMetricsEndpoints"][0]["port"] for it in monitors} == {own["ports"][0]["name"]}
    boards = [text for it in found if it["kind"] == "ConfigMap" for text in it["data"].values()]
    assert sorted(boards) == sorted(path.read_text() for path in CHART.glob("files/dashboards/*"))


@both_helms
@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({"image": {"repository": ""}}, "image/repository"),
        ({"kafka": {"bootstrap": "kafka"}}, "kafka/bootstrap"),
        ({"store": {"url": "incidents"}}, "store/url"),
        ({"builds": None}, "builds"),
        ({"builds": {"Next_One": {"image": "a", "command": ["b"]}}}, "Next_One"),
        ({"builds": {"ledger": {"command": "python service.py"}}}, "builds/ledger/command"),
        ({"worker": {"replica": 2}}, "replica"),
        ({"worker": {"resources": {"limits": {"memory": "2GB"}}}}, "limits/memory"),
        ({"journal": {"url": "redis://elsewhere"}}, "journal.url and redis.enabled"),
        ({"redis": {"enabled": False}, "journal": {"url": "redis://:password@redis"}}, "journal/url"),
    ],
)
def test_a_wrong_value_is_named(helm, values, name):
    done = render(helm, values=values)
    assert (done.returncode, name in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("chart", ["kreplay", "kreplay-sidecar"])
def test_the_schema_and_the_documented_values_agree(chart):
    def compare(values, schema):
        if "properties" in schema:
            assert values.keys() == schema["properties"].keys() - {"global", "medium"}
            for name, value in values.items():
                compare(value, schema["properties"][name])

    folder = ROOT / "helm" / chart
    compare(*(yaml.safe_load((folder / name).read_text()) for name in ("values.yaml", "values.schema.json")))


@both_helms
@pytest.mark.parametrize(("version", "place"), [("1.28", "containers"), ("1.29", "initContainers")])
def test_the_sidecar_is_native_where_the_cluster_has_them(deploy, helm, version, place):
    pod = pod_of(objects(render_service(deploy, helm, version), version))
    own = by_name(pod[place])["kreplay-sidecar"]
    assert own.get("restartPolicy") == ("Always" if place == "initContainers" else None)
    assert pod["containers"][0]["name"] == "ledger"
    assert not [key for key in own if key.endswith("Probe")]
    assert own["envFrom"][0]["secretRef"]["optional"]


@pytest.mark.parametrize(
    ("own", "path"),
    [
        ({"value": "/app/src"}, "/app/src"),
        ({"valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}, "$(KREPLAY_OWN_PYTHONPATH)"),
    ],
)
def test_the_pods_own_variables_are_kept(deploy, own, path):
    env = [{"name": "PYTHONPATH", **own}, {"name": "KREPLAY_SERVICE", "value": "mine"}]
    options = {"window": 1_000_000, "deadLetter": ["*.dlq", "dead"], "boundaries": ["a.b:C.*", "a:f=read"]}
    seen = variables(pod_of(objects(render_service(deploy, env=env, kreplay=options)))["containers"][0])
    assert (seen["PYTHONPATH"], seen["KREPLAY_SERVICE"]) == (f"/kreplay/tap/boot:{path}", "mine")
    assert (seen["KREPLAY_WINDOW"], seen["KREPLAY_DEAD_LETTER"]) == ("1000000", "*.dlq dead")
    assert seen["KREPLAY_BOUNDARY"] == "a.b:C.* a:f=read"


def test_when_disabled_the_template_adds_and_needs_nothing(deploy):
    off = {"enabled": False, "image": {"repository": ""}, "store": {"url": ""}}
    assert "kreplay" not in json.dumps(objects(render_service(deploy, kreplay=off)))


@both_helms
@pytest.mark.parametrize(
    ("values", "name"),
    [({"store": {"url": ""}}, "store/url"), ({"container": "app"}, "kreplay.container"), ({"windw": 5}, "windw")],
)
def test_a_wrong_value_of_the_template_is_named(deploy, helm, values, name):
    done = render_service(deploy, helm, kreplay=values)
    assert (done.returncode, name in done.stderr) == (1, True), done.stderr


def test_kustomize_and_helm_add_the_same_containers(deploy):
    def essentials(done):
        keys = ("name", "image", "command", "args", "restartPolicy", "ports", "resources", "securityContext")
        return [[it.get(key) for key in keys] for it in pod_of(objects(done))["initContainers"]]

    assert essentials(run("kustomize", "build", deploy / "kustomize/example")) == essentials(render_service(deploy))


def test_the_fallback_component_on_a_stateful_set_with_parts_of_its_own(deploy):
    own = {"name": "app", "image": "app:1", "env": [{"name": "PYTHONPATH", "value": "/app/src"}]}
    pod = {"initContainers": [{"name": "migrate", "image": "app:1"}], "containers": [own]}
    spec = {"serviceName": "app", "selector": {}, "template": {"spec": pod}}
    workload = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "app"}, "spec": spec}
    (folder := deploy / "kustomize/own").mkdir()
    (folder / "app.yaml").write_text(yaml.dump(workload))
    (folder / "kustomization.yaml").write_text("resources: [app.yaml]\ncomponents: [../sidecar, ../plain-container]")
    [built] = objects(run("kustomize", "build", folder), "1.27")
    pod = built["spec"]["template"]["spec"]
    assert list(by_name(pod["containers"])) == ["app", "kreplay-sidecar"]
    assert by_name(pod["initContainers"]).keys() == {"migrate", "kreplay-tap", "kreplay-prepare"}
    assert variables(pod["containers"][0])["PYTHONPATH"] == "/kreplay/tap/boot:/app/src:$(PYTHONPATH)"


def test_the_compose_file_is_valid_and_its_commands_parse():
    done = run("docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "--profile=*", "config")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    mounts = [mount for it in services.values() for mount in it.get("volumes", []) if mount["type"] == "bind"]
    assert mounts and all((ROOT / mount["source"]).exists() for mount in mounts)
    for name, module in (("sidecar", sidecar), ("worker", worker)):
        known = {parameter.envvar for parameter in module.command.params}
        assert {it for it in services[name]["environment"] if it.startswith("KREPLAY_")} <= known
        module.command.make_context(name, [*services[name]["command"][1:], "--store=s", "--bootstrap=b"])
