"""The Job's manifest: the worker's pod, with the given builds in place of its own and one command in place of it.

The builds run as native sidecars, so the pod ends when the command does, and with its exit status alone.
"""

import secrets
from collections.abc import Sequence

from kreplay.tools.kubernetes.hosts import Host, literal, own_volumes
from kreplay.tools.kubernetes.worker import COMPONENT_LABEL, CONTAINER, HOST_PREFIX, Object, Worker

MAIN_CONTAINER = "kreplay"
_KEPT_SECONDS = 86_400  # after its end. The log quotes recorded messages, so it should not stay for ever
_WORKER_ONLY = ("ports", "startupProbe", "livenessProbe", "readinessProbe")
_WORKER_ONLY_VARIABLES = ("KREPLAY_BOOTSTRAP", "KREPLAY_WEBHOOK_URL")
# The identity webhooks of EKS and AKS, each with its separator.
_SKIP_LISTS = {"eks.amazonaws.com/skip-containers": ",", "azure.workload.identity/skip-containers": ";"}


def make_job(worker: Worker, hosts: Sequence[Host], arguments: Sequence[str], name: str | None, seconds: int) -> Object:
    """`arguments` are those of `kreplay` in the Job, and `seconds` is its time limit."""
    labels = worker.template.get("metadata", {}).get("labels", {}) | {COMPONENT_LABEL: "job"}
    metadata = {"name": name or f"kreplay-{arguments[0]}-{secrets.token_hex(3)}", "labels": labels}
    pod_metadata = {"labels": labels, "annotations": _annotations(worker, hosts)}
    verdict = {"containerName": MAIN_CONTAINER, "operator": "In", "values": [1]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata | ({"namespace": worker.namespace} if worker.namespace else {}),
        "spec": {
            # Nothing is tried again, unless the pod was evicted before it had a verdict.
            "backoffLimit": 0,
            "podFailurePolicy": {
                "rules": [
                    {"action": "FailJob", "onExitCodes": verdict},
                    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
                ]
            },
            "activeDeadlineSeconds": seconds,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": pod_metadata, "spec": _pod(worker, hosts, arguments)},
        },
    }


def _annotations(worker: Worker, hosts: Sequence[Host]) -> dict[str, str]:
    annotations = dict(worker.template.get("metadata", {}).get("annotations", {}))
    untrusted = [container["name"] for host in hosts for container in (host.check_container(), host.container)]
    for key, separator in _SKIP_LISTS.items():
        others = [name for name in annotations.get(key, "").split(separator) if not name.startswith(HOST_PREFIX)]
        annotations[key] = separator.join(filter(None, [*others, *untrusted]))
    annotations["kubectl.kubernetes.io/default-container"] = MAIN_CONTAINER
    annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
    return annotations


def _pod(worker: Worker, hosts: Sequence[Host], arguments: Sequence[str]) -> Object:
    pod: Object = worker.template["spec"]
    replaced = {volume for build in worker.builds for volume in own_volumes(build)}
    volumes = [volume for volume in pod["volumes"] if volume["name"] not in replaced]
    volumes += [{"name": volume, "emptyDir": {}} for host in hosts for volume in own_volumes(host.role)]
    # Such as a proxy to the store, which someone has patched in.
    others = [it for name, it in worker.containers.items() if name != CONTAINER and not name.startswith(HOST_PREFIX)]
    sidecars = [it | {"restartPolicy": "Always"} for it in (*others, *(host.container for host in hosts))]
    return pod | {
        "restartPolicy": "Never",
        "initContainers": [*pod["initContainers"], *(host.check_container() for host in hosts), *sidecars],
        "containers": [_main_container(worker, hosts, arguments, replaced)],
        "volumes": volumes,
    }


def _main_container(worker: Worker, hosts: Sequence[Host], arguments: Sequence[str], replaced: set[str]) -> Object:
    container = {key: value for key, value in worker.containers[CONTAINER].items() if key not in _WORKER_ONLY}
    mounts = [mount for mount in container.get("volumeMounts", []) if mount["name"] not in replaced]
    mounts += [{"name": own_volumes(it.role)[0], "mountPath": it.socket_folder, "readOnly": True} for it in hosts]
    env = [variable for variable in container.get("env", []) if variable["name"] not in _WORKER_ONLY_VARIABLES]
    # With a broker, `shadow` would ask the workers to play. An empty value also wins over one from a Secret.
    env.append({"name": "KREPLAY_BOOTSTRAP", "value": ""})
    return container | {
        "name": MAIN_CONTAINER,
        "args": list(map(literal, arguments)),
        "env": env,
        "volumeMounts": mounts,
    }
