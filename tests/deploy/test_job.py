"""`kreplay job`, on the worker that the chart renders. tests/cluster runs such Jobs on real pods."""

import copy
import json
import os
import subprocess
import sys

import kubernetes_validate
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support.charts import by_name, objects, render, variables
from support.lab import KREPLAY

from kreplay.cli import diff, job, shadow
from kreplay.model.errors import KreplayError

FIX = "registry.example/ledger:43"
DIFF = "diff", "3F9A1C", "--old=ledger", f"--new={FIX}"


@pytest.fixture(scope="module")
def release():
    secrets = {"encryption": {"existingSecret": "keys"}, "webhook": {"existingSecret": "chat"}}
    return objects(render("helm4", "production", secrets))


@pytest.fixture(scope="module")
def worker(release):
    return next(it for it in release if it["kind"] == "Deployment")


@pytest.fixture(scope="module")
def make(worker, tmp_path_factory):
    path = tmp_path_factory.mktemp("job") / "worker.json"

    def make(verb, *arguments, source=worker, encoding="utf-8"):
        path.write_text(source if isinstance(source, str) else json.dumps(source), encoding)
        words = [verb, f"--worker-file={path}", *arguments]
        return json.loads(CliRunner().invoke(job.command, words, catch_exceptions=False, standalone_mode=False).stdout)

    return make


def pod(workload):
    return workload["spec"]["template"]["spec"]


def containers(workload):
    return by_name(pod(workload)["initContainers"] + pod(workload)["containers"])


def test_the_job_is_valid_and_its_command_parses(make):
    made = make(*DIFF, "--strict", "--budget=50", "--allow=field:a", "--allow=field:b", "--hang-after=1", "--json")
    for version in ("1.29", "1.34"):
        kubernetes_validate.validate(made, version, strict=True)
    main = containers(made)["kreplay"]
    seen = diff.command.make_context("diff", main["args"][1:]).params
    assert (seen["reference"], seen["budget"], seen["allow"]) == ("3f9a1c", 50, ("field:a", "field:b"))
    assert (seen["strict"], seen["as_json"], seen["hang_after"]) == (True, True, 1)
    mounted = {it["mountPath"]: it["name"] for it in main["volumeMounts"]}
    for role, image in (("old", "registry.example/ledger:41"), ("new", FIX)):
        host = containers(made)[f"host-{role}"]
        assert (host["image"], host["restartPolicy"], f"--image={image}" in host["args"]) == (image, "Always", True)
        volume = mounted[seen[role].removeprefix("agent:").removesuffix("/socket")]
        assert {"name": volume, "mountPath": "/kreplay/host"} in host["volumeMounts"]
    used = {mount["name"] for it in containers(made).values() for mount in it.get("volumeMounts", [])}
    assert used == by_name(pod(made)["volumes"]).keys()


def test_only_kreplay_has_the_workers_credentials(make, worker):
    made = make(*DIFF)
    own, main = containers(worker)["kreplay-worker"], containers(made)["kreplay"]
    expected = by_name(own["env"]) | {"KREPLAY_BOOTSTRAP": {"name": "KREPLAY_BOOTSTRAP", "value": ""}}
    del expected["KREPLAY_WEBHOOK_URL"]  # a Job sends no notices
    assert by_name(main["env"]) == expected
    assert "KREPLAY_ENCRYPTION_KEYS" in variables(main) and main["envFrom"] == own["envFrom"]
    for key in pod(worker).keys() - {"containers", "initContainers", "volumes"}:
        assert pod(made)[key] == pod(worker)[key]
    builds = [it for it in containers(made).values() if "ledger" in it["image"]]
    annotations = made["spec"]["template"]["metadata"]["annotations"]
    assert len(builds) == 4
    for it in builds:
        assert not {"env", "envFrom"} & it.keys() and it["securityContext"] == own["securityContext"]
        assert {mount["mountPath"] for mount in it.get("volumeMounts", [])} <= {"/kreplay/tap", "/kreplay/host", "/tmp"}
        assert it["name"] in annotations["eks.amazonaws.com/skip-containers"].split(",")
        assert it["name"] in annotations["azure.workload.identity/skip-containers"].split(";")


