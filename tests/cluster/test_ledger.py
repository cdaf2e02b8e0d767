"""The operator's story, in order, in a namespace that enforces the `restricted` Pod Security level."""

import json
import time

import pytest
import yaml
from support.lab import KREPLAY
from support.servers import ROOT, http_get, wait_for

IMAGE, LEDGER = {"repository": "localhost/kreplay", "tag": "test"}, "localhost/ledger:test"
JOURNAL, WORKERS = "redis://kreplay-redis:6379/0", "app.kubernetes.io/component=worker"
RELEASE, FIX = "app.kubernetes.io/instance=kreplay", "localhost/ledger:fix"
*HEALTHY, BAD = (ROOT / "examples/ledger/events.jsonl").read_bytes().splitlines()


def chart_values(cluster):
    command = ["python", "service.py"]
    fixed = {"image": LEDGER, "command": command, "workingDir": "/fixed", "env": {"PYTHONPATH": "/fixed/lib"}}
    return {
        "image": IMAGE,
        "kafka": {
            "bootstrap": cluster.bootstrap,
            "options": {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500},
        },
        "store": {"url": cluster.store},
        "existingSecrets": ["kreplay"],
        "encryption": {"existingSecret": "keys"},
        "webhook": {"existingSecret": "webhook"},
        "redis": {"enabled": True, "image": "localhost/tools:test"},
        "worker": {"replicas": 2},
        "builds": {"fixed": fixed, "live": {"image": LEDGER, "command": command}},
    }


def install_ledger(cluster, helm, release="ledger", **more):
    kreplay = {"image": IMAGE, "kafka": {"bootstrap": cluster.bootstrap}, "journal": {"url": JOURNAL}}
    kreplay |= {"encryption": {"existingSecret": "keys"}, **more}
    values = {"image": LEDGER, "env": [{"name": "KAFKA_BOOTSTRAP", "value": cluster.bootstrap}], "kreplay": kreplay}
    cluster.install(helm, release, "deploy/helm-example", values)
    cluster.wait_for_line(f"app={release}", "kreplay-sidecar", "following a run")


def feed(cluster, topic, *values):
    cluster.lab.feed([({"topic": topic, "value": value},) for value in values], boom=False)


def results(cluster, count):
    """In full, from the store: with encryption, the topic gets only a summary."""
    wait_for(f"{count} results", lambda: len(cluster.lab.read("kreplay.results")) >= count, 150)
    return [cluster.result(json.loads(message.value())["replay_id"]) for message in cluster.lab.read("kreplay.results")]


def statuses(pod):
    return {it["name"]: it for kind in ("initContainerStatuses", "containerStatuses") for it in pod["status"][kind]}


def redis_cli(cluster, *words, user=None):
    login = f'--no-auth-warning --user {user} --pass "${user.upper()}_PASSWORD"' if user else ""
    return cluster.run(
        "kubectl", "exec", "deployment/kreplay-redis", "--", "sh", "-c", f'redis-cli {login} "$@"', "-", *words
    )


def run_job(cluster, name, *arguments):
    """Does as `kreplay job` says. Returns how the Job ended, its report and its exit status."""
    printed = cluster.attempt(*KREPLAY, "job", *arguments, f"--name={name}", "--pull=Never", "--timeout=5m")
    assert printed.returncode == 0, printed.stderr
    cluster.run("kubectl", "create", "--filename=-", stdin=printed.stdout)
    wait, *others = (line for line in printed.stderr.splitlines() if line.startswith("  kubectl"))
    cluster.run("sh", "-c", wait)
    report, status = (cluster.attempt("sh", "-c", line).stdout for line in others)

    def ending():
        conditions = json.loads(cluster.run("kubectl", "get", f"job/{name}", "--output=json"))["status"]["conditions"]
        return {it["type"] for it in conditions} & {"Complete", "Failed"}

    [ended] = wait_for("the Job's end", ending)
    assert len(cluster.pods(f"job-name={name}")) == 1
    return ended, report, status


def as_json(log):
    """A pod's log has standard error too, with lines of progress."""
    return json.loads("".join(line for line in log.splitlines() if line.startswith((" ", "{", "}"))))


