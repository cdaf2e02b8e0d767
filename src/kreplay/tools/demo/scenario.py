"""The steps of the demo: the ledger crashes, the worker judges two fixes, and its archive is searched and replayed."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kreplay.model.errors import UsageError
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.builds import Build
from kreplay.storage.archive import index
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from kreplay.tools.demo.cluster import KREPLAY, LocalCluster

CRASHING, PARTIAL, FULL, CHANGE = "crashing", "deposits-only", "full", "withdrawal-fee"
BUILDS = CRASHING, PARTIAL, FULL, CHANGE
QUESTION = "balances.w-3=340"  # an output to trace back to its message
INPUT, OUTPUTS = "wallet.events", ("wallet.entries", "wallet.refused")
_VARIANTS = 200  # fewer than the default, to keep the demo short
_MARKER = ".kreplay-demo"


@dataclass
class Outcome:
    """What has happened so far. Its fields are the JSON of `kreplay demo --json`."""

    folder: Path
    journal: str = ""
    events: list[str] = field(default_factory=list)
    exit_status: int = 0
    incident: dict[str, Any] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    found: list[dict[str, Any]] = field(default_factory=list)
    shadow: dict[str, Any] = field(default_factory=dict)
    outputs_before: int = 0
    outputs_after: int = 0


Phase = Literal["started", "incident", "result", "found", "shadow"]
OnPhase = Callable[[Phase, Outcome], None]  # called as each phase ends; "result" comes once for each result


def _example_folder() -> Path:
    """The example service's source: beside this file in a wheel, and under examples/ in a checkout."""
    packaged = Path(__file__).with_name("ledger")
    return packaged if packaged.is_dir() else Path(__file__).parents[4] / "examples" / "ledger"


def _write_builds(folder: Path) -> None:
    if folder.exists() and not (folder / _MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and was not created by the demo", "Choose another with --folder.")
    try:
        shutil.rmtree(folder / "fixtures", ignore_errors=True)
        for build in BUILDS:
            (folder / build).mkdir(parents=True, exist_ok=True)
            for source in (*_example_folder().glob("*.py"), *_example_folder().glob(f"*/{build}/*.py")):
                shutil.copyfile(source, folder / build / source.name)
        (folder / _MARKER).touch()
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}", "Choose another with --folder.") from None


def builds_in(folder: Path) -> dict[str, Build]:
    """The builds that `run_demo` has written to `folder`, by name."""
    return {name: Build(name, (folder / name).resolve(), (sys.executable, "service.py")) for name in BUILDS}


def run_demo(folder: Path, on_phase: OnPhase) -> Outcome:
    _write_builds(folder)
    outcome, root = Outcome(folder), folder.absolute()
    store = Store(str(root / "fixtures"), create=True)
    with LocalCluster([INPUT, *OUTPUTS, TRIGGERS_TOPIC, RESULTS_TOPIC]) as cluster:
        redis, spool = cluster.start_redis(), cluster.scratch / "spool"
        outcome.journal = "redis" if redis else "local"
        shared = ["--store", store.url, "--bootstrap", cluster.address]
        journal = ["--journal", redis] if redis else []
        builds = [word for name in BUILDS for word in ("--build", f"{name}={root / name}")]
        cluster.start_daemon("sidecar", *KREPLAY, "sidecar", "--spool", spool, "--archive", "7d", *journal, *shared)
        worker = ["worker", *shared, *builds, "--budget", _VARIANTS, "--", sys.executable, "service.py"]
        cluster.start_daemon("worker", *KREPLAY, *worker)
        on_phase("started", outcome)

        outcome.events = (_example_folder() / "events.jsonl").read_text().splitlines()
        for event in outcome.events:
            cluster.send(INPUT, event, json.loads(event)["wallet"])
        run = [*KREPLAY, "run", "--service", "ledger", "--spool", spool, "--", sys.executable, "service.py"]
        ledger = cluster.start("ledger", *run, cwd=root / CRASHING)
        cluster.wait_for("the ledger to crash", lambda: ledger.poll() is not None)
        outcome.exit_status = ledger.returncode
        outcome.incident = cluster.wait_for("the fixture", lambda: list_incidents(store))[0].as_json(store)
        outcome.outputs_before = sum(map(cluster.count, OUTPUTS))
        on_phase("incident", outcome)

        cluster.follow(RESULTS_TOPIC)
        # None stands for the trigger that the sidecar has already sent.
        checks = [{"build": build, "baseline_build": CRASHING} for build in (PARTIAL, FULL)]
        for trigger in (None, {"build": FULL}, *checks):
            if trigger is not None:
                cluster.send(TRIGGERS_TOPIC, json.dumps({"fixture": outcome.incident["id"], **trigger}))
            outcome.results.append(cluster.next_message("a result"))
            on_phase("result", outcome)

        cluster.wait_for("the archive", lambda: index.services(store))
        outcome.found = cluster.ask("find", "--store", store.url, "--output", QUESTION)
        on_phase("found", outcome)
        shadow = ["--store", store.url, "--since", "1h", "--build", CHANGE, "--", sys.executable, "service.py"]
        outcome.shadow = cluster.ask("shadow", *shadow, cwd=root)
        on_phase("shadow", outcome)
        outcome.outputs_after = sum(map(cluster.count, OUTPUTS))
    return outcome
