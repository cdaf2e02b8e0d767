"""Reads the worker's Deployment, as helm/kreplay/templates/worker.yaml lays it out, from kubectl or from a file."""

import subprocess
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, field

from kreplay.model import limits
from kreplay.model.errors import NotFound, Unreachable, UsageError, one_line

Object = dict[str, Any]
COMPONENT_LABEL = "app.kubernetes.io/component"
CONTAINER, HOST_PREFIX = "kreplay-worker", "host-"
_SELECTOR = f"app.kubernetes.io/name=kreplay,{COMPONENT_LABEL}=worker"
_LAYOUT_ANNOTATION, _LAYOUT = "kreplay/job-template", "1"
FILE_HINT = "Give the output of `kubectl get deployment RELEASE-worker --output json`."


# These name only what kreplay reads. The Job is made of the plain objects, so that all other fields carry over.
class _Metadata(Struct):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Named(Struct):
    name: str


class _Container(Struct, rename="camel"):
    name: str
    image: str
    command: list[str] = []
    args: list[str] = []
    env: list[_Named] = []
    volume_mounts: list[_Named] = []


class _Pod(Struct, rename="camel"):
    containers: list[_Container]
    init_containers: list[_Container]
    volumes: list[_Named]


class _Template(Struct):
    spec: _Pod
    metadata: _Metadata = field(default_factory=_Metadata)


class _Spec(Struct):
    template: _Template


class _Deployment(Struct):
    metadata: _Metadata
    spec: _Spec


class _List(Struct):
    items: list[Object] | None = None


@dataclass(frozen=True)
class Worker:
    name: str
    namespace: str
    template: Object  # of its pod: metadata and spec

    @property
    def containers(self) -> dict[str, Object]:
        return {container["name"]: container for container in self.template["spec"]["containers"]}

    @property
    def builds(self) -> dict[str, Object]:
        """The container of each configured build, by the build's name."""
        hosts = ((name, container) for name, container in self.containers.items() if name.startswith(HOST_PREFIX))
        return {name.removeprefix(HOST_PREFIX): container for name, container in hosts}


def fetch(namespace: str | None, context: str | None) -> str:
    """Asks kubectl for the workers of a namespace. Returns its JSON."""
    command = ["kubectl", "get", "deployments", f"--selector={_SELECTOR}", "--output=json"]
    command += [f"--{flag}={value}" for flag, value in (("namespace", namespace), ("context", context)) if value]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=limits.KUBECTL_SECONDS)
    except OSError as error:
        raise UsageError(f"cannot run kubectl: {error.strerror}", "Put it on PATH, or give --worker-file.") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"kubectl gave no answer in {limits.KUBECTL_SECONDS} s", "Check --context.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]  # its retries come first
        raise Unreachable(f"kubectl failed: {one_line(cause)}", "Check --context, and that you may list Deployments.")
    return done.stdout.decode(errors="replace")


def parse(text: str, name: str | None = None) -> Worker:
    """Takes a Deployment or a list of them, in JSON. `name` chooses among several workers."""
    try:
        listed = msgspec.json.decode(text, type=_List).items
        documents = [msgspec.json.decode(text)] if listed is None else listed
        labelled = ((document, msgspec.convert(document.get("metadata", {}), _Metadata)) for document in documents)
        workers = {meta.name: it for it, meta in labelled if _is_worker(it, meta)}
        document = _choose(workers, name)
        deployment = msgspec.convert(document, _Deployment)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UsageError(f"that is not a Deployment in JSON: {one_line(error)}", FILE_HINT) from None
    _check_layout(deployment)
    return Worker(deployment.metadata.name, deployment.metadata.namespace, document["spec"]["template"])


def _is_worker(document: Object, metadata: _Metadata) -> bool:
    return document.get("kind") == "Deployment" and metadata.labels.get(COMPONENT_LABEL) == "worker"


def _choose(workers: dict[str, Object], name: str | None) -> Object:
    names = ", ".join(sorted(workers))
    if not workers:
        raise NotFound("found no Deployment of a kreplay worker", "Name its namespace with --namespace.")
    if name and name not in workers:
        raise NotFound(f"there is no worker {name[:80]}", f"The workers are: {names}.")
    if not name and len(workers) > 1:
        raise UsageError(f"there are several workers: {names}", "Name one with --worker.")
    return workers[name or next(iter(workers))]


def _check_layout(deployment: _Deployment) -> None:
    name, containers = deployment.metadata.name, deployment.spec.template.spec.containers
    if deployment.metadata.annotations.get(_LAYOUT_ANNOTATION) != _LAYOUT:
        # An older chart's NetworkPolicy would not cover the Job.
        raise UsageError(f"{name} comes from another version of the chart", "Upgrade its release to this version.")
    hosts = [container for container in containers if container.name.startswith(HOST_PREFIX)]
    has_agents = hosts and all(host.command and "--" in host.args[:-1] for host in hosts)
    if not has_agents or CONTAINER not in [container.name for container in containers]:
        raise UsageError(f"{name} lacks the containers that the chart gives a worker", "Upgrade its release again.")