def test_a_missing_value_fails_the_install_by_name(cluster):
    values = chart_values(cluster) | {"store": {}}
    done = cluster.attempt("helm4", "install", "kreplay", "helm/kreplay", "--values=-", stdin=json.dumps(values))
    assert (done.returncode, "store/url" in done.stderr) == (1, True)


def test_the_chart_installs_with_helm_3_and_upgrades_and_tests_with_helm_4(cluster):
    assert "fixed, live" in cluster.install("helm3", "kreplay", "helm/kreplay", chart_values(cluster))
    passwords = ["kubectl", "get", "secret/kreplay-redis", "--output=jsonpath={.data}"]
    before = cluster.run(*passwords), {pod["metadata"]["name"] for pod in cluster.pods(RELEASE)}
    cluster.install("helm4", "kreplay", "helm/kreplay", chart_values(cluster))
    cluster.run("helm3", "upgrade", "kreplay", "helm/kreplay", "--reuse-values", "--wait")
    assert (cluster.run(*passwords), {pod["metadata"]["name"] for pod in cluster.pods(RELEASE)}) == before
    assert "all answered" in cluster.run("helm4", "test", "kreplay", "--logs")


def test_replicas_share_the_trigger_partitions(cluster):
    wait_for("two partitions each", lambda: cluster.log(WORKERS, "kreplay-worker").count("partitions=2") >= 2, 90)


def test_a_host_container_has_no_kreplay_and_no_credentials(cluster):
    look = "env; ls /var/run/secrets /kreplay/hosts 2>&1; python -c 'import kreplay' 2>&1; true"
    seen = cluster.run("kubectl", "exec", "deployment/kreplay-worker", "-c", "host-live", "--", "sh", "-c", look)
    assert "AWS_" not in seen
    assert (seen.count("No such file"), "No module named 'kreplay'" in seen) == (2, True)


@pytest.mark.parametrize("native", [False, True], ids=["plain", "native"])
def test_a_rolling_restart_makes_no_incident(cluster, native):
    release = "ledger" if native else "plain"
    # The plain sidecar has no password for Redis, like one from before the chart made any.
    more = {"journal": {"url": JOURNAL, "existingSecret": "kreplay-redis"}, "archive": {"duration": "1h"}}
    install_ledger(cluster, "helm4" if native else "helm3", release, native=native, **(more if native else {}))
    wait_for("the run in Redis", lambda: redis_cli(cluster, "smembers", "kreplay:runs", user="worker").strip())
    assert "KREPLAY_KAFKA_SERVICE_HOST" in cluster.run(
        "kubectl", "exec", f"deployment/{release}", "-c", "kreplay-sidecar", "--", "env"
    )
    [old] = cluster.pods(f"app={release}")
    assert ("kreplay-sidecar" in [it["name"] for it in old["spec"]["initContainers"]]) == native
    assert cluster.log(f"app={release}", "ledger").count("own sitecustomize") == 1

    cluster.start("kubectl", "logs", "--follow", old["metadata"]["name"], "-c", "kreplay-sidecar")
    cluster.run("kubectl", "rollout", "restart", f"deployment/{release}")
    cluster.run("kubectl", "rollout", "status", f"deployment/{release}", "--timeout=120s")
    cluster.daemons["kubectl"].wait()
    assert "the run has ended" in cluster.daemons["kubectl"].log.rpartition("following a run")[2]
    cluster.wait_for_line(f"app={release}", "kreplay-sidecar", "following a run")
    assert cluster.incidents() == []
    assert "Redis is unreachable" not in cluster.daemons["kubectl"].log
    if not native:
        cluster.run("helm3", "uninstall", release, "--wait", "--cascade=foreground")


