"""`kreplay job`: print a Kubernetes Job that runs `diff` or `shadow` on images, under the worker's isolation."""

import re
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from kreplay.cli import archiving, options
from kreplay.cli.options import option
from kreplay.infra.files import decode_text, read_text
from kreplay.model import amounts, limits
from kreplay.model.errors import UsageError
from kreplay.model.payloads import printable
from kreplay.model.rules import Rules
from kreplay.storage.store import catalog
from kreplay.tools.kubernetes import hosts, worker
from kreplay.tools.kubernetes.job import make_job

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_IMAGE_HELP = "An image, or the name of one of the worker's builds."

_job_options = options.together(
    option(
        "--like",
        metavar="NAME",
        help="The worker's build whose command, folder, variables and limits an image gets.  "
        "[default: the one named above, or the one from the same repository]",
    ),
    option(
        "--pull",
        type=click.Choice(["Always", "IfNotPresent", "Never"], case_sensitive=False),
        help="The images' pull policy.  [default: Always for a tag]",
    ),
    option("--namespace", metavar="NAME", help="The worker's, where the Job runs too.  [default: kubectl's]"),
    option("--context", metavar="NAME", help="kubectl's context."),
    option("--worker", "worker_name", metavar="NAME", help="The worker's Deployment, if the namespace has several."),
    option("--worker-file", metavar="FILE", help="Read that Deployment as JSON, and run no kubectl. - for a pipe."),
    option("--name", metavar="NAME", help="The Job's.  [default: a new one]"),
    option("--timeout", default="1h", metavar="DURATION", help="Kubernetes ends the Job after this long."),
    options.strict,
    options.allow,
    options.environment,
    options.hang_after,
    option("--json", "as_json", is_flag=True, help="Have the Job write its report as JSON."),
    options.words,
)


@dataclass(frozen=True)
class _Given:
    """The values of `_job_options`."""

    like: str | None
    pull: str | None
    namespace: str | None
    context: str | None
    worker_name: str | None
    worker_file: str | None
    name: str | None
    timeout: str
    strict: bool
    allow: tuple[str, ...]
    env: tuple[str, ...]
    hang_after: float | None
    as_json: bool
    words: tuple[str, ...]


@click.group(
    "job", epilog="\b\nExample:\n  kreplay job diff 3f9a1c --new registry.example/ledger:42 | kubectl create -f -"
)
def command() -> None:
    """Print a one-off Kubernetes Job that judges an image, with no `helm upgrade`.

    The Job is a copy of the worker's pod, with its credentials, service account and isolation. Its log is the report,
    and it ends with the verdict's exit status. It needs Kubernetes 1.29 or later.
    """


@options.command(
    "diff",
    "kreplay job diff 3f9a1c --new registry.example/ledger:42 | kubectl create -f -",
    "kreplay job diff 3f9a1c --old registry.example/ledger:40 --new registry.example/ledger:42 --strict",
)
@click.argument("reference", metavar="FIXTURE")
@option("--old", metavar="IMAGE", help="The build that failed.  [default: the worker's, see --like]")
@option("--new", required=True, metavar="IMAGE", help=f"The build with the fix. {_IMAGE_HELP}")
@option("--budget", type=click.IntRange(1, limits.VARIANTS_MOST), metavar="VARIANTS", help="The most variants to try.")
@_job_options
def diff(reference: str, old: str | None, new: str, budget: int | None, **shared: Any) -> None:
    """Print a Job that runs `kreplay diff` on two images. FIXTURE is an id in the worker's store, or a URL."""
    reference = catalog.as_id(reference) or reference.strip()
    if not catalog.as_id(reference) and not re.fullmatch(r"(s3|gs|az)://\S+/\S+", reference):
        hint = "Give an id from `kreplay list`, or an s3://, gs:// or az:// URL."
        raise UsageError(f"a Job cannot open the fixture {reference[:80]!r}", hint)
    _print_job(["diff", reference, *_flags(budget=budget)], {"old": old, "new": new}, _Given(**shared))


