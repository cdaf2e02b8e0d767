"""Turns what the doctor found into findings: a description, a place in the source and a remedy.

There are three sources: I/O that the service was seen to do, things that the recording left out, and replays that did
not match the recording.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kreplay.model import failures, limits
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Omission
from kreplay.model.verdicts import MEANINGS, Judgement
from kreplay.tap.core import boundaries
from kreplay.tools.doctor.recording import Observation
from kreplay.tools.doctor.report import Finding, Level
from kreplay.tools.doctor.source_lines import locate

_EFFECT = "a function marked @kreplay.effect"
_STATE_REMEDY = "Register it with kreplay.state(name, snapshot, restore), or store it as plain data."
_NATIVE_REMEDY = "Record the functions that use it, with --boundary MODULE:FUNCTION or @kreplay.effect."
_SHOWN_SUBJECTS = 3
# For each kind of observation: its level, its description and its remedy.
_OBSERVATIONS: dict[str, tuple[Level, str, str]] = {
    "connection": ("problem", "connects to {}", boundaries.advice(())),
    "datagrams": ("warning", "sends datagrams to {}, which a replay drops", f"If it needs an answer, use {_EFFECT}."),
    "program": ("problem", "runs the program {}", f"Run it inside {_EFFECT} that returns its output."),
    "fork": ("problem", "forks a child whose work is not recorded", f"Start and await it inside {_EFFECT}."),
    "file": ("problem", "reads {} in a way that is not recorded", f"Read a plain file with open(), or use {_EFFECT}."),
    "large_file": (
        "problem",
        f"reads {{}}, which is larger than the {limits.FILE_BYTES // limits.MIB} MiB limit for a recorded file",
        f"Put the file in the build, or look things up in it inside {_EFFECT}.",
    ),
    "listing": ("problem", "lists the folder {}, outside the build", f"List it inside {_EFFECT}."),
    "file_state": (
        "problem",
        "reads back {}, which it writes inside the build, where files are not recorded",
        "Keep the file outside the service's folder.",
    ),
    "native": ("warning", "imports {}, whose native I/O the doctor cannot see", _NATIVE_REMEDY),
    "client": ("problem", "{}", "Use a client and version that kreplay's docs/support.md lists."),
}


def of_observations(observations: list[Observation]) -> Iterator[Finding]:
    """One finding for each source line and kind. Only processes that poll Kafka count, not their parents or helpers."""
    consumers = {seen.pid for seen in observations if seen.kind == "polled"}
    interpreters = {seen.interpreter for seen in observations if seen.kind == "polled"}
    groups: dict[tuple[str, str, int, str], list[Observation]] = {}
    for seen in observations:
        counts = seen.pid in consumers if seen.kind == "fork" else seen.interpreter in interpreters
        if seen.kind in _OBSERVATIONS and (counts or seen.kind == "client"):
            groups.setdefault((seen.kind, seen.file, seen.line, seen.library), []).append(seen)
    for (kind, file, line, library), group in groups.items():
        level, wording, remedy = _OBSERVATIONS[kind]
        subjects = list(dict.fromkeys(seen.subject for seen in group))
        more = len(subjects) - _SHOWN_SUBJECTS
        what = wording.format(", ".join(subjects[:_SHOWN_SUBJECTS]) + (f" and {more} more" if more > 0 else ""))
        what += f" (through {library})" if library else ""
        names = group[0].boundaries if kind == "connection" else ()
        remedy = boundaries.advice(names) if names else remedy
        yield Finding(level, kind, what, remedy, file or None, line or None, names)


def of_omissions(omissions: Iterable[Omission], fixture: Fixture, harmless: bool) -> Iterator[Finding]:
    """`harmless` says that the doctor's replays matched despite these omissions. Another incident's might not."""
    root, files = Path(fixture.process.root), [name for name, _ in fixture.code.files]
    for omission in dict.fromkeys(omissions):
        file, line, subject = locate(omission.subject, root, files)
        what = f"{subject}: {omission.reason}"
        if omission.kind == "secret" or "secret" in omission.reason:
            if not harmless:  # masking is intended, so mention it only if it may explain a mismatch
                yield Finding("warning", "secret", what, "If it is not a secret, record it with --unmask.", file, line)
        elif omission.kind == "state":
            remedy = "Iterate over sorted(…) of it, or use a dict." if "order" in omission.reason else _STATE_REMEDY
            if "lru_cache" in omission.reason:
                remedy = "Cache in a dict, unless the function always gives the same answer and calls nothing outside."
            yield Finding("warning" if harmless else "problem", "state", what, remedy, file, line)
        elif omission.kind == boundaries.OMISSION_KIND:
            problem, _, advice = omission.reason.partition(". ")
            yield Finding("warning" if harmless else "problem", omission.kind, f"{subject}: {problem}", advice)
        else:
            yield Finding("warning", omission.kind, what, f"If the service depends on it, use {_EFFECT}.", file, line)


def of_failure(level: Level, kind: str, lead: str, failure: Failure, remedy: str) -> Finding:
    frame, summary = failure.frame, failures.summary(failure).partition("\n")[0][:300]
    file, line = (frame.file, frame.line) if frame else (None, None)
    return Finding(level, kind, f"{lead}: {summary}", remedy, file, line)


def of_replay(judgement: Judgement, others: Iterable[Finding]) -> Finding:
    """The finding for a replay that differed from the recording. `others` are the findings so far."""
    known = _known_cause(judgement, others)
    remedy = known or f"The cause is unknown. If the service reads something that is not recorded, use {_EFFECT}."
    if judgement.trace.incomplete is not None:
        remedy = known or "Record the function that gets it, with --boundary MODULE:FUNCTION or @kreplay.effect."
        return Finding("problem", "replay", f"a replay needs {judgement.trace.incomplete}", remedy)
    if judgement.seen is not None and judgement.verdict.word != "still_failing":
        return of_failure("problem", "replay", "the service fails only in replay", judgement.seen.failure, remedy)
    if (difference := judgement.difference) is not None:
        fields = ", ".join(field.field for field in difference.fields[:_SHOWN_SUBJECTS])
        what = f"the service's output to {difference.destination} differs in replay: {fields}"
        return Finding(
            "problem", "replay", what, known or f"Compute that value inside {_EFFECT}, or --allow the difference."
        )
    return Finding("problem", "replay", MEANINGS[judgement.verdict.word], remedy)


def _known_cause(judgement: Judgement, others: Iterable[Finding]) -> str:
    """A remedy that names what the replay is known to have lacked. Empty if nothing is known."""
    causes = [
        f"{found.place or 'the service'} {found.what}"
        for found in others
        if found.kind in _OBSERVATIONS and (found.level == "problem" or found.kind == "native")
    ]
    omissions = sorted(judgement.omissions, key=lambda omission: omission.kind == "secret")
    causes += [f"{omission.subject}: {omission.reason}" for omission in omissions]
    causes += [f"the replay blocked {attempt}" for attempt in judgement.trace.blocked if not judgement.trace.incomplete]
    if not causes:
        return ""
    return f"Mend the likely cause first: {'; '.join(causes[:_SHOWN_SUBJECTS])}."
