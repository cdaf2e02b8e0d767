"""Words for what the probe saw, what the recording lacks and how the replays went, each with its remedy."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kreplay.model import failures, limits
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure, Omission
from kreplay.model.verdicts import MEANINGS, Judgement
from kreplay.tools.doctor.places import locate
from kreplay.tools.doctor.recording import Sighting
from kreplay.tools.doctor.report import Finding, Level

_EFFECT = "a function marked @kreplay.effect"
_KEEP = "Keep it with kreplay.state(name, snapshot, restore), or hold it as plain data."
_SHOWN_SUBJECTS = 3
_SIGHTINGS: dict[str, tuple[Level, str, str]] = {
    "connection": ("problem", "connects to {}", f"Make the connection, and each use of it, inside {_EFFECT}."),
    "datagrams": ("warning", "sends datagrams to {}, which a replay drops", f"If it needs an answer, use {_EFFECT}."),
    "program": ("problem", "runs the program {}", f"Run it inside {_EFFECT} that returns its output."),
    "fork": ("problem", "forks a child whose work is not recorded", f"Start and await it inside {_EFFECT}."),
    "file": ("problem", "reads {} in a way that is not recorded", f"Read a plain file with open(), or use {_EFFECT}."),
    "large_file": (
        "problem",
        f"reads {{}}, which is past the {limits.FILE_BYTES // limits.MIB} MiB that are recorded of a file",
        f"Put the file in the build, or look things up in it inside {_EFFECT}.",
    ),
    "listing": ("problem", "lists the folder {}, outside the build", f"List it inside {_EFFECT}."),
    "file_state": (
        "problem",
        "reads back {}, which it writes inside the build, where files are not recorded",
        "Keep the file outside the service's folder.",
    ),
    "native": ("warning", "imports {}, whose native I/O the doctor cannot see", f"Do any such I/O inside {_EFFECT}."),
    "client": ("problem", "{}", "Use a client and version from the table of what is supported."),
}


def of_sightings(sightings: list[Sighting]) -> Iterator[Finding]:
    """One for each line and kind. What a supervisor forks, or a program of the service's does, is not the run's."""
    consumers = {it.pid for it in sightings if it.kind == "polled"}
    interpreters = {it.interpreter for it in sightings if it.kind == "polled"}
    groups: dict[tuple[str, str, int, str], list[Sighting]] = {}
    for it in sightings:
        counts = it.pid in consumers if it.kind == "fork" else it.interpreter in interpreters
        if it.kind in _SIGHTINGS and (counts or it.kind == "client"):
            groups.setdefault((it.kind, it.file, it.line, it.library), []).append(it)
    for (kind, file, line, library), group in groups.items():
        level, wording, remedy = _SIGHTINGS[kind]
        subjects = list(dict.fromkeys(it.subject for it in group))
        more = len(subjects) - _SHOWN_SUBJECTS
        what = wording.format(", ".join(subjects[:_SHOWN_SUBJECTS]) + (f" and {more} more" if more > 0 else ""))
        yield Finding(
            level, kind, what + (f" (through {library})" if library else ""), remedy, file or None, line or None
        )


def of_omissions(omissions: Iterable[Omission], fixture: Fixture, harmless: bool) -> Iterator[Finding]:
    """`harmless`: the replay from a snapshot came out right without them, though another window's may not."""
    root, files = Path(fixture.process.root), [name for name, _ in fixture.code.files]
    for omission in dict.fromkeys(omissions):
        file, line, subject = locate(omission.subject, root, files)
        what = f"{subject}: {omission.reason}"
        if omission.kind == "secret" or "secret" in omission.reason:
            if not harmless:  # masking is meant, and worth a word only where it may be the cause
                yield Finding("warning", "secret", what, "If it is no secret, record it with --unmask.", file, line)
        elif omission.kind == "state":
            remedy = "Iterate over sorted(…) of it, or use a dict." if "order" in omission.reason else _KEEP
            if "lru_cache" in omission.reason:
                remedy = "Cache in a dict, unless the function always gives the same answer and calls nothing outside."
            yield Finding("warning" if harmless else "problem", "state", what, remedy, file, line)
        else:
            yield Finding("warning", omission.kind, what, f"If the service depends on it, use {_EFFECT}.", file, line)


def of_failure(level: Level, kind: str, lead: str, failure: Failure, remedy: str) -> Finding:
    frame, summary = failure.frame, failures.summary(failure).partition("\n")[0][:300]
    file, line = (frame.file, frame.line) if frame else (None, None)
    return Finding(level, kind, f"{lead}: {summary}", remedy, file, line)


def of_replay(judgement: Judgement) -> Finding:
    """For a replay that went another way than the recording, with nothing else to blame."""
    remedy = f"Find what it reads past the seams (native code, id(), the timing of threads), and use {_EFFECT}."
    if judgement.trace.incomplete is not None:
        return Finding("problem", "replay", f"a replay needs {judgement.trace.incomplete}", f"Get it inside {_EFFECT}.")
    if judgement.seen is not None and judgement.verdict.word != "still_failing":
        return of_failure("problem", "replay", "fails only in replay", judgement.seen.failure, remedy)
    if (difference := judgement.difference) is not None:
        fields = ", ".join(it.field for it in difference.fields[:_SHOWN_SUBJECTS])
        what = f"its output to {difference.destination} differs in replay: {fields}"
        return Finding("problem", "replay", what, f"Make that value inside {_EFFECT}, or --allow the difference.")
    return Finding("problem", "replay", MEANINGS[judgement.verdict.word], remedy)
