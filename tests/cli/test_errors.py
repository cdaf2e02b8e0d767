"""Bad input gets one line with its cause, the contract's exit status, and never a traceback."""

import io
import json
import os
import re
import subprocess
import sys

import fastavro
import pytest
from support.lab import KREPLAY
from support.samples import fixture_of, message
from support.servers import free_port

from kreplay.cli.main import COMMANDS
from kreplay.model.records import Failure, Gap
from kreplay.storage.store import catalog, fixtures

NOBODY = "127.0.0.1:{port}"
CASES = {
    "a missing fixture": (["inspect", "nothing.kreplay"], 10, "No such file"),
    "an unknown id": (["replay", "abcdef", "--store", "store"], 10, "no fixture abcdef"),
    "a truncated fixture": (["replay", "cut.kreplay"], 11, "cut short"),
    "another kind of file": (["inspect", "notes.txt"], 11, "not a kreplay fixture"),
    "another Avro file": (["inspect", "other.avro"], 11, "not a kreplay fixture"),
    "a fixture with a gap": (["replay", "gap.kreplay"], 11, "lacks records"),
    "a missing build": (["replay", "good.kreplay", "--build", "nowhere"], 10, "no build folder"),
    "a build without the script": (["replay", "good.kreplay"], 3, "service.py is not in the build"),
    "a build that lacks a module": (["replay", "good.kreplay", "--build", "broken"], 3, "No module named 'absent'"),
    "a missing interpreter": (["replay", "good.kreplay", "--", "python9"], 3, "there is no python9"),
    "a command that is not Python": (["replay", "good.kreplay", "--", "true"], 3, "did not load the tap"),
    "a build that never polls": (["replay", "good.kreplay", "--", sys.executable, "-c", ""], 3, "without polling"),
    "a bad rule": (["replay", "good.kreplay", "--allow", "everything"], 2, "is not a rule"),
    "shrinking onto itself": (["shrink", "good.kreplay", "--output", "good.kreplay"], 2, "names the fixture itself"),
    "a setting that is not text": (["capture", "--bootstrap=\udce9", "--topic=t", "--offsets=0"], 2, "not UTF-8"),
    "an unknown option": (["list", "--colour"], 2, "--colour"),
    "a missing store": (["list", "--store", "nowhere"], 10, "no store at"),
    "an unknown kind of store": (["list", "--store", "ftp://x/y"], 2, "no store for ftp://"),
    "an unreachable store": (["list", "--store", "s3://bucket"], 3, "cannot use the store"),
    "an unreachable Redis": (["capture", "--service", "x", "--journal", f"redis://u:hunter2@{NOBODY}"], 3, "Redis"),
}
DAEMONS = {
    "Redis": ["sidecar", "--spool", "spool", "--store", "store", "--journal", f"redis://{NOBODY}"],
    "the store": ["sidecar", "--spool", "spool", "--store", "s3://bucket"],
    "the broker": ["worker", "--bootstrap", NOBODY, "--store", "store", "--build", "one=."],
}


