"""The chart's Studio, through the real Helm."""

import json
import subprocess

import kubernetes_validate
import yaml
from support.servers import ROOT, program

from kreplay.cli import serve
from kreplay.server.studio.guard import Guard

CHART, URL = ROOT / "helm/kreplay", "https://kreplay.example"


def render(**studio):
    command = [program("helm4"), "template", "r", CHART, "-f", CHART / "ci/production-values.yaml", "-f", "-"]
    return subprocess.run(command, input=json.dumps({"studio": studio}), capture_output=True, text=True)


def test_it_is_not_installed_without_tokens():
    assert "studio.tokensSecret" in render(enabled=True).stderr


def test_it_is_installed_and_linked_to():
    found = list(filter(None, yaml.safe_load_all(render(enabled=True, tokensSecret="tokens", url=URL).stdout)))
    own = {it["kind"]: it for it in found if it["metadata"]["name"] == "r-kreplay-studio"}
    assert sorted(own) == ["Deployment", "NetworkPolicy", "Service"]
    for it in own.values():
        kubernetes_validate.validate(it, "1.34", strict=True)
    [container] = own["Deployment"]["spec"]["template"]["spec"]["containers"]
    parsed = serve.command.make_context("serve", container["args"][1:]).params
    assert parsed["tokens"] and {"kreplay.example", "r-kreplay-studio"} <= Guard(hosts=parsed["host"]).hosts
    [rules] = (it["spec"]["groups"][0]["rules"] for it in found if it["kind"] == "PrometheusRule")
    assert all(rule["annotations"]["studio_url"].startswith(f"{URL}/?service=") for rule in rules)
    boards = [json.loads(text) for it in found if it["kind"] == "ConfigMap" for text in it["data"].values()]
    assert [board["links"][-1]["url"] for board in boards] == [URL, URL]
