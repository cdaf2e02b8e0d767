"""Real servers on loopback. Each ends with the test that started it."""

import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed; see scripts/install-tools")


def program(name):
    return shutil.which(name, path=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}") or missing(name)


def free_port():
    """A port that the kernel gives to no other test for a minute, since a closed connection lingers on it.

    A server can still listen there if it sets SO_REUSEADDR, as all of ours do.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # the side that closes first is the one that lingers
        return listener.getsockname()[1]


def wait_for(what, probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"no {what() if callable(what) else what} within {seconds} s"
        time.sleep(0.03)
    return found


def http_get(url):
    """The body, or None while nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as response:
            return response.read().decode() or "ok"
    except OSError:
        return None


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child in a process group of its own, with its output in a file."""

    def __init__(self, log_path, command, **options):
        self._log_path = log_path
        with open(log_path, "ab") as log:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait_for_line(self, text, seconds=60):
        wait_for(lambda: f"{text!r} in:\n{self.log}", lambda: text in self.log, seconds)

    def wait(self, seconds=60):
        try:
            return self.popen.wait(seconds)
        except subprocess.TimeoutExpired as error:
            pytest.fail(f"{error}, and said:\n{self.log}")

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def kill(self):
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.popen.wait()


class Redis:
    def __init__(self, lab, *options, name="redis-server"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._lab = lab
        self._command = [program(name), "--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]
        self.start()

    def start(self):
        self.process = self._lab.start("redis", *self._command)
        wait_for("Redis", lambda: is_listening(self.port))


class Minio:
    def __init__(self, lab):
        self.port = free_port()
        self.url = "s3://incidents/kreplay"
        self.env = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test-user",
            "AWS_SECRET_ACCESS_KEY": "test-password",
            "AWS_REGION": "us-east-1",
        }
        self._lab, self._data = lab, lab.folder / "minio"
        (self._data / "incidents").mkdir(parents=True)
        self.start()

    def start(self):
        settings = {"MINIO_ROOT_USER": "test-user", "MINIO_ROOT_PASSWORD": "test-password"}
        settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        command = [program("minio"), "server", self._data, "--address", f"127.0.0.1:{self.port}", "--quiet"]
        self.process = self._lab.start("minio", *command, env=settings)
        wait_for("MinIO", lambda: http_get(f"http://127.0.0.1:{self.port}/minio/health/cluster"))