@pytest.fixture
def run(lab):
    good = fixtures.encode(fixture_of([1, 2]))[1]
    other = io.BytesIO()
    fastavro.writer(other, {"type": "record", "name": "Other", "fields": []}, [{}])
    files = {"good.kreplay": good, "cut.kreplay": good[:-30], "notes.txt": b"notes", "other.avro": other.getvalue()}
    files |= {"gap.kreplay": fixtures.encode(fixture_of([1], [Gap(3)]))[1], "broken/service.py": b"import absent"}
    for name, content in files.items():
        (lab.folder / name).parent.mkdir(exist_ok=True)
        (lab.folder / name).write_bytes(content)
    (lab.folder / "store").mkdir(exist_ok=True)
    port = free_port()
    env = {"AWS_ENDPOINT": f"http://127.0.0.1:{port}", "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    return lambda how, words: how(*(word.format(port=port) for word in words), env=env)


@pytest.mark.parametrize("name", CASES)
def test_bad_input(lab, run, name):
    words, status, cause = CASES[name]
    got, answer = run(lab.ask, words)
    assert (got, sorted(answer["error"])) == (status, ["code", "hint", "message"])
    assert cause in answer["error"]["message"] and answer["error"]["hint"]
    assert "\n" not in answer["error"]["message"] and "hunter2" not in str(answer)


@pytest.mark.parametrize("name", DAEMONS)
def test_a_daemon_that_cannot_reach(lab, run, name):
    done = run(lab.kreplay, DAEMONS[name])
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (3, "")
    assert name in line


def test_an_ambiguous_id_lists_the_candidates(lab):
    for name in ("abcd1", "abcd2"):
        lab.store.put(catalog.key_of(name), b"")
    status, answer = lab.ask("inspect", "ABCD", env={"KREPLAY_STORE": lab.store.url})
    assert status == 2 and "abcd1, abcd2" in answer["error"]["message"]


def test_recorded_text_never_steers_the_terminal(lab):
    nasty = "\x1b]0;title\x07\x9b2J\u202e[bold]"
    sample = fixture_of(
        [message(nasty.encode(), headers={nasty: b"1"}, topic=nasty)], failure=Failure("crash", nasty, nasty)
    )
    (lab.folder / "it.kreplay").write_bytes(fixtures.encode(sample)[1])
    shown = lab.kreplay("inspect", "it.kreplay").stdout
    assert shown.replace("\n", "").isprintable() and "\\x1b]0;title" in shown and "[bold]" in shown


def test_inspect_decodes_json_and_pages(lab):
    (lab.folder / "it.kreplay").write_bytes(fixtures.encode(fixture_of([{"n": n} for n in range(50)]))[1])
    pages = [lab.ask("inspect", "it.kreplay", "--page", page, "--page-size", 40)[1] for page in (1, 2)]
    assert [record["seq"] for page in pages for record in page["records"]] == list(range(52))
    assert pages[1]["records"][-1]["messages"][0]["value"]["json"] == {"n": 49}
    assert '{"n": 49}' in lab.kreplay("inspect", "it.kreplay").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_every_option_a_variable(name):
    command = __import__(f"kreplay.cli.{name}", fromlist=["command"]).command
    assert f"kreplay {name}" in command.epilog and command.help
    options = [it for it in command.params if it.param_type_name == "option"]
    assert [it.envvar for it in options] == ["KREPLAY_" + it.opts[0][2:].upper().replace("-", "_") for it in options]


@pytest.mark.parametrize("error", ["KeyError('a payload')", "EOFError('a payload')", "GeneratorExit('a payload')"])
def test_a_bug_has_an_exit_status_of_its_own_and_keeps_the_json_whole(error):
    program = f"""
from kreplay.cli.main import main
from kreplay.storage.store import catalog
def locate(*_): raise {error}
catalog.locate = locate
main()
"""
    done = subprocess.run([sys.executable, "-c", program, "replay", "it", "--json"], capture_output=True, text=True)
    answer = json.loads(done.stdout)["error"]
    assert (done.returncode, answer["code"], done.stderr) == (70, "internal", "")
    assert f"{error.partition('(')[0]} at cli/replay.py:" in answer["message"] and "a payload" not in done.stdout


def test_a_closed_pipe_is_not_taken_for_a_verdict(tmp_path):
    (tmp_path / "it.kreplay").write_bytes(fixtures.encode(fixture_of([1]))[1])
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert subprocess.run([*KREPLAY, "inspect", tmp_path / "it.kreplay"], stdout=closed).returncode == 141


def test_help_lists_every_command_under_a_task(lab):
    listed = lab.kreplay("--help").stdout.partition("\nCommands:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^  ([a-z]+)", listed, re.MULTILINE) == list(COMMANDS)
    assert listed.index("Check a fix\n") < listed.index("  diff") < listed.index("Share a fixture\n")
