"""What a user can do about something that a recording left out."""

import json
import re

from kreplay.model.records import Omission

# These stand for work that is under way. They are no data that a function could save.
_UNSAVABLE = re.compile(r"its type, \S*(Thread|Timer|Task|Future|[Cc]ursor|Call|Rendezvous), ")


def state_lines(omissions: list[Omission]) -> list[str]:
    """For each variable that a snapshot could not store, the `kreplay.state` call that would save it."""
    lines = []
    for omission in omissions:
        file, _, path = omission.subject.partition(": ")
        if _UNSAVABLE.match(omission.reason):
            continue
        if omission.kind == "state" and file.endswith(".py") and omission.reason.endswith("cannot be stored"):
            variable = path.rpartition("().")[2].partition("[…]")[0]  # `main().cache` is `cache` inside `main`
            hooks = f"lambda: to_data({variable}), lambda data: load_into({variable}, data)"
            lines.append(f"kreplay.state({json.dumps(variable)}, {hooks})  # in {file}, before the first poll")
    return list(dict.fromkeys(lines))
