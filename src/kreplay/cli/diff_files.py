"""The files that `kreplay diff` writes: failing variants as fixtures, and finds as library cases."""

from collections.abc import Sequence
from pathlib import Path

from kreplay.diff.report import Diff
from kreplay.infra.files import write_for_user
from kreplay.model.errors import KreplayError, UsageError
from kreplay.model.fixture import Fixture
from kreplay.replay.builds import Build
from kreplay.replay.config import Config
from kreplay.storage import encryption
from kreplay.storage.store import fixtures

FINDS_FOLDER = Path(".kreplay", "finds")


def _save(fixture: Fixture, folder: Path, name: str) -> Path:
    path = folder / f"{name}{fixtures.SUFFIX}"
    write_for_user(path, encryption.encrypt(fixtures.encode(fixture)[1]))
    return path


def save_variants(report: Diff, folder: Path) -> list[Path]:
    return [_save(it, folder, f"{report.fixture.id[:8]}-variant-{number}") for number, it in report.failing_fixtures()]


def save_finds(report: Diff, folder: Path | None, numbers_hold: bool) -> dict[str, Path]:
    """By name: the finds that `replay --variant` cannot make again. Without a folder, they go where git ignores them.

    `numbers_hold` is False for a capture from a topic, whose variants depend on where the old build fails.
    """
    finds = [it for it in report.finds if it.example.variant.number is None or not numbers_hold]
    try:
        if finds and folder is None:
            write_for_user(FINDS_FOLDER / ".gitignore", b"*\n")
        return {
            it.name: _save(it.fixture, folder or FINDS_FOLDER, f"{report.fixture.id[:8]}-{it.name}") for it in finds
        }
    except UsageError as error:
        if folder is not None:
            raise
        report.warnings.append(f"The finds were not saved: {error.message}. Name a folder with --save.")
        return {}


class CaseWriter:
    """Made before the search, so that missing redaction rules are reported at once."""

    def __init__(self, library: Path, config: Config, no_redact: bool, allow: Sequence[str]) -> None:
        from kreplay.privacy.rules import read_rules  # here, to keep the start of a plain diff quick

        if config.redaction_file is None and not no_redact:
            message = "there are no redaction rules, and payloads would stay in the repository's history for ever"
            raise UsageError(
                message, "Add [tool.kreplay.redact] to pyproject.toml; if nothing is private, --no-redact."
            )
        self._library, self._config, self._allow = library, config, allow
        self._redaction = read_rules(config.redaction_file) if config.redaction_file and not no_redact else None

    def write(self, report: Diff, old: Build, new: Build) -> list[Path]:
        """A case for each find. One that cannot be confirmed is left out, with a warning in the report."""
        from kreplay.tools.cases.adding import CaseOptions, add_case

        written = []
        for find in report.finds:
            case_options = CaseOptions(
                library=self._library,
                service_folder=Path(new.name).expanduser() if Path(new.name).expanduser().is_dir() else Path.cwd(),
                # Not the variant's description, which quotes payloads that redaction may have to hide.
                why=f"A fix for incident {report.fixture.id[:8]} failed on this variant of it",
                owner=f"the owners of {report.fixture.process.service}",
                audience="whoever can read this repository",
                redaction=self._redaction,
                name=f"{report.fixture.id[:8]}-{fixtures.encode(find.fixture)[0].id[:8]}",
                shrink=False,
                allow=self._allow,
                replace=True,
            )
            failing = old if find.fails_on_the_old_build else new
            try:
                written.append(add_case(find.fixture, failing, case_options, self._config.rules(self._allow)).path)
            except KreplayError as error:
                report.warnings.append(f"No case was written for variant {find.name}: {error.message}.")
        return written