def test_the_bad_message_becomes_a_fixture_and_a_verdict(cluster):
    feed(cluster, "wallet.events", *HEALTHY)
    wait_for("the ledger's entries", lambda: len(cluster.lab.read("wallet.entries")) == len(HEALTHY), 180)
    [pod] = cluster.pods("app=ledger")
    counted = f'kreplay_recorded_messages_total{{service="ledger"}} {len(HEALTHY)}'
    wait_for("the sidecar's count", lambda: counted in http_get(f"http://{pod['status']['podIP']}:9847/metrics"))

    def records(user):
        runs = redis_cli(cluster, "smembers", "kreplay:runs", user="worker").split()
        streams = (f"kreplay:{{{run}}}:steps" for run in runs)
        return "".join(redis_cli(cluster, "--no-raw", "xrange", it, "-", "+", user=user) for it in streams)

    wait_for("records in Redis", lambda: "entry" in records("worker"))
    assert "NOPERM" in records(None)

    over_ipv6 = "import socket; socket.create_connection(('::1', 9847), 20)"
    cluster.run("kubectl", "exec", pod["metadata"]["name"], "-c", "ledger", "--", "python", "-S", "-c", over_ipv6)

    feed(cluster, "wallet.events", BAD)
    [incident] = wait_for("an incident", cluster.incidents)
    cluster.run("kubectl", "scale", "deployment/ledger", "--replicas=0")  # from here on, only a replay could produce
    assert (incident["service"], incident["failure"]["type"]) == ("ledger", "TypeError")
    assert incident["uri"].startswith(cluster.store)

    [result] = results(cluster, 1)
    assert (result["verdict"], result["build"], result["fixture"]) == ("still_failing", "live", incident["id"]), result
    assert result["outputs"]["identical"] == len(HEALTHY)
    assert "seccomp" in result["isolation"]

    feed(cluster, "kreplay.triggers", {"fixture": incident["id"], "build": "fixed", "baseline_build": "live"})
    verified = results(cluster, 2)[1]
    assert (verified["verdict"], verified["variants"]["reproducing"] >= 10) == ("fixed", True), verified
    assert (len(cluster.lab.read("wallet.entries")), cluster.lab.read("wallet.refused")) == (len(HEALTHY), [])


def test_commands_in_the_workers_pod_reach_the_store_and_the_builds(cluster):
    inside = ["kubectl", "exec", "deployment/kreplay-worker", "--", "kreplay"]
    [incident] = json.loads(cluster.run(*inside, "list", "--json"))
    builds = ["--old=agent:/kreplay/hosts/live/socket", "--new=agent:/kreplay/hosts/fixed/socket"]
    report = cluster.run(*inside, "diff", incident["id"], *builds, "--json")
    assert json.loads(report)["verdict"] == "fixed"


def test_the_webhook_hears_of_the_incident_and_its_verdict(cluster):
    [incident] = cluster.incidents()
    wait_for("a verdict at the webhook", lambda: any("still_failing" in body for body in cluster.posts))
    assert any(incident["id"] in body for body in cluster.posts)


def test_a_job_judges_an_image_that_the_worker_does_not_have(cluster):
    [incident] = cluster.incidents()
    ended, report, status = run_job(cluster, "fix", "diff", incident["id"], "--old=live", f"--new={FIX}", "--json")
    answer = as_json(report)
    assert (ended, status, answer["verdict"]) == ("Complete", "0", "fixed"), report
    assert "seccomp" in answer["new"]["isolation"]
    assert (len(cluster.lab.read("wallet.entries")), cluster.lab.read("wallet.refused")) == (len(HEALTHY), [])


def test_a_job_fails_once_with_the_verdicts_status(cluster):
    [incident] = cluster.incidents()
    images = f"--old={LEDGER}", f"--new={LEDGER}", "--like=live", "--budget=20"
    ended, report, status = run_job(cluster, "no-fix", "diff", incident["id"], *images)
    assert (ended, status, "still_failing@" in report) == ("Failed", "1", True), report


def test_a_job_shadows_an_image_on_the_archive(cluster):
    asked = "--service=ledger", "--since=1h"
    wait_for("the archive", lambda: cluster.ask("find", *asked, "--offset=wallet.events:0:0")[0] == 0, 120)
    ended, report, status = run_job(cluster, "shadow", "shadow", *asked, "--baseline=live", f"--build={FIX}", "--json")
    answer = as_json(report)
    assert (ended, status, answer["verdict"]) == ("Complete", "0", "ok"), report
    assert answer["outputs"]["compared"] >= len(HEALTHY)


