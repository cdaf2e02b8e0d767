"""What the tap is told through the environment."""

import os
import sys

from . import limits, real

TAP_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BOOT_FOLDER = os.path.join(TAP_FOLDER, "boot")
LAUNCH = "KREPLAY_LAUNCH"  # set by the launcher: the id that the rings of its processes share
LAUNCHER_PID = "KREPLAY_LAUNCHER_PID"  # set by the launcher
HOST_CHANNEL = "KREPLAY_HOST_CHANNEL"  # set by the controller: the socket that a replay host answers on
DOCTOR_SIGHTINGS = "KREPLAY_DOCTOR_SIGHTINGS"  # set by the doctor: the file that its audit writes to
FAULTS_RAISE = "KREPLAY_FAULTS_RAISE"  # set by tests: a fault in the tap raises, where it would switch a seam off
DEFAULT_WINDOW_MESSAGES = 1_000


def unrecorded(variable: str) -> str:
    """For the tap's own use: a read through `os.environ` would count as the service's."""
    return os.fsdecode(os.environb.get(variable.encode(), b""))


def switched_off() -> bool:
    return os.environ.get("KREPLAY_ENABLED", "").strip().lower() in ("0", "false", "no", "off")


def names(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def warn(text: str) -> None:
    try:
        real.write(2, f"kreplay: {text}\n".encode(errors="replace"))
    except OSError:
        pass


def _number(variable: str, default: float, low: float, high: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        if not text or low <= float(text) <= high:
            return float(text or default)
    except ValueError:
        pass
    warn(f"ignoring {variable}={text[:40]!r}: it must be a number from {low} to {high}")
    return default


class Settings:
    def __init__(self) -> None:
        self.spool = os.path.abspath(os.environ["KREPLAY_SPOOL"])
        self.launch = os.environ[LAUNCH]
        self.service = os.environ.get("KREPLAY_SERVICE", "").strip() or os.path.basename(os.getcwd()) or "service"
        self.window = int(_number("KREPLAY_WINDOW", DEFAULT_WINDOW_MESSAGES, 1, limits.WINDOW_MESSAGES))
        self.hang_after = _number("KREPLAY_HANG_AFTER", 0, 0.1, limits.HANG_AFTER_SECONDS)
        self.ring_bytes = int(_number("KREPLAY_RING_BYTES", limits.RING_BYTES, 1 << 16, limits.RING_BYTES_MOST))
        self.snapshot_share = _number("KREPLAY_SNAPSHOT_SHARE", limits.SNAPSHOT_SHARE, 0.0001, 1)
        self.dead_letter = names("KREPLAY_DEAD_LETTER")
        self.packages = names("KREPLAY_PACKAGE")
        self.boundaries = names("KREPLAY_BOUNDARY")
        self.unmasked = names("KREPLAY_UNMASK")
        self.faults_raise = bool(os.environ.get(FAULTS_RAISE))
        self.arguments = sys.orig_argv[1:]
