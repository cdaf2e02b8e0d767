"""The doctor's report, and how its verdict follows from the findings. The field names are those of `doctor --json`."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Level = Literal["problem", "warning"]
MEANINGS = {
    "ready": "everything that the service did in this recording can be replayed",
    "not_ready": "an incident of this service may not replay, or may not reach the store",
    "unproven": "nothing is known to be wrong, but the recording was too short to tell",
}


@dataclass(frozen=True)
class Finding:
    """Something about the service that could keep an incident from replaying."""

    level: Level
    kind: str
    what: str
    remedy: str
    file: str | None = None
    line: int | None = None
    boundaries: tuple[str, ...] = ()  # the values of `--boundary` that would mend it

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


@dataclass(frozen=True)
class Replayed:
    """The outcome of replaying one of the doctor's fixtures."""

    start: str  # genesis or snapshot
    text: str  # the verdict
    as_recorded: bool
    messages: int = 0
    outputs_compared: int = 0
    outputs_identical: int = 0


@dataclass(frozen=True)
class Check:
    """The outcome of checking Redis, the store or a topic."""

    name: str
    outcome: Literal["ok", "skipped", "warning", "problem"]
    detail: str
    remedy: str = ""


@dataclass
class Report:
    messages: int = 0
    ending: str = ""
    replays: list[Replayed] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        levels = [*(finding.level for finding in self.findings), *(check.outcome for check in self.checks)]
        if "problem" in levels or not all(replay.as_recorded for replay in self.replays):
            return "not_ready"
        return "ready" if any(replay.start == "snapshot" and replay.messages for replay in self.replays) else "unproven"

    def as_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self)}
