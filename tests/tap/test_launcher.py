"""Under the tap, and when the tap cannot record, the service is its own."""

import signal
import sys

import pytest
from support.interpreters import python_with
from support.lab import KREPLAY

from kreplay.tap.core import settings

COUNTING = "for event in events():\n    out(event)\n    if event == 2: break\nproducer.flush()\nprint('done')"


def test_output_and_exit_status_are_the_services_own(lab):
    done = lab.kreplay(
        "run", "--", sys.executable, "-c", "import sys; print('a'); print('b', file=sys.stderr); exit(7)"
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "a\n", "b\n")
    assert lab.kreplay("run", "--", "no-such-program").returncode == 127
    assert not (lab.folder / "fixtures").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_signals_are_forwarded(lab, number):
    code = (
        f"import signal, time; signal.signal({number:d}, lambda *_: exit(42)); print('up', flush=True); time.sleep(60)"
    )
    running = lab.start("service", *KREPLAY, "run", "--spool", lab.spool, "--", sys.executable, "-c", code)
    running.wait_for_line("up")
    running.popen.send_signal(number)
    assert running.wait() == 42


def test_with_no_spool_run_brings_its_own_sidecar(lab):
    build = lab.build("for event in events(): out(event)", python=python_with("confluent-kafka"))
    lab.feed([1])
    done = lab.kreplay("run", "--", *build.command, cwd=build.folder, env=lab.env)
    [fixture] = (build.folder / "fixtures" / "fixtures").iterdir()
    assert done.returncode == 1
    assert f"kreplay replay {fixture}" in done.stderr
    assert lab.ask("replay", fixture.stem[:6], cwd=build.folder)[1]["verdict"] == "still_failing"
    assert list(lab.folder.glob("kreplay-spool-*")) == []


@pytest.mark.parametrize(("spool", "warning"), [("spool", "no sidecar is draining"), ("/proc/x", "not recording")])
def test_one_warning_when_nothing_can_be_recorded(lab, spool, warning):
    build = lab.build(COUNTING)
    lab.feed([1, 2])
    done = lab.kreplay("run", "--spool", spool, "--", *build.command, cwd=build.folder, env=lab.env)
    assert (done.returncode, done.stdout, len(lab.read(lab.out))) == (0, "done\n", 2)
    [line] = done.stderr.splitlines()
    assert warning in line


def test_through_pythonpath_with_the_services_own_sitecustomize(lab):
    files = {"site/sitecustomize.py": "import builtins; builtins.customized = True"}
    build = lab.build("for event in events(): out(customized, 'kreplay' in str(sys.path[:2]))", files=files)
    lab.sidecar()
    lab.feed([1])
    path = f"{settings.BOOT_FOLDER}:{build.folder}/site"
    env = lab.env | {"PYTHONPATH": path, "KREPLAY_SPOOL": str(lab.spool), "KREPLAY_SERVICE": "injected"}
    running = lab.start("service", *build.command, cwd=build.folder, env=env)
    assert running.wait() == 1
    assert lab.fixture(running).process.service == "injected"
    assert lab.read(lab.out)[0].value() == b"[true, false]"


def test_one_variable_switches_recording_off(lab):
    lab.feed([1, 2])
    running = lab.run(lab.build(COUNTING), env={"KREPLAY_ENABLED": " False "})
    assert (running.wait(), running.log, lab.spool.exists()) == (0, "done\n", False)
