"""Under the tap, and when the tap cannot record, the service is its own."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import time

import pytest
from support.interpreters import python_with
from support.lab import KREPLAY
from support.servers import wait_for

from kreplay.tap.core import procfs, settings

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


@pytest.mark.parametrize("held", ["", "import kreplay; kreplay.invariant(lambda: True)"])
def test_what_the_service_leaves_open_is_finalized_at_exit(lab, held):
    body = f"""
        import socket
        {held}

        class Connection:
            def __init__(self):
                self.ends = socket.socketpair()
                self.reader, self.log = self.ends[0].makefile("rb"), sys.stdout

            def __del__(self):
                self.reader.close()
                print("closed", file=self.log, flush=True)

        connection = Connection()
        list(events())
    """
    service = lab.record(body).service
    service.wait()
    assert "closed" in service.log.splitlines()
    assert "Exception ignored" not in service.log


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


IDLE = """
consumer.poll(0.1)
print("pid", os.getpid(), flush=True)
for event in events():
    print("got", event, flush=True)
"""


def idle_service(lab, **options):
    """The launcher's process and the service's id, once the service has polled."""
    build = lab.build(IDLE)
    command = [*KREPLAY, "run", "--spool", lab.spool, "--", *build.command]
    launcher = subprocess.Popen(command, cwd=build.folder, env=lab.env, stdout=subprocess.PIPE, text=True, **options)
    lab.enter_context(launcher)
    lab.callback(launcher.kill)
    return launcher, int(launcher.stdout.readline().split()[1])


def wait_until_stopped(pid, stopped=True):
    wait_for(f"stopped={stopped}", lambda: (procfs.state_of(pid) == procfs.STOPPED) == stopped)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_the_service_and_the_launcher_stop_and_continue_together(lab, number):
    launcher, service = idle_service(lab, process_group=0)
    for _ in range(2):
        launcher.send_signal(number)
        assert os.WSTOPSIG(os.waitpid(launcher.pid, os.WUNTRACED)[1]) == number
        wait_until_stopped(service)
        time.sleep(0.6)  # past a tick of the launcher's
        launcher.send_signal(signal.SIGCONT)
        wait_until_stopped(service, False)
    lab.feed([7], boom=False)
    assert launcher.stdout.readline() == "got 7\n"
    launcher.terminate()
    assert launcher.wait() == -signal.SIGTERM


def test_a_service_that_is_stopped_directly_stays_stopped_and_leaves_the_launcher_running(lab):
    launcher, service = idle_service(lab)
    os.kill(service, signal.SIGSTOP)
    wait_until_stopped(service)
    time.sleep(1.2)
    assert procfs.state_of(service) == procfs.STOPPED != procfs.state_of(launcher.pid)
    os.kill(service, signal.SIGCONT)
    launcher.terminate()
    assert launcher.wait() == -signal.SIGTERM


def test_ctrl_c_reaches_the_service_once_and_so_does_a_hang_up(lab):
    code = """if True:
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted := {signal.SIGINT, signal.SIGHUP})
        print("up", flush=True)
        while (info := signal.sigwaitinfo(wanted)).si_signo == signal.SIGINT:
            print("interrupted by", info.si_pid, flush=True)
        os._exit(9)
    """
    terminal, line = os.openpty()
    command = [*KREPLAY, "run", "--spool", lab.spool, "--", sys.executable, "-c", code]
    options = {"stdin": line, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY), **options) as launcher:
        os.close(line)
        assert launcher.stdout.readline() == "up\n"
        os.write(terminal, b"\3")
        assert launcher.stdout.readline() == "interrupted by 0\n"
        time.sleep(0.3)
        os.close(terminal)
        assert (launcher.stdout.read(), launcher.wait()) == ("", 9)


def test_the_launcher_keeps_no_pipe_open_that_the_service_has_closed(lab):
    code = "import os, sys; print('last words', flush=True); os.close(1); os._exit(len(sys.stdin.read()))"
    command = [*KREPLAY, "run", "--spool", lab.spool, "--", sys.executable, "-c", code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        assert launcher.stdout.read() == b"last words\n"
        launcher.stdin.write(b"abc")
    assert launcher.returncode == 3
