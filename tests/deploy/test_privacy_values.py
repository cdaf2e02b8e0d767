"""The charts' values for pruning, redaction, encryption and the archive."""

import json
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml
from support.servers import ROOT, program

from kreplay.cli import archiving, prune
from kreplay.privacy import RedactionRules, read_rules
from kreplay.sidecar.archive.settings import ArchiveSettings


def template(helm, chart, values, *options):
    command = [program(helm), "template", "r" * 53, chart, *options, "--values=-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [it for it in yaml.safe_load_all(done.stdout) if it]


@pytest.mark.parametrize("helm", ["helm3", "helm4"])
def test_pruning_is_scheduled_once_it_has_a_limit(helm):
    def jobs(values):
        found = template(helm, ROOT / "helm/kreplay", values, "--values", ROOT / "helm/kreplay/ci/trial-values.yaml")
        return [it for it in found if it["kind"] == "CronJob"]

    assert jobs({}) == []
    (job,) = jobs({"prune": {"olderThan": "30d", "maxSize": "20Gi"}, "encryption": {"existingSecret": "keys"}})
    kubernetes_validate.validate(job, "1.34", strict=True)
    assert len(job["metadata"]["name"]) <= 52
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    given = prune.command.make_context("prune", container["args"][1:]).params
    assert (given["older_than"], given["max_size"], given["dry_run"]) == ("30d", "20Gi", False)
    source = {"secretKeyRef": {"name": "keys", "key": "encryption-keys"}}
    assert {"name": "KREPLAY_ENCRYPTION_KEYS", "valueFrom": source} in container["env"]


@pytest.mark.parametrize("helm", ["helm3", "helm4"])
def test_rules_and_keys_reach_the_sidecar_and_not_the_service(helm, tmp_path):
    for name in ("helm", "deploy/helm-example"):
        shutil.copytree(ROOT / name, tmp_path / name)
    chart = tmp_path / "deploy/helm-example"
    subprocess.run([program("helm4"), "dependency", "build", "--skip-refresh", chart], check=True, capture_output=True)
    redaction = {"rules": {"fields": ["email", "pay.*:card.number"], "omit": ["kyc.*"]}, "existingSecret": "pseudonyms"}
    values = {"kreplay": {"redaction": redaction, "encryption": {"existingSecret": "keys"}}}
    (deployment,) = [it for it in template(helm, chart, values, "--kube-version=1.34.0") if it["kind"] == "Deployment"]
    kubernetes_validate.validate(deployment, "1.34", strict=True)
    pod = deployment["spec"]["template"]
    (tmp_path / "rules.toml").write_text(pod["metadata"]["annotations"]["kreplay/redact"])
    assert read_rules(tmp_path / "rules.toml") == RedactionRules(fields=("email", "pay.*:card.number"), omit=("kyc.*",))

    *others, sidecar = pod["spec"]["containers"] + pod["spec"]["initContainers"]
    assert "kreplay-privacy" not in json.dumps(others)
    (folder,) = [it["mountPath"] for it in sidecar["volumeMounts"] if it["name"] == "kreplay-privacy"]
    (sources,) = [it["projected"]["sources"] for it in pod["spec"]["volumes"] if it["name"] == "kreplay-privacy"]
    files = {f"{folder}/{item['path']}" for it in sources for source in it.values() for item in source["items"]}
    names = "KREPLAY_REDACT", "KREPLAY_REDACTION_KEY_FILE", "KREPLAY_ENCRYPTION_KEYS_FILE"
    assert {it["value"] for it in sidecar["env"] if it["name"] in names} == files and len(files) == 3


def test_the_archive_is_off_unless_it_has_a_duration(tmp_path):
    for name in ("helm", "deploy/helm-example"):
        shutil.copytree(ROOT / name, tmp_path / name)
    chart = tmp_path / "deploy/helm-example"
    subprocess.run([program("helm4"), "dependency", "build", "--skip-refresh", chart], check=True, capture_output=True)

    def settings(archive):
        found = template("helm4", chart, {"kreplay": {"archive": archive}}, "--kube-version=1.34.0")
        (pod,) = [it["spec"]["template"]["spec"] for it in found if it["kind"] == "Deployment"]
        env = {it["name"]: it["value"] for it in pod["initContainers"][-1]["env"]}
        duration, size, sample = (env.get(f"KREPLAY_ARCHIVE{part}") for part in ("", "_SIZE", "_SAMPLE"))
        return archiving.settings_from(duration, size, float(sample or 1))

    assert settings({}) is None
    assert settings({"duration": "7d", "sample": 0.25}) == ArchiveSettings(7 * 86_400, 10 << 30, 0.25)
