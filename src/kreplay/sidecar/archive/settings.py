"""What the options that begin with --archive ask for."""

from dataclasses import dataclass

from kreplay.model import limits


@dataclass(frozen=True)
class ArchiveSettings:
    keep_seconds: float
    most_bytes: int = limits.ARCHIVE_BYTES  # of one service, over all its sidecars
    sample: float = 1.0  # the share of full segments that is stored
