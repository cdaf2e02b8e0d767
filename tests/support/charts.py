"""Renders the charts with the real Helm, and checks what comes out against Kubernetes's schemas."""

import json
import subprocess

import kubernetes_validate
import yaml

from support.servers import ROOT, program

CHART = ROOT / "helm/kreplay"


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


def render_service(deploy, helm="helm4", version="1.34", **values):
    options = [f"--kube-version={version}.0", "--values=-"]
    return run(helm, "template", "ledger", deploy / "helm-example", *options, stdin=json.dumps(values))
