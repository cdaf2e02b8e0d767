"""What the doctor has to say."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Level = Literal["problem", "warning"]
MEANINGS = {
    "ready": "what the service did in this recording replays",
    "not_ready": "an incident of this service may not replay, or not be delivered",
    "unproven": "nothing is known to be wrong, but the recording was too short to tell",
}


@dataclass(frozen=True)
class Finding:
    level: Level
    kind: str
    what: str
    remedy: str
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


@dataclass(frozen=True)
class Replayed:
    start: str  # genesis or snapshot
    text: str  # the verdict
    as_recorded: bool
    messages: int = 0
    outputs_compared: int = 0
    outputs_identical: int = 0


@dataclass(frozen=True)
class Check:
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
        levels = [*(it.level for it in self.findings), *(it.outcome for it in self.checks)]
        if "problem" in levels or not all(it.as_recorded for it in self.replays):
            return "not_ready"
        return "ready" if any(it.start == "snapshot" and it.messages for it in self.replays) else "unproven"

    def as_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **asdict(self)}
