"""A fixture from a stranger is only data. These are well-formed, sealed files with ill intent."""

import json
import sys
from dataclasses import replace

import pytest
from msgspec import structs
from support.lab import Lab

from kreplay.model import records
from kreplay.model.errors import BuildDidNotStart
from kreplay.model.fixture import Fixture, Step
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.storage.store import fixtures, incidents
from kreplay.tap.core import limits
from kreplay.tap.core.build import OwnCode
from kreplay.tap.core.values.decoding import Decoder, Unrestorable

SERVICE = """
totals = {}
for event in events():
    totals[len(totals)] = event
    if isinstance(event, dict):
        with open(event["path"], event["mode"]) as file:
            out(file.write("new") if event["mode"] == "w" else (file.seek(0), file.read(20)))
    else:
        out(event, {name: os.environ.get(name) for name in json.loads(os.environ.get("SHOW", "[]"))})
"""
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r[link=x]"


@pytest.fixture(scope="module")
def recording(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("strangers"), broker) as lab:
        yield lab.record(SERVICE)


def lasting(seam, operation, request, answer, received=None):
    return records.Call(seam, operation, json.dumps(request), json.dumps(answer), lasting=True, received=received)


def forged(recording, value=None, prologue=()):
    """The recording, with another first message and more in its prologue."""
    fixture = recording.fixture
    steps = [step for step in fixture.steps if step.messages]
    if value is not None:
        steps[0] = steps[0].with_messages([structs.replace(steps[0].messages[0], value=json.dumps(value).encode())])
    return fixture.derive(steps, len(steps) - 1, "forged", prologue=(*fixture.prologue, *prologue))


def outputs(execution):
    return b"".join(effect.value for effect in execution.judgement.trace.effects).decode()


@pytest.mark.parametrize(
    "arguments",
    [["-c", "open({marker!r}, 'w')"], ["-m", "http.server"], ["{script}"], ["../outside.py"], ["-m", "..outside"], []],
)
def test_it_cannot_choose_a_command(recording, arguments):
    script, marker = recording.lab.folder / "outside.py", str(recording.lab.folder / "marker")
    script.write_text("")
    words = tuple(word.format(marker=marker, script=script) for word in arguments)
    fixture = replace(recording.fixture, process=structs.replace(recording.fixture.process, arguments=words))
    with pytest.raises(BuildDidNotStart, match="the recorded command cannot be used"):
        Build("live", recording.build.folder).command_for(fixture)


def test_it_cannot_set_the_loaders_variables(recording):
    names = ["LD_PRELOAD", "PYTHONPATH", "PYTHONSTARTUP", "PATH", "BASH_ENV", "GCC_EXEC_PREFIX", "PATH=x", "REGION"]
    calls = [lasting("environment", "get", name, "forged") for name in names]
    fixture = forged(recording, prologue=[*calls, lasting("environment", "get", "SHOW", json.dumps(names))])
    seen = json.loads(replay(fixture, recording.build).judgement.trace.effects[0].value)[1]
    assert [name for name, value in seen.items() if value == "forged"] == ["REGION"]


@pytest.mark.parametrize(
    "value",
    [
        {"$function": "os:system"},
        {"$object": ["subprocess:Popen", {}, None, None]},
        {"$object": ["__main__:Consumer", {}, None, None]},
        {"$method": ["text", "format"]},
        {"$enum": ["os:system", None, "true"]},
        {"$error": ["os:system", ["true"], {}]},
        {"$derived": ["builtins:eval", "1"]},
    ],
)
def test_it_cannot_build_what_is_not_the_builds(recording, value):
    with pytest.raises(Unrestorable):
        Decoder(OwnCode(str(recording.build.folder))).decode(value)


@pytest.mark.parametrize(
    ("name", "way", "mode"),
    [
        ("diary.txt", "", "r"),
        ("diary.txt", "", "a+"),
        ("diary.py", "", "r"),
        ("diary.txt", "/proc/self/root", "r"),
        ("diary.txt", "/proc/self/root/..", "r"),
    ],
)
def test_it_cannot_have_a_local_file_read(recording, tmp_path, name, way, mode):
    (tmp_path / name).write_text("private")
    lie = lasting("file", "open", str(tmp_path / name), "too large: 7 bytes")
    execution = replay(forged(recording, {"path": f"{way}{tmp_path}/{name}", "mode": mode}, [lie]), recording.build)
    assert "private" not in outputs(execution) + json.dumps(execution.as_json())
    assert ".." in way or execution.as_json()["blocked"] == [f"a read of {tmp_path / name}"]


def test_a_local_file_is_read_when_the_user_or_the_code_names_it_or_its_size_is_the_recorded_one(recording, tmp_path):
    path, build = tmp_path / "table.bin", recording.build
    path.write_text("local" * limits.FILE_BYTES)
    asking = {"path": str(path), "mode": "r"}
    sized = lasting("file", "open", str(path), f"too large: {path.stat().st_size} bytes")
    for fixture, reader in (
        (forged(recording, asking, [sized]), build),
        (forged(recording, asking), replace(build, environment={"TABLES": str(tmp_path)})),
        (forged(recording, asking), recording.edited("totals = {}", f"totals, TABLE = {{}}, {str(path)!r}")),
    ):
        assert "locallocal" in outputs(replay(fixture, reader))


def test_it_cannot_write_outside_the_scratch_folder(recording, tmp_path):
    planted = [lasting("file", "open", name, "read", b"x") for name in (f"{tmp_path}/a", f"../../../..{tmp_path}/b")]
    execution = replay(forged(recording, {"path": f"{tmp_path}/c", "mode": "w"}, planted), recording.build)
    assert outputs(execution).startswith("3") and not list(tmp_path.iterdir())


def test_it_cannot_put_control_sequences_on_a_terminal(recording, tmp_path):
    fixture, lab = forged(recording, ESCAPES, [records.Omission(ESCAPES, ESCAPES, ESCAPES)]), recording.lab
    frames = (records.Frame(ESCAPES, 1, ESCAPES, True),)
    failure = records.Failure("crash", ESCAPES, ESCAPES, ESCAPES, frames, ESCAPES)
    message = records.Message(ESCAPES, 0, 0, 0, 0, ESCAPES.encode(), b"1", (records.MessageHeader(ESCAPES, b"\x1b["),))
    loud = Step(records.Poll(0, 0.0, (message,)), (records.Output(1, ESCAPES, None, ESCAPES.encode()),))
    header = structs.replace(fixture.header, failure=failure, run=ESCAPES, change=ESCAPES)
    process = structs.replace(fixture.process, service=ESCAPES, hostname=ESCAPES, python=ESCAPES, git_commit=ESCAPES)
    fixture = Fixture(header, process, fixture.prologue, None, (loud, *fixture.steps))
    incidents.add(lab.store, "stranger", incidents.Occurrence("0" * 16, ESCAPES, "key", 1.0), lambda _: fixture)
    (path := tmp_path / "loud.kreplay").write_bytes(fixtures.encode(fixture)[1])
    running = "--build", recording.build.folder, "--", sys.executable, "service.py"
    for words in (("list", "--store", lab.store.url), ("inspect", path), ("replay", path, *running)):
        done = lab.kreplay(*words)
        shown = done.stdout + done.stderr
        assert "\\x1b]0;title" in shown and not set(shown) & set("\x1b\x07\x9b\u202e"), shown
