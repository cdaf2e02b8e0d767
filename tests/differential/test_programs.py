"""Small programs on popular libraries and process managers must print and exit the same, bare and recorded.

Each runs as the leader of a session, so `os.getsid(0)` is the process id that a supervisor would know. Recorded, that
is the launcher's. To try another kind of service, add a file to `programs`.
"""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.interpreters import python_with
from support.lab import KREPLAY

PROGRAMS = Path(__file__).with_name("programs")
PACKAGES = (
    *("cloudpickle", "confluent-kafka", "dill", "eventlet", "freezegun", "gevent", "gunicorn", "loguru"),
    *("structlog", "supervisor", "time-machine", "uvloop"),
)
# Versions to try besides the one that runs the tests, as in KREPLAY_TEST_PYTHONS="3.10 3.14".
VERSIONS = [None, *os.environ.get("KREPLAY_TEST_PYTHONS", "").split()]


def run(lab, folder, command):
    env = lab.env | {"PATH": os.environ["PATH"], "TMPDIR": str(lab.folder), "PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, start_new_session=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"{command} hangs, after printing {process.communicate()}")
    return process.returncode, output, errors


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("[!_]*.py")))
def test_a_program_does_the_same_when_it_is_recorded(lab, name, version):
    folder = shutil.copytree(PROGRAMS, lab.folder / "programs")
    command = [python_with(*PACKAGES, version=version), f"{name}.py"]
    lab.sidecar()
    lab.feed(range(30), boom=False)

    status, expected, errors = run(lab, folder, command)
    assert status == 0 and expected, errors
    status, output, errors = run(lab, folder, [*KREPLAY, "run", "--spool", lab.spool, "--window", "4", "--", *command])
    assert output == expected, errors
    # These programs are not written to be replayed, so the tap may well warn that they would not be.
    faults = [line for line in errors.splitlines() if "kreplay:" in line and "not replay" not in line]
    assert status == 0 and not faults, errors