def test_a_job_whose_image_lacks_the_command_fails_at_once(cluster):
    printed = cluster.run(
        *KREPLAY, "job", "diff", "abcd", "--old=live", "--new=fixed", "--name=typo", "--", "pyhton", "service.py"
    )
    cluster.run("kubectl", "create", "--filename=-", stdin=printed)
    cluster.run("kubectl", "wait", "job/typo", "--for=condition=Failed", "--timeout=120s")
    assert "this image has no pyhton" in cluster.log("job-name=typo", "check-old")


def test_a_job_that_is_evicted_before_its_verdict_starts_again(cluster):
    # Printed by the worker's own kreplay this time. The node lacks the image, so the pod waits.
    worker = cluster.run("kubectl", "get", "deployment/kreplay-worker", "--output=json")
    job = ["job", "diff", "abcd", "--old=live", "--new=localhost/absent:1", "--pull=Never", "--name=evicted"]
    inside = ["kubectl", "exec", "--stdin", "deployment/kreplay-worker", "--", "kreplay"]
    cluster.run("kubectl", "create", "--filename=-", stdin=cluster.run(*inside, *job, "--worker-file=-", stdin=worker))

    def names():
        return {pod["metadata"]["name"] for pod in cluster.pods("job-name=evicted") if "nodeName" in pod["spec"]}

    [first] = wait_for("the Job's pod", names)
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first}})
    path = f"/api/v1/namespaces/default/pods/{first}/eviction"
    cluster.run("kubectl", "create", f"--raw={path}", "--filename=-", stdin=eviction)
    wait_for("a second pod", lambda: names() - {first}, 150)
    cluster.run("kubectl", "delete", "job/evicted")


def test_with_redis_and_the_store_down_a_pod_starts_and_stays_ready(cluster):
    cluster.run("kubectl", "scale", "deployment/kreplay-redis", "--replicas=0")
    cluster.minio.process.kill()
    assert cluster.attempt("helm4", "test", "kreplay").returncode == 1

    # By kustomize this time, and on a broker that is down too, since the real one holds the bad message.
    example = cluster.folder / "deploy/kustomize/example"
    deployment = example / "deployment.yaml"
    deployment.write_text(deployment.read_text().replace(": ledger", ": other").replace("kafka:", "127.0.0.1:"))
    kustomization = yaml.safe_load((example / "kustomization.yaml").read_text())
    kustomization["images"] = [
        {"name": "kreplay", "newName": "localhost/kreplay", "newTag": "test"},
        {"name": "registry.example/ledger", "newName": "localhost/ledger", "newTag": "test"},
    ]
    (example / "kustomization.yaml").write_text(json.dumps(kustomization))
    cluster.run("kubectl", "apply", "--kustomize", example)
    cluster.run("kubectl", "rollout", "status", "deployment/other", "--timeout=120s")
    cluster.wait_for_line("app=other", "kreplay-sidecar", "Redis is unreachable")
    cluster.wait_for_line("app=other", "kreplay-sidecar", "cannot use the store")
    time.sleep(10)
    [pod] = cluster.pods("app=other")
    assert {(it["ready"], it["restartCount"]) for it in statuses(pod).values()} == {(True, 0)}


def test_a_restarted_sidecar_takes_up_the_run_again(cluster):
    cluster.attempt("kubectl", "exec", "deployment/other", "-c", "kreplay-sidecar", "--", "sh", "-c", "kill 1")

    def restarts():
        return {name: it["restartCount"] for name, it in statuses(cluster.pods("app=other")[0]).items()}

    wait_for("a new sidecar", lambda: restarts()["kreplay-sidecar"], 120)
    cluster.wait_for_line("app=other", "kreplay-sidecar", "following a run")
    assert restarts()["other"] == 0


def test_one_variable_switches_recording_off(cluster):
    cluster.run("kubectl", "set", "env", "deployment/other", "KREPLAY_ENABLED=0")
    cluster.run("kubectl", "rollout", "status", "deployment/other", "--timeout=120s")
    cluster.wait_for_line("app=other", "other", "Connection refused")  # it has made its consumer
    assert "own sitecustomize" in cluster.log("app=other", "other")
    assert ".ring" not in cluster.run("kubectl", "exec", "deployment/other", "--", "ls", "/kreplay/var/spool")