def test_the_workers_network_policy_covers_the_job_and_its_selector_does_not(make, worker, release):
    labels = make(*DIFF)["spec"]["template"]["metadata"]["labels"]
    [selector] = (it["spec"]["podSelector"] for it in release if it["kind"] == "NetworkPolicy")
    assert selector["matchLabels"].items() <= labels.items()
    assert [labels[it["key"]] in it["values"] for it in selector["matchExpressions"]] == [True]
    assert not worker["spec"]["selector"]["matchLabels"].items() <= labels.items()


def test_a_verdict_is_never_tried_again(make):
    made = make(*DIFF, "--timeout=90m")
    assert (made["spec"]["backoffLimit"], pod(made)["restartPolicy"]) == (0, "Never")
    assert [it["action"] for it in made["spec"]["podFailurePolicy"]["rules"]] == ["FailJob", "Ignore"]
    assert made["spec"]["activeDeadlineSeconds"] == 5400


def test_shadow_plays_in_the_job_and_not_on_the_workers(make, monkeypatch):
    made = make("shadow", "--service=ledger", "--since=24h", "--baseline=ledger", f"--build={FIX}", "--continuous")
    kubernetes_validate.validate(made, "1.34", strict=True)
    main = containers(made)["kreplay"]
    for name, value in variables(main).items():
        monkeypatch.setenv(name, value or "")
    seen = shadow.command.make_context("shadow", main["args"][1:]).params
    assert (seen["bootstrap"], seen["store"], seen["continuous"]) == (None, "s3://incidents/kreplay", True)
    assert (seen["build"], seen["baseline"]) == tuple(
        f"agent:/kreplay/hosts/{it}/socket" for it in ("build", "baseline")
    )


def test_an_image_runs_like_a_configured_build(make, worker):
    made = containers(make("diff", "abcd", f"--new={FIX}", "--like=candidate", "--env=A=1"))
    assert made["host-old"]["image"] == "registry.example/ledger:42"
    for key in ("command", "workingDir", "securityContext", "resources"):
        assert made["host-new"][key] == containers(worker)["host-candidate"][key]
    assert {"--env=STRICT_AMOUNTS=true", "--env=A=1"} <= set(made["host-new"]["args"])
    assert made["host-new"]["args"][-4:] == ["--", "/venv/bin/python", "-m", "ledger"]


def test_the_build_from_the_same_repository_is_the_default(make, worker):
    source = copy.deepcopy(worker)
    containers(source)["host-candidate"]["image"] = "registry.example:5000/billing:7"
    pod(source)["containers"].append({"name": "proxy", "image": "proxy:1"})
    made = containers(make("diff", "abcd", "--new", " registry.example:5000/billing:8 ", source=source))
    assert made["host-old"]["image"] == "registry.example:5000/billing:7"
    assert made["proxy"]["restartPolicy"] == "Always"  # or the Job would never end


@pytest.mark.parametrize(
    ("words", "policy"),
    [([], "Always"), ([f"--new={FIX}@sha256:{'0' * 64}"], "IfNotPresent"), (["--pull=never"], "Never")],
)
def test_a_tag_is_pulled_again(make, words, policy):
    assert containers(make(*DIFF, *words))["host-new"]["imagePullPolicy"] == policy


def test_kubernetes_expands_nothing_that_the_user_typed(make):
    made = containers(make(*DIFF, "--allow=field:$(AWS_SECRET_ACCESS_KEY)", "--env=A=$(B)", "--", "run", "$(C)"))
    assert made["kreplay"]["args"][-1] == "--allow=field:$$(AWS_SECRET_ACCESS_KEY)"
    assert made["host-new"]["args"][-4:] == ["--env=A=$$(B)", "--", "run", "$$(C)"]


