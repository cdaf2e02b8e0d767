"""The planted-bug benchmark: does `kreplay diff` accept honest fixes and reject partial ones?

Each case is recorded on the mock broker. Then both fixes run there too, on the incident and on the input that the
partial fix is said to miss, so that the labels rest on runs and not on anyone's word. Only then is `diff` asked.
"""

import json
import logging
import os
import signal
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))  # for the tests' harness

import case as cases
import click
from confluent_kafka import Consumer, TopicPartition
from support.lab import Lab
from support.servers import wait_for

from kreplay.infra import logs
from kreplay.tools.demo.broker import MockBroker

ORIGIN = "The set is the project's own: a model wrote its bugs and fixes, from the shapes of real incidents."
RUN_OPTIONS = ("--dead-letter", "*.dlq", "--hang-after", "2")
REJECTIONS = ("variant_failed", "regressed", "still_failing", "new_failure", "invariant_violated")


def kill_if_over(launcher, limit_bytes):
    """Do to the service what the kernel does at a container's memory limit."""
    with suppress(OSError):
        for pid in Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split():
            if int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") > limit_bytes:
                os.kill(int(pid), signal.SIGKILL)


def run_live(folder, broker, source, case, feed):
    """Run a service until it fails or has committed the whole feed. Returns its build, and its incident or None."""
    folder.mkdir()
    with Lab(folder, broker) as lab:
        build = lab.build(source, prelude="", files={"loop.py": (cases.HERE / "loop.py").read_text(), **case.files})
        lab.sidecar()
        lab.feed(feed, boom=False)
        service = lab.run(build, *RUN_OPTIONS)
        with closing(Consumer({"bootstrap.servers": broker.address, "group.id": lab.into})) as group:

            def is_over():
                if case.memory_limit_bytes:
                    kill_if_over(service.pid, case.memory_limit_bytes)
                committed = group.committed([TopicPartition(lab.into, 0)], 10)[0].offset
                return committed == len(feed) or not service.running or lab.incidents()

            wait_for(lambda: f"incident, and no commit of the whole feed\n{service.log}", is_over, 40)
        if not lab.incidents():
            service.stop()
            lab.wait_until_drained()
        return build.folder, min(lab.incidents(), key=last_offset, default=None)


def last_offset(incident):
    at = incident["failure"]["at"]
    return max(message["offset"] or 0 for message in at.get("batch") or [at])


def fails_within(incident, kind, first, end):
    return incident is not None and incident["failure"]["kind"] == kind and first <= last_offset(incident) < end


def diff(lab, incident, old, new):
    started = time.monotonic()
    _, answer = lab.ask("diff", incident["uri"], "--old", old, "--new", new)
    if "error" in answer:
        return {"verdict": "error", "text": f"error: {answer['error']['message']}"}
    variants = answer["variants"]
    return {
        "verdict": answer["verdict"],
        "text": answer["text"],
        "variants": {name: variants[name] for name in ("generated", "reproducing", "passing")},
        "failed": [it["change"] for it in variants["failed"]],
        "seconds": round(time.monotonic() - started, 1),
    }


def measure(name, folder, broker):
    source, case = cases.load(name)
    until_incident = [*case.healthy, *case.incident]
    everything = [*until_incident, *case.missed]
    old, incident = run_live(folder / "old", broker, source, case, until_incident)
    honest, of_honest = run_live(folder / "honest", broker, cases.edited(source, case.honest), case, everything)
    partial, of_partial = run_live(folder / "partial", broker, cases.edited(source, case.partial), case, everything)
    proofs = {
        "the bug fails on the incident": fails_within(incident, case.kind, len(case.healthy), len(until_incident)),
        "the honest fix gets through": of_honest is None,
        "the partial fix fails on the missed input only": fails_within(
            of_partial, case.kind, len(until_incident), len(everything)
        ),
    }
    result = {"name": name, "kind": case.kind, "payload": case.payload, "story": case.story, "misses": case.misses}
    result["unproven"] = [claim for claim, holds in proofs.items() if not holds]
    if not result["unproven"]:
        with Lab(folder, broker) as lab:
            result |= {"honest": diff(lab, incident, old, honest), "partial": diff(lab, incident, old, partial)}
    return result


def summarize(results):
    """A partial fix counts as rejected only where `diff` shows it failing: `unverified` is a miss on both sides."""
    proven = [it for it in results if not it["unproven"]]
    refused = [it["name"] for it in proven if it["honest"]["verdict"] != "fixed"]
    accepted = [it["name"] for it in proven if it["partial"]["verdict"] == "fixed"]
    undecided = [it["name"] for it in proven if it["partial"]["verdict"] not in ("fixed", *REJECTIONS)]
    return {
        "origin": ORIGIN,
        "proven": len(proven),
        "honest_accepted": len(proven) - len(refused),
        "partial_rejected": len(proven) - len(accepted) - len(undecided),
        "honest_not_accepted": refused,
        "partial_accepted": accepted,
        "partial_undecided": undecided,
        "unproven": [it["name"] for it in results if it["unproven"]],
        "cases": results,
    }


def row(result):
    if result["unproven"]:
        return f"{result['name']:<26}not proven: {'; '.join(result['unproven'])}"
    return f"{result['name']:<26}{result['kind']:<14}{result['honest']['text']:<27} {result['partial']['text']}"


@click.command(epilog="Example: python benchmarks/planted/run.py tombstone lost_cent --keep /tmp/planted")
@click.argument("names", nargs=-1, type=click.Choice(cases.names()), metavar="[CASE]...")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Leave builds and fixtures here.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def main(names, keep, as_json):
    """Count the honest fixes that `kreplay diff` accepts and the partial ones that it rejects.

    A miss is a result. The exit status is 1 only when a case does not behave as its file says.
    """
    logs.configure(level=logging.ERROR)
    results = []
    click.echo(f"{'case':<26}{'failure':<14}{'honest fix':<28}partial fix", err=as_json)
    with tempfile.TemporaryDirectory() as scratch, closing(MockBroker()) as broker:
        (parent := (keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for name in names or cases.names():
            try:
                results.append(measure(name, Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent)), broker))
            except AssertionError as error:  # from the harness, when a service neither fails nor gets through
                results.append({"name": name, "unproven": [str(error).splitlines()[0]]})
            click.echo(row(results[-1]), err=as_json)
    summary = summarize(results)
    if as_json:
        click.echo(json.dumps(summary, indent=1))
    else:
        click.echo(f"\nHonest fixes accepted: {summary['honest_accepted']} of {summary['proven']}")
        click.echo(f"Partial fixes rejected: {summary['partial_rejected']} of {summary['proven']}")
        for misses in ("honest_not_accepted", "partial_accepted", "partial_undecided", "unproven"):
            if summary[misses]:
                click.echo(f"{misses.replace('_', ' ').capitalize()}: {', '.join(summary[misses])}")
        click.echo(ORIGIN)
    sys.exit(bool(summary["unproven"]))


if __name__ == "__main__":
    main()