@options.command(
    "shadow",
    "kreplay job shadow --service ledger --since 24h --build registry.example/ledger:42 | kubectl create -f -",
)
@option("--service", required=True, metavar="NAME")
@option("--build", required=True, metavar="IMAGE", help=f"The candidate. {_IMAGE_HELP}")
@option("--baseline", metavar="IMAGE", help="Compare with this build's outputs, not with the recorded ones.")
@archiving.period
@option("--continuous", is_flag=True, help="Carry the build's own state through each run. It is slower.")
@option(
    "--jobs",
    type=click.IntRange(1, limits.HOSTS),
    default=2,  # a pod sees all of its node's cores, and has only its own memory
    metavar="COUNT",
    help="How many segments to work on at once.",
)
@_job_options
def shadow(
    service: str,
    build: str,
    baseline: str | None,
    since: str | None,
    until: str | None,
    continuous: bool,
    jobs: int,
    **shared: Any,
) -> None:
    """Print a Job that runs `kreplay shadow` with an image, on the archive in the worker's store."""
    if not since:
        raise UsageError("a Job plays the archive, which needs --since", "Add, for example, --since 24h.")
    amounts.period(since, until, time.time())  # reports a malformed time now, not in the pod
    flags = _flags(service=service, since=since, until=until, continuous=continuous, jobs=jobs)
    images = {"build": build} if baseline is None else {"baseline": baseline, "build": build}
    _print_job(["shadow", *flags], images, _Given(**shared))


command.add_command(diff)
command.add_command(shadow)


def _flags(**values: object) -> list[str]:
    named = (("--" + name.replace("_", "-"), value) for name, value in values.items() if value)
    return [flag if value is True else f"{flag}={value}" for flag, value in named]


def _print_job(arguments: list[str], images: Mapping[str, str | None], given: _Given) -> None:
    """`images` has an entry for each option of the Job's command that names a build. None is for the worker's own."""
    Rules(given.allow)  # reports a malformed rule now, not in the pod
    changes = hosts.Changes(given.words, options.pairs(given.env, "--env", "NAME=VALUE"), given.pull)
    if not (seconds := amounts.duration(given.timeout, "--timeout")):
        raise UsageError("a --timeout of 0 seconds would end the Job at once", "Write, for example, 30m.")
    if given.name and not _NAME.fullmatch(given.name):
        raise UsageError(f"{given.name[:80]!r} cannot be a Job's name", "Use up to 63 of a-z, 0-9 and -.")

    source = _read_worker(given)
    references = {role: image.strip() for role, image in images.items() if image is not None}
    like = hosts.choose_like(source.builds, list(references.values()), given.like)
    if None in images.values() and like in references.values():
        raise UsageError(f"the build {like} would be compared with itself", "Name the build that failed with --old.")
    chosen = [hosts.make_host(role, references.get(role, like), like, source.builds, changes) for role in images]
    arguments = [*arguments, *(f"--{host.role}={host.build_option}" for host in chosen)]
    arguments += _flags(strict=given.strict, hang_after=given.hang_after, json=given.as_json)
    job = make_job(source, chosen, [*arguments, *(f"--allow={rule}" for rule in given.allow)], given.name, seconds)
    options.print_json(job)
    _print_next_steps(job, chosen, given.context)


def _read_worker(given: _Given) -> worker.Worker:
    if not given.worker_file:
        return worker.parse(worker.fetch(given.namespace, given.context), given.worker_name)
    text = _read_standard_input() if given.worker_file == "-" else read_text(Path(given.worker_file))
    found = worker.parse(text, given.worker_name)
    if given.namespace and given.namespace != found.namespace:
        message = f"the worker in that file is not in the namespace {given.namespace[:80]}"
        raise UsageError(message, "Leave --namespace out: the Job runs beside the worker's Secrets.")
    return found


def _read_standard_input() -> str:
    """Not by opening /dev/stdin, which can be refused under `kubectl exec` or ssh."""
    data = sys.stdin.buffer.read(limits.CONFIG_BYTES + 1)
    with suppress(UnicodeDecodeError):
        if len(data) <= limits.CONFIG_BYTES:
            return decode_text(data)
    raise UsageError(f"standard input is not text of up to {limits.CONFIG_BYTES // limits.MIB} MiB", worker.FILE_HINT)


def _print_next_steps(job: worker.Object, chosen: list[hosts.Host], context: str | None) -> None:
    """On standard error, since standard output goes to kubectl."""
    kubectl = shlex.join(["kubectl", *_flags(context=context, namespace=job["metadata"].get("namespace"))])
    name, seconds = job["metadata"]["name"], job["spec"]["activeDeadlineSeconds"]
    ended = "--for=jsonpath='{.status.conditions[0].status}'=True"  # a Job has no condition until it ends, either way
    status = "--output=jsonpath='{.items[*].status.containerStatuses[0].state.terminated.exitCode}'"
    lines = [f"{host.role}: {host.container['image']}, run like the worker's build {host.like}" for host in chosen]
    lines += [
        "Once the Job is created, wait for it, then read its report and its exit status:",
        f"  {kubectl} wait job/{name} {ended} --timeout={seconds}s",
        f"  {kubectl} logs job/{name}",
        f"  {kubectl} get pods --selector=job-name={name} {status}",
    ]
    for line in lines:
        click.echo(printable(line), err=True)
