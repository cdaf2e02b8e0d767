"""Runs the commands of docs/tutorial.md as they are written, and looks for the output that the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.interpreters import python_with
from support.servers import ROOT, wait_for

STEPS = re.findall(r"```sh\n(.*?)```\n(?:```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
INSTALL = "python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt"
CTRL_C = b"\x03"
FAILING_VERDICTS = ("still_failing", "variant_failed", "diverged")


def comparable(text):
    """Without the spacing, and without the ids and numbers that differ from run to run."""
    varying = r"\b[0-9a-f]{20}\b|(?<=@)\d+|(?<=seq )\d+|(?<=variant_failed\()[\w-]+|[\d,]+(?= variants)"
    return " ".join(re.sub(varying, "N", text).split())


class Terminal:
    """Runs each block in a new shell, which takes over the last one's folder and $ID."""

    def __init__(self, home):
        self._session, self._log = home / "session", home / "output"
        self._session.touch()
        self._environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "VIRTUAL_ENV": sys.prefix,
            "HOME": str(home),
            "PORT": "0",
            "KREPLAY_BUDGET": "150",  # the default of 1,000 variants only takes longer
            **{f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")},
        }

    def start(self, commands, stdin=None):
        script = f". {self._session}\ntrap 'echo \"cd $PWD; ID=$ID\" > {self._session}' EXIT\n{commands}"
        with self._log.open("w") as log:
            command = ["setsid", "--wait", *(["--ctty"] if stdin else []), "bash", "-ec", script]
            streams = {"stdin": stdin or subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd=ROOT, env=self._environment, **streams)

    @property
    def output(self):
        return self._log.read_text()

    def missing(self, shown):
        return [line for line in shown.splitlines() if comparable(line) not in comparable(self.output)]


def record_until_shown(terminal, commands, shown):
    """Runs the service in a pseudo-terminal's foreground, so that Ctrl-C is the real thing."""
    keyboard, device = os.openpty()
    shell = terminal.start(commands, device)
    try:
        wait_for(lambda: f"{terminal.missing(shown)} in:\n{terminal.output}", lambda: not terminal.missing(shown))
    finally:
        os.write(keyboard, CTRL_C)
        shell.wait(120)
        os.close(keyboard)
        os.close(device)
    assert "Application shutdown complete" in terminal.output


@pytest.fixture
def service_environment():
    return Path(python_with(*(ROOT / "examples/tutorial/requirements.txt").read_text().split())).parents[1]


def test_the_tutorial(tmp_path, service_environment):
    terminal = Terminal(tmp_path)
    assert INSTALL in STEPS[0][0]
    for commands, shown in STEPS:
        if "kreplay run" in commands:
            record_until_shown(terminal, commands, shown)
            continue
        status = terminal.start(commands.replace(INSTALL, f"ln -s {service_environment} .venv")).wait(600)
        assert (status, terminal.missing(shown)) == (shown.startswith(FAILING_VERDICTS), []), commands + terminal.output

    assert terminal.start("pytest -q").wait(120) == 0 and "1 passed" in terminal.output
    assert terminal.start("git checkout -q HEAD~1 -- app.py && pytest -q").wait(120) == 1
    assert "KeyError: 'SUMMER'" in terminal.output
