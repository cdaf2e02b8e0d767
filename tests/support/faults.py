"""Checks that no fault inside a seam reaches the service. `fault_injector.py` says how faults are injected."""

import json
import textwrap
from pathlib import Path

from support.servers import wait_for

INJECTOR = Path(__file__).with_name("fault_injector.py").read_text()
RUN = "\nimport fault_injector\nfault_injector.run(work)\n"


def assert_unharmed(lab, body, reaches, env=None, within="", **building):
    """`body` defines `work()`. It must return the same bare, recorded, and recorded with a fault at any point.

    `reaches` are files of the tap in which faults must have been injected, so that the check cannot pass idly.
    `within` is a folder of the tap; with it, no fault is injected outside that folder.
    """
    build = lab.build(textwrap.dedent(body) + RUN, files={"fault_injector.py": INJECTOR}, **building)
    env = (env or {}) | {"KREPLAY_FAULTS_RAISE": "", "FAULTS_WITHIN": within}
    lab.sidecar()
    bare = _report(lab.start("bare", *build.command, cwd=build.folder, env=lab.env | env))
    service = lab.run(build, env=env)
    recorded = _report(service)
    assert not bare["expected"].startswith("raised "), bare["expected"]
    assert recorded["expected"] == bare["expected"]
    assert not recorded["harmed"], json.dumps(recorded["harmed"], indent=1)
    assert not recorded["silent"], "\n".join(["These faults were not reported:", *recorded["silent"]])
    assert set(reaches) <= set(recorded["files"])
    assert "after an error in kreplay itself (InjectedFault at " in service.log


def _report(process):
    def printed():
        return [line for line in process.log.splitlines(True) if line.startswith("faults ") and line.endswith("\n")]

    (line,) = wait_for(lambda: f"report; the service said:\n{process.log[-3000:]}", printed, 120)
    return json.loads(line.removeprefix("faults "))
