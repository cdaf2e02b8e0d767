"""Maps a carrier's scan codes to the milestones that customers see, and notifies them of each new one."""

import json

from loop import dead_lettering, emit, serve

MILESTONES = {
    "PU": "collected",
    "AR": "in transit",
    "DP": "in transit",
    "OD": "out for delivery",
    "DL": "delivered",
}
WORTH_A_TEXT = {"out for delivery", "delivered"}
shown = {}


def notify(scan, milestone):
    channel = "sms" if milestone in WORTH_A_TEXT else "app"
    emit({"milestone": milestone, "channel": channel, "depot": scan["depot"]}, scan["parcel"])


def handle(message):
    scan = json.loads(message.value())
    milestone = MILESTONES[scan["code"]]
    if shown.get(scan["parcel"]) in (milestone, "delivered"):
        return
    shown[scan["parcel"]] = milestone
    notify(scan, milestone)


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case


def scanned(n, code):
    return {"parcel": f"JD{40_210 + n}", "code": code, "depot": ["LEJ", "CGN", "BRU"][n % 3]}


CASE = Case(
    "The carrier starts to send scan codes that the table lacks.",
    "dead_letter",
    "json, state",
    healthy=[scanned(n, code) for step, code in enumerate(MILESTONES) for n in range(9 - step)],
    incident=[scanned(7, "CH")],
    honest=(
        '    milestone = MILESTONES[scan["code"]]\n',
        '    milestone = MILESTONES.get(scan["code"])\n'
        "    if milestone is None:\n"
        '        reject(message, "unknown scan code")\n'
        "        return\n",
    ),
    partial=('    "DL": "delivered",\n', '    "DL": "delivered",\n    "CH": "held at customs",\n'),
    misses="the next new code",
    missed=[scanned(7, "CR")],
)
