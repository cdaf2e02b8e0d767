"""A build behind an agent, as in a host container."""

import json
import socket
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from support.interpreters import python_with
from support.servers import wait_for

from kreplay.model.errors import BuildDidNotStart, NotFound
from kreplay.model.rules import Rules
from kreplay.replay import agents
from kreplay.replay.builds import open_build
from kreplay.replay.execution import execute
from kreplay.replay.host_client import HostClient
from kreplay.tap.core import install
from kreplay.tap.replay import agent

SERVICE = """
for event in events():
    out(event, time.time(), os.environ.get("GREETING"), list({"a", "b", "c", "d"}))
"""


@pytest.fixture
def start_agent(lab, tmp_path_factory):
    def start(build, *options, path=None, env=None):
        path = path or tmp_path_factory.mktemp("a") / "socket"
        command = [build.command[0], "-I", "-S", install.FOLDER, "agent", "--socket", path, *options]
        process = lab.start("agent", *command, "--", *build.command, cwd=build.folder, env=env)
        process.wait_for_line("starting hosts")
        process.socket, process.reference = str(path), f"agent:{path}"
        return process

    return start


def test_replays_on_an_interpreter_with_no_kreplay(lab, start_agent):
    recording = lab.record(SERVICE, python=python_with("confluent-kafka", version="3.10"), env={"GREETING": "hello"})
    with open_build(start_agent(recording.build).reference) as build:
        report = recording.replay(build).as_json()
    assert (report["verdict"], report["changed"]) == ("still_failing", [])
    assert report["outputs"]["identical"] == 3
    assert report["isolation"] == recording.check()["isolation"]


def test_hosts_run_side_by_side_and_leave_nothing(lab, start_agent):
    recording = lab.record(SERVICE)
    started = start_agent(recording.build)
    with open_build(started.reference) as build, ExitStack() as opened:
        hosts = [opened.enter_context(HostClient(recording.fixture, build)) for _ in range(3)]
        assert [execute(recording.fixture, host, Rules()).verdict.word for host in hosts] == ["still_failing"] * 3
        assert len(list(lab.folder.glob("kreplay-host-*"))) == 3
    wait_for("clean-up", lambda: not list(lab.folder.glob("kreplay-host-*")))
    assert not any(it.read_text() for it in Path(f"/proc/{started.pid}/task").glob(f"{started.pid}/children"))


def test_the_agent_decides_command_and_environment(lab, start_agent):
    recording = lab.record(SERVICE, env={"GREETING": "hello"})
    started = start_agent(recording.build, "--env", "GREETING=changed")
    with open_build(started.reference, ["touch", str(lab.folder / "ran")], {"GREETING": "hello"}) as build:
        execution = recording.replay(build)
    assert {json.loads(it.value)[2] for it in execution.judgement.trace.effects} == {"changed"}
    assert execution.changes == ["the environment"]
    assert not (lab.folder / "ran").exists()


def test_a_command_that_fails_is_quoted(lab, start_agent):
    recording = lab.record(SERVICE)
    build = lab.build("", python="/bin/sh", prelude="echo no such setting; exit 1")
    command = [sys.executable, "-I", "-S", install.FOLDER, "agent", "--socket", "s", "--", *build.command]
    lab.start("agent", *command, cwd=build.folder)
    with open_build(f"agent:{build.folder}/s") as remote, pytest.raises(BuildDidNotStart, match="no such setting"):
        recording.replay(remote)


def test_schemas_are_copied_and_the_digest_follows_the_code(lab, start_agent):
    local = lab.build("", files={"schemas/event.avsc": '{"doc": "é"}', "lib/rules.py": "A = 1"})
    started = start_agent(local)
    with open_build(started.reference) as build:
        assert [(it.name, it.read_text()) for it in build.sources()] == [("event.avsc", '{"doc": "é"}')]
        first = build.digest()
        started.kill()
        start_agent(local, path=started.socket)
        assert build.digest() == first
        (local.folder / "lib/rules.py").write_text("A = 2")
        assert build.digest() != first


def test_bad_requests_are_refused_and_the_agent_goes_on(lab, start_agent):
    started = start_agent(lab.build(""))
    start = {"protocol": agent.PROTOCOL, "ask": "start", "hash_seed": "1", "time_zone": "UTC", "folders": []}
    bad = [[], {}, {"protocol": 0}, start | {"ask": "run"}, start | {"time_zone": "a/../b"}, start | {"hash_seed": 1}]
    for line in [b"\xff", b"[" * 5000, *(json.dumps(request).encode() for request in bad)]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(started.socket)
            connection.sendall(line + b"\n")
            assert list(json.loads(connection.makefile().readline())) == ["error"]
    with closing(agents.Connection(started.socket)) as connection:
        assert connection.ask("describe", agents.Description).command == [sys.executable, "service.py"]


def test_it_serves_on_after_sigterm_until_the_controller_is_done(lab, start_agent):
    recording = lab.record(SERVICE)
    started = start_agent(recording.build)
    with open_build(started.reference) as build, HostClient(recording.fixture, build):
        started.popen.terminate()
        assert recording.replay(build).verdict.word == "still_failing"
    assert started.wait() == 0


def test_a_missing_agent_or_command_is_named(lab):
    with pytest.raises(BuildDidNotStart, match="no agent answers at"):
        agents.Connection(str(lab.folder / "s"), timeout_seconds=0)
    with pytest.raises(NotFound, match="socket"), open_build("agent:/no/such/folder/socket"):
        pass
    process = lab.start("agent", sys.executable, install.FOLDER, "agent", "--socket", "s", "--", "pyton", "service.py")
    assert process.wait() == 2
    assert "there is no pyton" in process.log


def test_worker_check_tries_every_part(lab, start_agent):
    common = ["worker", "--check", "--bootstrap", lab.broker.address, "--store", lab.store.url]
    assert lab.kreplay(*common, "--build", f"live={start_agent(lab.build('')).reference}").returncode == 0
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = lab.kreplay(*common, "--start-anyway", "--journal", f"redis://127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, "cannot use Redis" in done.stderr) == (3, True)
