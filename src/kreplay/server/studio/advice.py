"""What to do after a verdict: a sentence and a command for each step. Studio and the HTML report show them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kreplay.model.fixture import Fixture
from kreplay.server.jobs.builds import HARMLESS_CHANGES
from kreplay.server.jobs.downloads import file_name

_COMMIT_DIGITS = 12
_NAMED_CHANGES = 5


def recorded_revision(fixture: Fixture) -> str:
    """The recorded commit as a build, or empty. A variable such as GIT_SHA may have held something else."""
    commit = fixture.process.git_commit
    return f"git:{commit[:_COMMIT_DIGITS]}" if re.fullmatch("[0-9a-fA-F]{7,64}", commit) else ""


class Step(NamedTuple):
    text: str
    command: str = ""


@dataclass(frozen=True)
class Advice:
    result: dict[str, Any]
    target: Sequence[str]  # the words that name the fixture on a command line
    rules: Sequence[str] = ()
    revision: str = ""  # see `recorded_revision`
    # Where the command line of a diff is known: that line, and by find the command that replays it.
    diff_command: Sequence[str] = ()
    find_commands: dict[str, list[str]] = field(default_factory=dict)

    def _command(self, verb: str, *options: str) -> str:
        return shlex.join(["kreplay", *verb.split(), *self.target, *options])

    @property
    def _allow(self) -> list[str]:
        return [word for rule in self.rules for word in ("--allow", rule)]

    @property
    def _old(self) -> str:
        """A build's name in Studio means nothing to a command line, so there a commit stands for it."""
        return str(self.result["details"]["sides"][0]) if self.diff_command else self.revision or "git:HEAD"

    @property
    def _diff(self) -> str:
        return shlex.join(self.diff_command) or self._command("diff", "--old", self._old, "--new", ".", *self._allow)

    def note(self, text: str) -> str:
        """Studio has no --old, so there a note calls the old build by its name."""
        return text if self.diff_command else text.replace("Is --old ", f"Is {self.result['details']['sides'][0]} ")

    def _use_the_recorded_build(self) -> Step | None:
        """None unless the old build is known to differ from the recorded one."""
        changes = self.result.get("old", {}).get("changed", ())
        changes = [it for it in changes if it not in HARMLESS_CHANGES and not it.startswith("unknown,")]
        if not changes:
            return None
        name, recorded = self.result["details"]["sides"][0], self.revision or "git:RECORDED_COMMIT"
        listed = ", ".join(changes[:_NAMED_CHANGES]) + (", …" if len(changes) > _NAMED_CHANGES else "")
        cause = f"The old build, {name}, is not the one that was recorded: it differs in {listed}."
        if self.diff_command:
            return Step(f"{cause} Run the diff again with this option.", shlex.join(["--old", recorded]))
        remedy = "Start Studio, or the worker, with this option, and check the fix again."
        return Step(f"{cause} {remedy}", shlex.join(["--build", f"{name}={recorded}"]))

    def download_name(self, find: dict[str, Any]) -> str:
        """Empty if the find was not stored."""
        is_stored = find["name"] in self.result["details"].get("downloads", ())
        return file_name(self.result["fixture"], find["name"]) if is_stored else ""

    def replay_find(self, find: dict[str, Any]) -> str:
        if find["name"] in self.find_commands:
            return shlex.join(self.find_commands[find["name"]])
        if name := self.download_name(find):
            return shlex.join(["kreplay", "replay", name, *self._allow])
        return self.replay_variant(find["number"])

    def replay_variant(self, number: int | None) -> str:
        """Empty for a variant that the search made: only a numbered one can be made again."""
        return self._command("replay", "--variant", str(number), *self._allow) if number else ""

    def steps(self) -> list[Step]:
        verdict, is_diff = self.result["verdict"], "old" in self.result
        new = self.result.get("new") or self.result
        check = Step("Then check the fix again. --old is the build that failed.", self._diff)
        if failed := self.result.get("finds") or (self.result.get("variants") or {}).get("failed"):
            first = failed[0]
            command = self.replay_find(first) if "name" in first else self.replay_variant(first["number"])
            how = "Download the failing variant, and replay it" if "name" in first and self.download_name(first) else ""
            text = f"{how or 'Replay the failing variant'} in the folder of your fix."
            return [Step(f"{text} Fix the whole kind of fault, not only this input.", command), check]
        if verdict == "fixed" and not is_diff:
            return [Step("A partial fix gets through this too. Check it against the build that failed.", self._diff)]
        if verdict == "fixed":
            keep = self._command("library add", "--build", self._old, "--why", "REASON", "--owner", "TEAM")
            when = "Before you commit the fix, keep" if self._old == "git:HEAD" else "Keep"
            return [Step(f"{when} the incident as a regression test.", keep)]
        if verdict in ("still_failing", "new_failure", "invariant_violated"):
            seq = str(new["failure"]["at"]["seq"]) if new.get("failure") else ""
            debug = self._command("debug", *(["--at", seq] if seq else []))
            fix = Step("Change the code, then check the fix against the build that failed.", self._diff)
            return [Step("In the service's folder, step through the failing message in a debugger.", debug), fix]
        if verdict in ("regressed", "diverged"):
            return [Step("Outputs for healthy messages change. Undo that, or allow the field if it is meant."), check]
        if verdict == "incomplete":
            text = "Let kreplay write a file for the missing answers; fill it in, and run the same command again."
            return [Step(text, self._command("replay", "--answers", "answers.json"))]
        if verdict == "not_reproduced" and (step := self._use_the_recorded_build()):
            return [step]
        if verdict in ("not_reproduced", "nondeterministic"):
            text = "The service may depend on something that was not recorded. Replay it several times to see."
            return [Step(text, self._command("replay", "--runs", "20"))]
        if verdict == "unverified":
            return [Step("Do not take this for a pass. See the notes, and what was not covered, below.")]
        return []
