"""The charts and the kustomize components, through the real tools."""

import json
import shutil
from importlib import import_module

import pytest
import yaml
from support.charts import CHART, by_name, objects, pod_of, render, render_service, run, variables
from support.servers import ROOT

from kreplay.notify.webhook import URL_VARIABLE

SAMPLES = sorted((CHART / "ci").glob("*-values.yaml"))
EVICTABLE = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
both_helms = pytest.mark.parametrize("helm", ["helm3", "helm4"])


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    copy = tmp_path_factory.mktemp("project")
    for name in ("helm", "deploy"):
        shutil.copytree(ROOT / name, copy / name)
    assert run("helm4", "dependency", "build", "--skip-refresh", copy / "deploy/helm-example").returncode == 0
    return copy / "deploy"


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
    spec = {
        "serviceName": "app",
        "selector": {},
        "template": {"metadata": {"annotations": {EVICTABLE: "own"}}, "spec": pod},
    }
    workload = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "app"}, "spec": spec}
    (folder := deploy / "kustomize/own").mkdir()
    (folder / "app.yaml").write_text(yaml.dump(workload))
    (folder / "kustomization.yaml").write_text("resources: [app.yaml]\ncomponents: [../sidecar, ../plain-container]")
    [built] = objects(run("kustomize", "build", folder), "1.27")
    assert built["spec"]["template"]["metadata"]["annotations"][EVICTABLE] == "kreplay-tap,kreplay-spool,own"
    pod = built["spec"]["template"]["spec"]
    assert list(by_name(pod["containers"])) == ["app", "kreplay-sidecar"]
    assert by_name(pod["initContainers"]).keys() == {"migrate", "kreplay-tap", "kreplay-prepare"}
    assert variables(pod["containers"][0])["PYTHONPATH"] == "/kreplay/tap/boot:/app/src:$(PYTHONPATH)"


def blocks_the_autoscaler(template):
    """The emptyDirs that the cluster autoscaler would not give up."""
    safe = template["metadata"].get("annotations", {}).get(EVICTABLE, "").split(",")
    return [it["name"] for it in template["spec"].get("volumes", []) if "emptyDir" in it and it["name"] not in safe]


def test_no_pod_stops_the_autoscaler_or_listens_on_ipv4_alone(deploy):
    values = {"studio": {"enabled": True, "tokensSecret": "t"}, "worker": {"podAnnotations": {EVICTABLE: "own"}}}
    values["volumes"] = [{"name": name, "emptyDir": {}} for name in ("own", "precious")]
    rendered = (
        render("helm3", values=values),
        render_service(deploy),
        run("kustomize", "build", deploy / "kustomize/example"),
    )
    templates = [it["spec"]["template"] for done in rendered for it in objects(done) if it["kind"] == "Deployment"]
    assert sorted(map(blocks_the_autoscaler, templates)) == [[], [], [], ["precious"], ["precious"]]
    assert (json.dumps(templates).count("[::]:"), "0.0.0.0" in json.dumps(templates)) == (4, False)


def test_the_webhooks_url_comes_from_a_secret_and_only_senders_have_it(deploy):
    def sources(found):
        pods = [it["spec"]["template"]["spec"] for it in found if it["kind"] == "Deployment"]
        containers = [it for pod in pods for it in pod["containers"] + pod.get("initContainers", [])]
        settings = {it["name"]: by_name(it.get("env", [])) for it in containers}
        return {name: env for name, env in settings.items() if "KREPLAY_WEBHOOK_URL" in env}

    webhook, url = {"existingSecret": "hook", "format": "slack"}, "https://kreplay.example.com"
    studio = {"enabled": True, "tokensSecret": "t", "url": url}
    senders = sources(objects(render("helm4", values={"webhook": webhook, "studio": studio})))
    senders |= sources(objects(render_service(deploy, kreplay={"webhook": webhook | {"studioUrl": url}})))
    assert list(senders) == ["kreplay-worker", "kreplay-sidecar"]
    for name, env in senders.items():
        read = {it.envvar for it in import_module(name.replace("-", ".cli.")).command.params}
        assert {it for it in env if "WEBHOOK" in it or "STUDIO" in it} - read == {URL_VARIABLE}
        optional = {"optional": True} if name == "kreplay-sidecar" else {}  # it must never hold up the service
        assert (
            env["KREPLAY_WEBHOOK_URL"]["valueFrom"]["secretKeyRef"] == {"name": "hook", "key": "webhook-url"} | optional
        )
        assert (env["KREPLAY_WEBHOOK_FORMAT"]["value"], env["KREPLAY_STUDIO_URL"]["value"]) == ("slack", url)


@both_helms
def test_values_kept_from_the_first_release_are_enough(helm):
    """`helm upgrade --reuse-values` adds none of a newer chart's defaults."""
    lacking = {"webhook": None, "redis": {"existingSecret": None, "requireSidecarPassword": None}}
    assert "WEBHOOK" not in json.dumps(objects(render(helm, values=lacking)))


def test_log_level_can_be_set_as_a_kafka_option(deploy):
    kafka = {"options": {"log_level": 7}}
    own = pod_of(objects(render("helm4", values={"kafka": kafka})))["containers"][-1]
    sidecar = pod_of(objects(render_service(deploy, kreplay={"kafka": kafka})))["initContainers"][-1]
    assert [variables(it)["KREPLAY_KAFKA_LOG_LEVEL"] for it in (own, sidecar)] == ["7", "7"]
