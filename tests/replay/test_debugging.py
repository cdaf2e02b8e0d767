"""pdb, an editor, and the state at a step."""

import json
import re
import shlex
import socket
import subprocess
from dataclasses import replace

import pytest
from support.interpreters import python_with
from support.lab import KREPLAY
from support.made import made, saved, step
from support.servers import wait_for

from kreplay.model.records import Call
from kreplay.replay.probing import state_at
from kreplay.storage.inspect.summary import skip_commands


def debug(fixture, folder, typed, *options):
    command = [*KREPLAY, "debug", str(fixture), *map(str, options)]
    done = subprocess.run(
        command, input="\n".join([*typed, ""]), cwd=folder, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def test_pdb_stops_in_the_failing_frame(incident, repo):
    said = debug(
        incident.path, repo, ["p event['amount'], self.cents['w-2']", "up", "p message.offset()", "where", "c"]
    )
    assert f"stopped at seq {incident.seq(7)}, wallet.events[0] offset 7: crash: TypeError" in said
    assert "(None, 1250)" in said and "\n7\n" in said and "kreplay/tap" not in said
    assert "It failed at" in said.splitlines()[-1]


def test_pdb_stops_before_a_step_and_goes_on_to_breakpoints_and_the_failure(incident, repo):
    typed = ["p 'at', message.offset(), wallets.cents['w-1']", "tbreak wallets.py:21", "c", "p self.cents['w-1']", "c"]
    said = debug(incident.path, repo, [*typed, "q"], "--at", incident.seq(2) + 1)
    assert said.index("('at', 2, 5000)") < said.index("\n4300\n") < said.index("crash: TypeError")


def test_what_is_typed_stays_in_the_sandbox_and_cannot_steer_the_terminal(incident, repo):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"__import__('_socket').socket().connect(('127.0.0.1', {server.getsockname()[1]}))"
        typed = ["!open('left-behind', 'w').write('x')", "!print(chr(27) + '[2J')", f"p {connect}"]
        said = debug(incident.path, repo, typed)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not (repo / "left-behind").exists()
    assert "needs a connection" in said and "\\x1b[2J" in said and "\x1b" not in said


@pytest.mark.parametrize(
    ("failing", "options"),
    [
        ("producer.produce(OUT, 'bad')", ["--dead-letter", "*.out"]),
        ("threading.Thread(target=lambda event=event: 1 / 0).start()", []),
        ("os.kill(os.getpid(), 11)", []),
    ],
    ids=["dead letter", "thread", "segfault"],
)
def test_pdb_has_a_place_to_stand_for_each_kind_of_failure(lab, failing, options):
    body = "import threading\nfor message in iter(lambda: consumer.poll(0.1), 0):\n"
    body += "    event = message and message.value()\n"
    recording = lab.record(body + f"    if event == b'2':\n        {failing}\n", (1, 2), *options, boom=False)
    path = saved(lab.folder / "f.kreplay", recording.fixture)
    asked = "message.value()" if "kill" in failing else "event"
    thinking = "p __import__('select').select([], [], [], 0.3)"  # meanwhile no other thread may end the replay
    assert "('seen', b'2')" in debug(path, recording.build.folder, [thinking, f"p 'seen', {asked}"])


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_pdb_in_the_oldest_and_the_newest_python(incident, repo, version):
    command = "--", python_with("confluent-kafka", version=version), "service.py"
    typed = ["p 'at', message.offset()", "n", "c", "p 'amount', event['amount']"]
    said = debug(incident.path, repo, typed, "--at", incident.seq(2), *command)
    assert said.index("('at', 2)") < said.index("-> try:") < said.index("('amount', None)")


def test_pdb_stops_in_a_task_and_at_a_breakpoint_call(lab):
    recording = lab.record(
        """
        import asyncio
        async def handle(event):
            ...
            return 6 / event
        async def main():
            for event in events():
                await asyncio.create_task(handle(event))
        asyncio.run(main())
        """,
        (3, 0),
        boom=False,
    )
    path, build = saved(lab.folder / "f.kreplay", recording.fixture), recording.edited("    ...", "    breakpoint()")
    said = debug(path, build.folder, ["p 'is', event", "c", "c", "p 'is', event"])
    assert (
        said.index("at a breakpoint()") < said.index("('is', 3)") < said.index("ZeroDivision") < said.index("('is', 0)")
    )


class Editor:
    """As much of the Debug Adapter Protocol as attaching takes."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), 60)
        self._file, self._heard, self._seq = self._socket.makefile("rb"), [], 0

    def ask(self, command, **arguments):
        self._seq += 1
        body = json.dumps({"seq": self._seq, "type": "request", "command": command, "arguments": arguments}).encode()
        self._socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return self.wait(request_seq=self._seq)

    def wait(self, **fields):
        while not (found := [it for it in self._heard if fields.items() <= it.items()]):
            size = int(self._file.readline().split(b":")[1])
            self._heard.append(json.loads(self._file.read(size + 2)))
        self._heard.remove(found[0])
        assert found[0].get("success", True), found
        return found[0].get("body")

    def at_next_stop(self, expression):
        thread = self.wait(event="stopped")["threadId"]
        frame = self.ask("stackTrace", threadId=thread)["stackFrames"][0]
        value = self.ask("evaluate", expression=expression, frameId=frame["id"])["result"]
        return thread, frame["name"], value


def test_an_editor_attaches_and_stops_at_a_step_a_breakpoint_and_the_failure(incident, repo):
    arguments = "debug", incident.path, "--listen", "--port", "0", "--at", str(incident.seq(2))
    without_debugpy = "--", python_with("confluent-kafka", version="3.13"), "service.py"
    process = incident.lab.start("debug", *KREPLAY, *arguments, *without_debugpy, cwd=repo)
    editor = Editor(int(wait_for("the port", lambda: re.search(r"127.0.0.1:(\d+)", process.log), 40)[1]))
    editor.ask("initialize", adapterID="debugpy")
    editor.ask("attach")
    editor.wait(event="initialized")
    breakpoints = [{"line": 18, "condition": "event['amount'] == 90"}]
    editor.ask("setBreakpoints", source={"path": str(repo / "wallets.py")}, breakpoints=breakpoints)
    editor.ask("configurationDone")
    thread, *stop = editor.at_next_stop("message.offset()")
    assert stop == ["main", "2"]
    for expected in (["apply", "90"], ["apply", "None"]):
        editor.ask("continue", threadId=thread)
        assert list(editor.at_next_stop("event['amount']")[1:]) == expected


def test_the_state_before_a_step_and_what_it_changed(incident, repo):
    options = "--state", "--at", incident.seq(2), "--matching", "CENTS"
    status, answer = incident.lab.ask("inspect", incident.path, *options, cwd=repo)
    path = "service.py: main().wallets.cents['w-{}']".format
    assert status == 0 and answer["records"][0]["messages"][0]["offset"] == 2
    assert answer["state"]["before"] == [{"path": path(1), "value": "5000"}, {"path": path(2), "value": "1200"}]
    assert [[*it.values()] for it in answer["state"]["changes"]] == [
        [path(1), "5000", "4300"],
        [path(2), "1200", "1900"],
    ]


def test_the_state_that_a_crash_leaves_half_changed(lab):
    recording = lab.record(
        """
        from decimal import Decimal
        def main():
            book = {"seen": set(), "password": "hunter2hunter2", "total": Decimal(0)}
            book["self"] = book
            while True:
                if message := consumer.poll(0.1):
                    book["seen"].add(int(message.value()))
                    book["total"] += Decimal(6) / int(message.value())
        main()
        """,
        (3, 0),
        boom=False,
    )
    state = state_at(recording.fixture, recording.build, recording.fixture.header.failing_step, "book")
    assert {path.partition("book")[2]: value for path, value in state.entries} == {
        "['password']": "***masked***",
        "['total']": "Decimal('2')",
        "['self']": "<the same object as service.py: main().book>",
        "['seen'] has 3": "True",
    }
    assert state.changes == [("service.py: main().book['seen'] has 0", None, "True")]


def test_a_step_that_is_not_there_is_refused(incident, repo):
    status, answer = incident.lab.ask("inspect", incident.path, "--at", 99999, cwd=repo)
    assert status == 2 and "The steps run from" in answer["error"]["hint"]


def test_inspect_prints_how_to_skip_the_message_that_crashes(incident):
    said = incident.lab.kreplay("inspect", incident.path).stdout
    assert "--group=ledger --topic=wallet.events:0 --reset-offsets --to-offset=8 --execute" in said


def test_a_recorded_group_stays_one_word_of_the_command():
    group = "a b; echo '$(x)'"
    fixture = made([step(4)], prologue=[Call("kafka", "consumer", json.dumps({"group.id": group}), "0")])
    assert f"--group={group}" in shlex.split(*skip_commands(fixture))
    assert skip_commands(replace(fixture, id="a").derive(fixture.steps, 0, "shrunk")) == []
