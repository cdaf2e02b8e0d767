"""Turns an incident into a case: shrinks the fixture, redacts it, and confirms that it still fails in the same way."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from kreplay.diff.baseline import with_baseline
from kreplay.diff.editing import rerecorded
from kreplay.diff.shrink import shrink
from kreplay.infra.files import write_for_user
from kreplay.model import failures
from kreplay.model.errors import BuildDidNotStart, KreplayError, NotFound, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure
from kreplay.model.rules import Rules
from kreplay.privacy.redaction import KIND, redaction_of
from kreplay.privacy.rules import RedactionRules
from kreplay.replay.answers.file import read_answers, read_entries, write_entries
from kreplay.replay.builds import Build
from kreplay.replay.execution import Execution, Progress
from kreplay.replay.probing import replay_with_invariants
from kreplay.storage.store import fixtures
from kreplay.storage.store.incidents import iso_time
from kreplay.tap.core.masking import Masker
from kreplay.tools.cases.manifest import SUFFIX, Manifest, as_toml
from kreplay.tools.cases.running import PYTHON, fixture_beside, watch_digest

_ANSWERS_SUFFIX = ".answers.json"
_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


class NotConfirmed(KreplayError):
    code = "not_reproduced"


@dataclass(frozen=True, kw_only=True)
class CaseOptions:
    """What the user has chosen for a new case."""

    library: Path
    service_folder: Path  # the working tree, which the case will be run against
    why: str
    owner: str
    audience: str
    redaction: RedactionRules | None
    name: str = ""
    shrink: bool = True
    allow: Sequence[str] = ()
    stale_after: date | None = None
    watch: Sequence[str] = ()
    replace: bool = False
    answers: Path | None = None  # supplied answers, which the fixed build needs


@dataclass(frozen=True)
class Added:
    path: Path
    manifest: Manifest
    fixture: Fixture
    messages_before: int
    confirmed: str  # the verdict of the failing build on what was written
    warnings: list[str]

    def as_json(self) -> dict[str, object]:
        return {
            "manifest": str(self.path),
            "fixture": str(fixture_beside(self.path)),
            "id": self.fixture.id,
            "messages_before": self.messages_before,
            "messages_after": self.fixture.message_count,
            "confirmed": self.confirmed,
            "expected": self.manifest.verdict,
            "warnings": self.warnings,
        }


def add_case(
    recorded: Fixture,
    build: Build,
    options: CaseOptions,
    rules: Rules,
    schemas: Sequence[Path] = (),
    progress: Progress = lambda done, total: None,
) -> Added:
    """`build` must be the failing build. Raises NotConfirmed, and writes nothing, if it does not fail as recorded."""
    path, watched = _path_for(recorded, options), _digests(options)
    _refuse_secrets(build)
    answers = _answers_to_keep(options.answers)
    answers_path = path.with_name(path.name.removesuffix(SUFFIX) + _ANSWERS_SUFFIX)
    fixture = with_baseline(recorded, build)
    is_failure = fixture.failure.kind not in failures.NOT_THE_BUILDS
    approximations, warnings = [], []
    if options.shrink and is_failure:
        # A fix goes on past the failing line, and reads fields that the failing build never came to.
        small = shrink(fixture, build, progress=progress, keep_payloads=True).fixture
        if _fix_passes(small, build, options, rules) or not _fix_passes(fixture, build, options, rules):
            fixture = small
            approximations.append(f"{fixture.header.change}; the state may be simplified")
        else:
            warnings.append("The case is not shrunk: your fix needs messages or state that shrinking would remove.")
    execution, invariants = replay_with_invariants(fixture, build, rules)
    # On a fixture that is already redacted, even the recorded build may produce different outputs.
    has_pseudonyms = any(omission.kind == KIND for omission in fixture.omissions)
    outputs_may_differ = has_pseudonyms and not execution.changes
    failure = _confirm(
        execution, "", "Name the build that was recorded with --build.", same_outputs=not outputs_may_differ
    )
    if options.redaction is not None:
        redaction_rules = replace(options.redaction, schemas=(*options.redaction.schemas, *schemas))
        # The key is thrown away, so nobody can reverse the pseudonyms.
        redaction = redaction_of(fixture, redaction_rules, secrets.token_bytes(32))
        fixture = redaction.fixture
        warnings += [f"The redaction rule {rule} matched nothing in this case." for rule in redaction.unused]
        execution, _ = replay_with_invariants(fixture, build, rules)
    if options.redaction is not None or outputs_may_differ:
        hint = "The outcome depends on a redacted value; narrow the rules."
        failure, seen = _confirm(execution, " once it is redacted", hint, same_outputs=False), execution.judgement.seen
        step = seen.step if seen else fixture.header.failing_step
        # Replace the recorded outputs with those that the build produces from the pseudonyms. They differ from the
        # redacted originals wherever the build hashes or sorts a value.
        fixture = rerecorded(fixture, execution.judgement.trace, failure, step)
        execution, _ = replay_with_invariants(fixture, build, rules)
        _confirm(execution, " once it is redacted", hint)
    fixture, data = fixtures.encode(fixture)
    omissions = [
        (omission.kind in (KIND, "secret"), f"{omission.subject}: {omission.reason}")
        for omission in execution.judgement.omissions
    ]
    manifest = Manifest(
        why=options.why,
        owner=options.owner,
        audience=options.audience,
        fixture_id=fixture.id,
        origin=recorded.id,
        service=fixture.process.service,
        time=iso_time(recorded.header.time),
        failure=f"{failure.kind}: {failures.summary(failure)[:200]}",
        build_digest=fixture.build_digest,
        folder=os.path.relpath(options.service_folder, path.parent),
        command=_portable(build.command),
        environment=dict(build.environment),
        answers=answers_path.name if answers else "",
        verdict="fixed" if is_failure else "ok",
        invariants=tuple(invariants),
        allow=tuple(options.allow),
        substitutions=tuple(text for is_substitution, text in omissions if is_substitution),
        approximations=(*approximations, *(text for is_substitution, text in omissions if not is_substitution)),
        stale_after=options.stale_after,
        watched=watched,
    )
    write_for_user(fixture_beside(path), data)
    if answers:
        write_entries(answers_path, answers)
        if options.redaction is not None or options.shrink:
            warnings.append(
                f"{answers_path} is neither redacted nor shrunk, so read it before you commit it. A request there "
                "that names a value may no longer match; if so, remove that key from the request."
            )
    write_for_user(path, as_toml(manifest).encode())
    if options.redaction is None and not has_pseudonyms:
        warnings.append("The case is not redacted: whoever can read the repository can read its payloads.")
    return Added(path, manifest, fixture, recorded.message_count, execution.verdict.text, warnings)


def _fix_passes(fixture: Fixture, failing: Build, options: CaseOptions, rules: Rules) -> bool:
    """Whether the working tree gets through the fixture. It need not hold a fix yet, nor even start."""
    answers = read_answers(options.answers) if options.answers else ()
    fix = Build(".", options.service_folder.resolve(), failing.command, failing.environment, answers=answers)
    try:
        return replay_with_invariants(fixture, fix, rules)[0].verdict.word == "fixed"
    except BuildDidNotStart:
        return False


def _answers_to_keep(path: Path | None) -> list[dict[str, object]]:
    """The answers without their notes, which may quote recorded data."""
    if path is None:
        return []
    read_answers(path)  # a faulty file is refused now, and not when the case is run
    return [{key: value for key, value in entry.items() if key != "note"} for entry in read_entries(path)]


def _confirm(execution: Execution, when: str, hint: str, same_outputs: bool = True) -> Failure:
    """Returns the replay's failure, or raises NotConfirmed if it is not the recorded one.

    With `same_outputs` the outputs must match too, since otherwise no fix could ever pass the case.
    """
    judgement = execution.judgement
    fixture, seen = judgement.fixture, judgement.seen
    if fixture.failure.kind in failures.NOT_THE_BUILDS:
        as_recorded = seen is None and judgement.trace.incomplete is None
    else:
        as_recorded = judgement.reproduced
    if not as_recorded or (same_outputs and judgement.difference is not None):
        outcome = execution.verdict.text + (", with different outputs" if as_recorded else "")
        raise NotConfirmed(
            f"the build {execution.build} does not behave as recorded{when}: its verdict is {outcome}", hint
        )
    return seen.failure if seen else fixture.failure


def _path_for(fixture: Fixture, options: CaseOptions) -> Path:
    failure = fixture.failure
    words = (failure.type or failure.kind, failure.frame.function if failure.frame else "", fixture.id[:8])
    name = options.name.strip() or "-".join(re.findall(r"[a-z0-9]{1,30}", " ".join(words).lower())[-4:])
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name[:40]!r} is not a valid name for a case", "Use up to 100 letters, digits, dots and dashes."
        )
    path = options.library / (name + SUFFIX)
    if not options.replace and (path.exists() or fixture_beside(path).exists()):
        raise UsageError(f"{options.library} already has the case {name}", "Give another --name, or --replace.")
    return path


def _digests(options: CaseOptions) -> dict[str, str]:
    try:
        paths = [options.service_folder / name for name in options.watch]
        return {os.path.relpath(path, options.service_folder): watch_digest(path) for path in paths}
    except OSError as error:
        raise NotFound(f"cannot watch {error.filename}: {error.strerror}", "Name a file of the service.") from None


def _refuse_secrets(build: Build) -> None:
    masker = Masker()
    for name, value in build.environment.items():
        if value not in ("", "unused") and masker.setting(name, value) != value:
            message = f"the variable {name} looks like a secret, and would be written into the manifest"
            raise UsageError(message, f"A replay connects to nothing, so give --env {name}=unused.")


def _portable(command: Sequence[str]) -> tuple[str, ...]:
    """Replaces an interpreter's absolute path, which is valid only on this machine, with `python`."""
    is_local = bool(command) and os.path.isabs(command[0]) and "python" in os.path.basename(command[0])
    return (PYTHON, *command[1:]) if is_local else tuple(command)
