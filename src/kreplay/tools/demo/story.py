"""The story: a ledger crashes, its fixture is cut, and the worker judges the build that failed and two fixes."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kreplay.model.errors import UsageError
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from kreplay.tools.demo.stage import KREPLAY, Stage

CRASHING, PARTIAL, FULL = "crashing", "deposits-only", "full"
INPUT, OUTPUTS = "wallet.events", ("wallet.entries", "wallet.refused")
_MARKER = ".kreplay-demo"


@dataclass
class Outcome:
    """Filled in as the story goes."""

    folder: Path
    journal: str = ""
    events: list[str] = field(default_factory=list)
    exit_status: int = 0
    incident: dict[str, Any] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    outputs_before: int = 0
    outputs_after: int = 0


Narrator = Callable[[str, Outcome], None]  # the name of the scene that has just ended


def _ledger() -> Path:
    """In a wheel it lies beside this file; in a checkout, under examples."""
    packaged = Path(__file__).with_name("ledger")
    return packaged if packaged.is_dir() else Path(__file__).parents[4] / "examples" / "ledger"


def _lay_out(folder: Path) -> None:
    if folder.exists() and not (folder / _MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not the demo's", "Choose another with --folder.")
    try:
        shutil.rmtree(folder / "fixtures", ignore_errors=True)
        for build in (CRASHING, PARTIAL, FULL):
            (folder / build).mkdir(parents=True, exist_ok=True)
            for source in (*_ledger().glob("*.py"), *(_ledger() / "fixes" / build).glob("*.py")):
                shutil.copyfile(source, folder / build / source.name)
        (folder / _MARKER).touch()
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}", "Choose another with --folder.") from None


def tell(folder: Path, narrate: Narrator) -> Outcome:
    _lay_out(folder)
    outcome, home = Outcome(folder), folder.absolute()
    store = Store(str(home / "fixtures"), create=True)
    with Stage([INPUT, *OUTPUTS, TRIGGERS_TOPIC, RESULTS_TOPIC]) as stage:
        redis, spool = stage.start_redis(), stage.scratch / "spool"
        outcome.journal = "redis" if redis else "local"
        shared = ["--store", store.url, "--bootstrap", stage.address]
        journal = ["--journal", redis] if redis else []
        builds = [word for name in (CRASHING, PARTIAL, FULL) for word in ("--build", f"{name}={home / name}")]
        stage.start_daemon("sidecar", *KREPLAY, "sidecar", "--spool", spool, *journal, *shared)
        stage.start_daemon("worker", *KREPLAY, "worker", *shared, *builds, "--", sys.executable, "service.py")
        narrate("parts", outcome)

        outcome.events = (_ledger() / "events.jsonl").read_text().splitlines()
        for event in outcome.events:
            stage.send(INPUT, event, json.loads(event)["wallet"])
        run = [*KREPLAY, "run", "--service", "ledger", "--spool", spool, "--", sys.executable, "service.py"]
        ledger = stage.start("ledger", *run, cwd=home / CRASHING)
        stage.wait_for("the ledger to crash", lambda: ledger.poll() is not None)
        outcome.exit_status = ledger.returncode
        outcome.incident = stage.wait_for("the fixture", lambda: list_incidents(store))[0].as_json(store)
        outcome.outputs_before = sum(map(stage.count, OUTPUTS))
        narrate("incident", outcome)

        stage.follow(RESULTS_TOPIC)
        # The sidecar has sent the first trigger.
        checks = [{"build": build, "baseline_build": CRASHING} for build in (PARTIAL, FULL)]
        for trigger in (None, {"build": FULL}, *checks):
            if trigger is not None:
                stage.send(TRIGGERS_TOPIC, json.dumps({"fixture": outcome.incident["id"], **trigger}))
            outcome.results.append(stage.next_message("a result"))
            narrate("result", outcome)
        outcome.outputs_after = sum(map(stage.count, OUTPUTS))
    return outcome
