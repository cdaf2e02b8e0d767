"""Charges each stay in a car park from the times that the entry and exit barriers recorded."""

import json
import math
from datetime import UTC, datetime

from loop import emit, serve

FREE_MINUTES = 15
HOURLY_CENTS = 250
DAILY_CAP_CENTS = 1800


def fee(minutes):
    if minutes <= FREE_MINUTES:
        return 0
    days, rest = divmod(minutes, 24 * 60)
    return days * DAILY_CAP_CENTS + min(math.ceil(rest / 60) * HOURLY_CENTS, DAILY_CAP_CENTS)


def handle(message):
    stay = json.loads(message.value())
    entered = datetime.fromisoformat(stay["entry"]["at"])
    left = datetime.fromisoformat(stay["exit"]["at"])
    minutes = int((left - entered).total_seconds() // 60)
    emit({"minutes": minutes, "cents": fee(minutes), "day": str(left.astimezone(UTC).date())}, stay["ticket"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def stayed(n, zone_in, zone_out):
    return {
        "ticket": f"T{88000 + n}",
        "entry": {"barrier": f"in-{n % 3}", "at": f"2025-06-10T{6 + n % 5:02}:{n * 7 % 60:02}:00{zone_in}"},
        "exit": {"barrier": f"out-{n % 2}", "at": f"2025-06-{10 + n % 8 // 7}T{11 + n % 9}:05:30{zone_out}"},
    }


ZONES = ["Z", "+00:00", "+02:00"]
CASE = Case(
    "Barriers on new firmware report UTC with no offset. The first to get it is at an exit.",
    "crash",
    "json",
    healthy=[stayed(n, ZONES[n % 3], ZONES[n % 3]) for n in range(36)],
    incident=[stayed(36, "Z", "")],
    honest=(
        "def fee(",
        (
            "def moment(text):\n    at = datetime.fromisoformat(text)\n"
            "    return at if at.tzinfo else at.replace(tzinfo=UTC)\n\n\ndef fee("
        ),
        "entered = datetime.fromisoformat(",
        "entered = moment(",
        "left = datetime.fromisoformat(",
        "left = moment(",
    ),
    partial=("    minutes = int(", "    left = left if left.tzinfo else left.replace(tzinfo=UTC)\n    minutes = int("),
    misses="an entry barrier on the new firmware",
    missed=[stayed(39, "", "Z")],
)