@pytest.mark.parametrize(("program", "status"), [("sh", 0), ("pyhton", 3)])
def test_the_check_of_an_image_finds_a_missing_command(make, program, status):
    check = containers(make(*DIFF, "--", program, "service.py"))["check-new"]
    assert subprocess.run([sys.executable, *check["command"][1:], *check["args"]]).returncode == status


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["diff", "incident.kreplay", f"--new={FIX}"], "cannot open the fixture"),
        (["diff", "abcd", f"--new={FIX}"], "candidate, ledger. Name one with --like"),
        (["diff", "abcd", "--new=candidate"], "compared with itself"),
        ([*DIFF, "--old=legder"], "or one of: candidate, ledger"),
        ([*DIFF, "--old="], "neither an image nor"),
        ([*DIFF, "--new=https://registry.example/ledger:43"], "neither an image nor"),
        ([*DIFF, "--new=registry.example/Ledger:43"], "neither an image nor"),
        ([*DIFF, "--like=billing"], "has no build billing"),
        ([*DIFF, "--name=My_Job"], "cannot be a Job's name"),
        ([*DIFF, "--timeout=soon"], "--timeout takes"),
        ([*DIFF, "--timeout=0s"], "at once"),
        ([*DIFF, "--env=A"], "NAME=VALUE"),
        ([*DIFF, "--allow=colour"], "colour"),
        ([*DIFF, "--worker=other"], "The workers are: r-kreplay-worker"),
        ([*DIFF, "--namespace=other"], "not in the namespace other"),
        (["shadow", "--service=ledger", f"--build={FIX}"], "needs --since"),
        (["shadow", "--service=ledger", f"--build={FIX}", "--since=lately"], "--since takes"),
    ],
)
def test_a_wrong_argument_is_named(make, words, said):
    with pytest.raises(KreplayError) as caught:
        make(*words)
    assert said in f"{caught.value.message}. {caught.value.hint}"


def test_a_wrong_deployment_is_named(make, worker, release):
    older = worker | {"metadata": worker["metadata"] | {"annotations": {}}}
    second = worker | {"metadata": worker["metadata"] | {"name": "second"}}
    for source, said in [
        ("", "not a Deployment in JSON"),
        ("kind: Deployment", "not a Deployment in JSON"),
        ("[" * 100_000, "not a Deployment in JSON"),
        ({"items": []}, "found no Deployment"),
        ({"items": [worker, second]}, "several workers: r-kreplay-worker, second"),
        (older, "another version of the chart"),
    ]:
        with pytest.raises(KreplayError, match=said):
            make(*DIFF, source=source)
    assert make(*DIFF, "--worker=second", source={"items": [worker, second]})["kind"] == "Job"
    assert make(*DIFF, source={"items": release})["kind"] == "Job"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_powershell_saves_it(make, worker, encoding):
    text = json.dumps(worker, indent=4).replace("\n", "\r\n")
    assert make(*DIFF, "--name=a", source=text, encoding=encoding) == make(*DIFF, "--name=a")


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


@given(data=st.data())
def test_a_damaged_deployment_gives_a_job_or_an_error_for_the_user(make, worker, data):
    source = copy.deepcopy(worker)
    every = list(places(source))
    parent, key = every[data.draw(st.integers(0, len(every) - 1))]
    parent[key] = data.draw(st.sampled_from([None, 1, "", [], {}, ...]))
    if parent[key] is ...:
        del parent[key]
    try:
        assert make(*DIFF, source=source)["kind"] == "Job"
    except KreplayError as error:
        assert error.hint


def test_the_worker_comes_from_kubectl_or_a_pipe(tmp_path, worker):
    def kreplay(*words, stdin=""):
        options = {"env": {"PATH": str(tmp_path)}, "input": stdin, "capture_output": True, "text": True}
        return subprocess.run([*KREPLAY, "job", *DIFF, *words], **options)

    absent = kreplay()
    assert (absent.returncode, absent.stdout, "cannot run kubectl" in absent.stderr) == (2, "", True)
    assert "up to 1 MiB" in kreplay("--worker-file=-", stdin=" " * (2 << 20)).stderr
    piped = kreplay("--worker-file=-", "--name=a", stdin=json.dumps(worker))
    assert json.loads(piped.stdout)["metadata"]["name"] == "a"
    assert "kubectl --namespace=default logs job/a\n" in piped.stderr

    (tmp_path / "kubectl").write_text('#!/bin/sh\necho retrying >&2; echo "refused $4 $5 $6" >&2; exit 1')
    os.chmod(tmp_path / "kubectl", 0o755)
    refused = kreplay("--namespace=n", "--context=c")
    assert (refused.returncode, "failed: refused --output=json --namespace=n --context=c" in refused.stderr) == (
        3,
        True,
    )
