"""How well `diff` judges the planted bugs. `planted/run.py` says more about each case."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.rig import Figure, Figures


def planted() -> Figures:
    command = [sys.executable, Path(__file__).parent / "planted" / "run.py", "--json"]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout)
    yield Figure("planted bugs: both fixes judged rightly", f"{summary['both_right']} of {summary['proven']}")
    for what, count, misses in (
        ("honest fixes accepted", summary["honest_accepted"], summary["honest_not_accepted"]),
        (
            "partial fixes rejected",
            summary["partial_rejected"],
            summary["partial_accepted"] + summary["partial_undecided"],
        ),
    ):
        missed = f"; not {', '.join(f'`{name}`' for name in misses)}" if misses else ""
        yield Figure(f"planted bugs: {what}", f"{count} of {summary['proven']}{missed}")
    if summary["unproven"]:
        yield Figure("planted bugs that did not behave as their files say", ", ".join(summary["unproven"]))


BENCHMARKS = (planted,)
