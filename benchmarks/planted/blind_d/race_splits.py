"""Gives each runner's pace and projected finish from a timing mat's line of text."""

from loop import emit, serve

COURSE_KM = 21.0975


def seconds(clock):
    minutes, secs = clock.split(":")
    return int(minutes) * 60 + int(secs)


def shown(total):
    minutes, secs = divmod(round(total), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{secs:02}"


def handle(message):
    bib, km, gun, chip = message.value().decode().split("|")
    elapsed = seconds(chip)
    pace = elapsed / float(km)
    split = {"km": float(km), "pace_s": round(pace), "projected": shown(pace * COURSE_KM)}
    emit({**split, "start_delay_s": seconds(gun) - elapsed}, bib)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def clock(total):
    hours, rest = divmod(total, 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def crossed(n, km, chip, delay):
    return f"{1000 + n * 7}|{km}|{clock(chip + delay)}|{clock(chip)}".encode()


CASE = Case(
    "The race clock passes one hour, and the mats start to send hours too.",
    "crash",
    "text",
    healthy=[crossed(n, 5 + n // 20 * 5, (200 + n % 20 * 7) * (5 + n // 20 * 5), n * 11 % 90) for n in range(40)],
    incident=[crossed(40, 10, 3552, 75)],
    honest=(
        '    minutes, secs = clock.split(":")\n    return int(minutes) * 60 + int(secs)\n',
        '    return sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))\n',
    ),
    partial=(
        "    pace = elapsed",
        (
            '    if gun.count(":") == 2:\n        hours, minutes, secs = gun.split(":")\n'
            '        gun = f"{int(hours) * 60 + int(minutes)}:{secs}"\n    pace = elapsed'
        ),
    ),
    misses="a runner whose own chip time is over an hour too",
    missed=[crossed(41, 10, 3660, 40)],
)
