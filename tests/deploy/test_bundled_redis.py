"""The chart's Redis: its Secret, and a real server started with the rendered arguments."""

import base64
import re

import pytest
from support.charts import by_name, objects, pod_of, render, variables
from support.journals import client, use_as
from support.servers import Redis

from kreplay.model.errors import Unreachable
from kreplay.storage.journal.streams import RedisJournal


def deployments(found):
    return {it["metadata"]["name"].rpartition("-")[2]: it for it in found if it["kind"] == "Deployment"}


def passwords(found):
    [secret] = (it for it in found if it["kind"] == "Secret")
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def secret_variables(container, found):
    references = ((it["name"], it["valueFrom"]["secretKeyRef"]) for it in container["env"] if "valueFrom" in it)
    return {name: passwords(found)[reference["key"]] for name, reference in references}


def start(lab, found):
    [container] = pod_of([deployments(found)["redis"]])["containers"]
    env = secret_variables(container, found)
    return Redis(lab, *(re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], word) for word in container["args"]))


def test_a_sidecar_with_no_password_can_write_and_only_the_worker_can_read(lab, monkeypatch):
    found = objects(render("helm4"))
    server = start(lab, found)
    use_as("sidecar", server.url)
    assert client(server.port).scard("kreplay:runs") == 1  # the check of a sidecar of 0.1.0
    with pytest.raises(Unreachable, match="permissions"):
        RedisJournal(server.url).read("run")

    monkeypatch.setenv("KREPLAY_JOURNAL_PASSWORD", passwords(found)["sidecar-password"])
    use_as("sidecar", server.url)  # it may have its password before Redis asks for it

    worker = by_name(pod_of(found)["containers"])["kreplay-worker"]
    monkeypatch.setenv("KREPLAY_JOURNAL_PASSWORD", secret_variables(worker, found)["KREPLAY_JOURNAL_PASSWORD"])
    url = variables(worker)["KREPLAY_JOURNAL"].replace("r-kreplay-redis.default.svc:6379", f"127.0.0.1:{server.port}")
    use_as("reader", url)
    use_as("worker", url)


def test_the_sidecars_password_can_be_required(lab, monkeypatch):
    found = objects(render("helm3", values={"redis": {"requireSidecarPassword": True}}))
    server = start(lab, found)
    with pytest.raises(Unreachable, match=r"(?i)authenticat"):
        RedisJournal(server.url).check()
    monkeypatch.setenv("KREPLAY_JOURNAL_PASSWORD", passwords(found)["sidecar-password"])
    use_as("sidecar", server.url)


@pytest.mark.parametrize("helm", ["helm3", "helm4"])
def test_without_a_cluster_each_rendering_has_new_passwords_and_restarts_both_sides(helm):
    first, second = objects(render(helm)), objects(render(helm))
    assert len({*passwords(first).values(), *passwords(second).values()}) == 4

    def checksums(found):
        pods = (it["spec"]["template"]["metadata"] for it in deployments(found).values())
        return [pod["annotations"]["checksum/redis-passwords"] for pod in pods]

    assert checksums(first)[0] == checksums(first)[1] != checksums(second)[0]


def test_with_a_secret_of_ones_own_each_rendering_is_the_same():
    first, second = (render("helm4", values={"redis": {"existingSecret": "mine"}}) for _ in range(2))
    assert first.stdout == second.stdout
    assert "Secret" not in [it["kind"] for it in objects(first)]
    assert len(re.findall(r'"mine"', first.stdout)) == 4  # Redis twice, the worker and its test
