import json
import subprocess
import sys

from support.servers import ROOT

PLANTED = ROOT / "benchmarks" / "planted"


def test_a_case_is_proven_and_judged():
    command = [sys.executable, PLANTED / "run.py", "--json", "--budget", "120", "missing_header"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["proven"], summary["honest_accepted"], summary["partial_rejected"]) == (1, 1, 1), done.stdout


def test_every_fix_applies_and_no_build_holds_its_case():
    script = """
import case
for path in case.paths():
    name, (source, it) = path.stem, case.load(path)
    assert "CASE" not in source, name
    for fix in (it.honest, it.partial):
        compile(case.edited(source, fix), name, "exec")
print(len(case.paths()))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=PLANTED, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 24
