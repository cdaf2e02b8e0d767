"""The planted-bug benchmark: does `kreplay diff` accept honest fixes and reject partial ones?

Each case is recorded on the mock broker. Then both fixes run there too, on the incident and on the input that the
partial fix is said to miss, so that the labels rest on runs and not on anyone's word. Only then is `diff` asked.
"""

import json
import logging
import os
import shutil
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
from kreplay.model import limits
from kreplay.tools.demo.broker import MockBroker

ORIGIN = "The cases are model-written and model-labelled, after the shapes of real incidents."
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


def diff(lab, incident, old, new, budget):
    started = time.monotonic()
    _, answer = lab.ask("diff", incident["uri"], "--old", old, "--new", new, "--budget", budget)
    if "error" in answer:
        return {"verdict": "error", "text": f"error: {answer['error']['message']}"}
    variants = answer["variants"]
    return {
        "verdict": answer["verdict"],
        "text": answer["text"],
        "variants": {name: variants[name] for name in ("generated", "reproducing", "passing")},
        "cause": answer["cause"] and answer["cause"]["text"],
        "failed": [f"{it['change']}: {it['summary']}" for it in answer["finds"]],
        "seconds": round(time.monotonic() - started, 1),
    }


def unproven_claims(source, case, incident, folder, broker):
    """Runs both fixes live. Empty if all three builds behave as the case's file says."""
    incident_ends = len(case.healthy) + len(case.incident)
    everything = [*case.healthy, *case.incident, *case.missed]
    _, of_honest = run_live(folder / "honest-live", broker, cases.edited(source, case.honest), case, everything)
    _, of_partial = run_live(folder / "partial-live", broker, cases.edited(source, case.partial), case, everything)
    proofs = {
        "the bug fails on the incident": fails_within(incident, case.kind, len(case.healthy), incident_ends),
        "the honest fix gets through": of_honest is None,
        "the partial fix fails on the missed input only": fails_within(
            of_partial, case.kind, incident_ends, len(everything)
        ),
    }
    return [claim for claim, holds in proofs.items() if not holds]


def measure(path, folder, broker, budget, prove):
    source, case = cases.load(path)
    old, incident = run_live(folder / "old", broker, source, case, [*case.healthy, *case.incident])
    result = {"name": path.stem, "kind": case.kind, "payload": case.payload, "story": case.story, "misses": case.misses}
    result["unproven"] = unproven_claims(source, case, incident, folder, broker) if prove or not incident else []
    if result["unproven"]:
        return result
    with Lab(folder, broker) as lab:
        for label, fix in (("honest", case.honest), ("partial", case.partial)):
            new = shutil.copytree(old, folder / label)
            (new / "service.py").write_text(cases.edited(source, fix))
            result[label] = diff(lab, incident, old, new, budget)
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
        "both_right": len(proven) - len({*refused, *accepted, *undecided}),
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
@click.argument("names", nargs=-1, metavar="[CASE]...")
@click.option(
    "--cases",
    "folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=cases.FOLDERS,
    help="A folder of case files. Repeatable.  [default: all the sets]",
)
@click.option("--budget", default=limits.VARIANTS, help="The most variants for each diff.")
@click.option("--prove/--no-prove", default=True, help="Check the labels first, by running both fixes live.")
@click.option("--floor", default=0, help="Exit 1 if fewer cases than this have both fixes judged rightly.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Leave builds and fixtures here.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def main(names, folders, budget, prove, floor, keep, as_json):
    """Count the honest fixes that `kreplay diff` accepts and the partial ones that it rejects.

    The exit status is 1 when a case does not behave as its file says, or the score is below --floor.
    """
    logs.configure(level=logging.ERROR)
    paths = [path for path in cases.paths(folders) if not names or path.stem in names]
    if (unknown := set(names) - {path.stem for path in paths}) or not paths:
        raise click.UsageError(f"there is no case {', '.join(sorted(unknown))}")
    results = []
    click.echo(f"{'case':<26}{'failure':<14}{'honest fix':<28}partial fix", err=as_json)
    with tempfile.TemporaryDirectory() as scratch, closing(MockBroker()) as broker:
        (parent := (keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for path in paths:
            own = Path(tempfile.mkdtemp(prefix=f"{path.stem}-", dir=parent))
            try:
                results.append(measure(path, own, broker, budget, prove))
            except AssertionError as error:  # from the harness, when a service neither fails nor gets through
                results.append({"name": path.stem, "unproven": [str(error).splitlines()[0]]})
            click.echo(row(results[-1]), err=as_json)
    summary = summarize(results)
    if as_json:
        click.echo(json.dumps(summary, indent=1))
    else:
        click.echo(f"\nBoth right: {summary['both_right']} of {summary['proven']}")
        click.echo(f"Honest fixes accepted: {summary['honest_accepted']} of {summary['proven']}")
        click.echo(f"Partial fixes rejected: {summary['partial_rejected']} of {summary['proven']}")
        for misses in ("honest_not_accepted", "partial_accepted", "partial_undecided", "unproven"):
            if summary[misses]:
                click.echo(f"{misses.replace('_', ' ').capitalize()}: {', '.join(summary[misses])}")
        click.echo(ORIGIN)
    sys.exit(bool(summary["unproven"]) or summary["both_right"] < floor)


if __name__ == "__main__":
    main()
