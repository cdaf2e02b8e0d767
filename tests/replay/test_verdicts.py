"""Each verdict of `kreplay replay`, and what is said with it."""

import base64
import dataclasses
import json
import shlex
import signal
import subprocess
import sys
import time

import pytest
from support.lab import KREPLAY, PRELUDE
from support.servers import wait_for

from kreplay.model.records import SEAM_FAULT, Omission
from kreplay.replay.execution import replay

SERVICE = """
def fee(event):
    return 100 // event["amount"]

for event in events():
    producer.produce(OUT, json.dumps({"fee": fee(event), "tags": ["a", "b"]}), "k", headers={"version": "1"})
    producer.flush()
"""
GUARD = ('100 // event["amount"]', 'event["amount"] and 100 // event["amount"]')


@pytest.fixture
def recording(lab):
    return lab.record(SERVICE, [{"amount": n} for n in (5, 4, 0)], boom=False)


def test_verdicts(recording):
    last = recording.fixture.describe_failure()["at"]["seq"]
    first = next(recording.fixture.seq_of(n) for n, step in enumerate(recording.fixture.steps) if step.messages)
    builds = {
        f"still_failing@{last}": ("fee(", "charge("),
        "fixed": GUARD,
        f"new_failure@{last}": ("    return 100", '    assert event["amount"]\n    return 100'),
        f"diverged@{first}": (*GUARD, '"b"', '"c"'),
        f"nondeterministic@{first}": (*GUARD, '"b"', "__import__('posix').urandom(8).hex()"),
        f"incomplete@{first}": ("    return 100", "    consumer.position([])\n    return 100"),
        f"new_failure@{first}": ("    return 100", "    sys.exit()\n    return 100"),
    }
    assert [recording.replay(recording.edited(*edit)).verdict.text for edit in builds.values()] == list(builds)


def test_a_failure_that_the_recording_does_not_explain_is_not_reproduced(lab):
    body = "for event in events():\n    out(event)\n    assert event < 3 or not os.path.exists('/proc/self/fd/999')"
    recording = lab.record("os.dup2(2, 999) if 'KREPLAY_LAUNCH' in os.environ else 0\n" + body, boom=False)
    (recording.build.folder / "service.log").write_text("a file that the run never used changes nothing")
    assert recording.replay().verdict.text == "not_reproduced"


def test_runs_says_how_often_a_flaky_failure_shows(lab, recording):
    flaky = recording.edited(
        '100 // event["amount"]', '100 // (event["amount"] or __import__("posix").urandom(1)[0] % 2)'
    )
    uri = lab.incidents()[0]["uri"]
    report = lab.ask("replay", uri, "--build", flaky.folder, "--runs", 24)[1]
    assert report["verdict"] == "nondeterministic" and report["failure"]["type"] == "ZeroDivisionError"
    assert 0 < report["runs"]["failing"] < report["runs"]["total"] == 24
    assert "failed in 3 of 3" in lab.kreplay("replay", uri, "--build", recording.build.folder, "--runs", 3).stdout


def test_the_first_difference_is_shown_field_by_field(lab, recording):
    build = recording.edited(*GUARD, '"b"]', '"c"], "new": None', '"1"', '"2"')
    done = lab.kreplay("replay", lab.incidents()[0]["uri"], "--build", build.folder)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert ["value.tags[1]", '"b"', '"c"'] in rows and ["value.new", "(absent)", "null"] in rows
    assert ["header", "version", '"1"', '"2"'] in rows
    suggested = shlex.split(done.stdout.partition("If that is harmless: ")[2].splitlines()[0])
    assert lab.ask("replay", lab.incidents()[0]["uri"], "--build", build.folder, *suggested)[1]["verdict"] == "fixed"


def test_allowed_differences_are_named_when_used(lab, recording):
    build = recording.edited(*GUARD, '"b"', '"c"', '"1"}', '"2", "traceparent": "x"}')
    assert recording.replay(build, allow=["field:tags"]).verdict.word == "diverged"
    config = '\ufeff[tool.kreplay]\r\nAllow = [" Header: Version ", "topic:other"]\r\n'
    (lab.folder / "pyproject.toml").write_bytes(config.encode())
    status, report = lab.ask("replay", lab.incidents()[0]["uri"], "--build", build.folder, "--allow", "field:tags[*]")
    assert (status, report["outputs"]["allowed"], report["outputs"]["identical"]) == (0, 2, 0)
    assert sorted(report["rules"]) == ["field:tags.*", "header:traceparent", "header:version"]


def test_logging_the_exception_is_a_failure_unless_allowed(recording):
    catching = '    try: return 100 // event["amount"]\n    except Exception: __import__("logging").exception("bad")'
    build = recording.edited('    return 100 // event["amount"]', catching)
    report = recording.replay(build).as_json()
    assert (report["verdict"], report["failure"]["kind"]) == ("new_failure", "logged_error")
    assert "--allow failure:logged_error" in report["notes"][0]
    assert recording.replay(build, allow=["failure:logged_error"]).verdict.text == "fixed"


def test_outputs_file(lab, recording):
    lab.ask("replay", lab.incidents()[0]["uri"], "--build", recording.build.folder, "--outputs", "out.jsonl")
    rows = [json.loads(line) for line in (lab.folder / "out.jsonl").read_text().splitlines()]
    replayed = [(row["topic"], base64.b64decode(row["key"]), base64.b64decode(row["value"])) for row in rows]
    assert replayed == [(it.topic(), it.key(), it.value()) for it in lab.read(lab.out)] != []


@pytest.fixture
def git(lab):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return lambda *words: subprocess.check_output(["git", *identity, *words], cwd=lab.folder, text=True)


def test_a_git_revision_gets_ignored_files_and_names_other_missing_ones(lab, git):
    files = {".env": "RATE=3", "rates.json": "[1]", ".gitignore": ".env"}
    body = 'settings = open(".env").read(), open("rates.json").read()\nfor event in events(): out(settings)'
    folder, uri = lab.record(body, files=files).build.folder, lab.incidents()[0]["uri"]
    git("init", "-q"), git("add", folder / "service.py", folder / ".gitignore"), git("commit", "-qm", "the service")
    status, answer = lab.ask("replay", uri, "--build", "git:HEAD", cwd=folder)
    assert status == 3 and answer["error"]["hint"].startswith("It lacks rates.json,")
    git("add", folder / "rates.json"), git("commit", "-qm", "its rates")
    report = lab.ask("replay", uri, "--build", "git:HEAD", cwd=folder)[1]
    assert (report["verdict"], report["changed"]) == ("still_failing", [])


def test_git_revisions_leave_the_working_tree_alone(lab, recording, git):
    folder, uri = recording.build.folder, lab.incidents()[0]["uri"]
    git("init", "-q"), git("add", folder / "service.py"), git("commit", "-qm", "the bug")
    (folder / "service.py").write_text(recording.source.replace(*GUARD))
    before = git("status", "--porcelain", folder), (lab.folder / ".git" / "index").read_bytes()
    assert lab.ask("replay", uri, "--build", "git:HEAD", cwd=folder)[1]["verdict"] == "still_failing"
    assert lab.ask("replay", uri, cwd=folder)[1]["verdict"] == "fixed"
    report = lab.ask("diff", uri, cwd=folder)[1]
    assert (report["old"]["verdict"], report["new"]["verdict"]) == ("still_failing", "fixed")
    assert before == (git("status", "--porcelain", folder), (lab.folder / ".git" / "index").read_bytes())
    status, answer = lab.ask("replay", uri, "--build", "git:nothing", cwd=folder)
    assert (status, answer["error"]["code"]) == (10, "not_found")


def test_another_error_of_the_same_type_is_a_new_failure(lab):
    body = """
    def price(event):
        return [event[name] for name in ("amount", "currency")]

    for event in events():
        out(price(DEFAULTS | event))
    """
    recording = lab.record(body, [{"amount": 1, "currency": "EUR"}, {}], boom=False, prelude=PRELUDE + "DEFAULTS = {}")
    moved = recording.replay(recording.edited("def price", "\n\n# a comment\ndef price"))
    further = recording.replay(recording.edited("DEFAULTS = {}", "DEFAULTS = {'amount': 0}"))
    assert (moved.verdict.word, further.verdict.word) == ("still_failing", "new_failure")
    assert moved.verdict.seq == further.verdict.seq and "KeyError: 'amount'" in further.judgement.notes[0]


def test_a_fault_in_the_tap_is_never_blamed_on_the_build(recording):
    def verdicts_after_a_fault_in(seam):
        fault = Omission(SEAM_FAULT, seam, "kreplay stopped recording it")
        fixture = dataclasses.replace(recording.fixture, prologue=(*recording.fixture.prologue, fault))
        return [replay(fixture, build).as_json() for build in builds]

    failing_earlier = ("    return 100", "    sys.exit(3)\n    return 100")
    builds = [recording.build, *(recording.edited(*it) for it in (GUARD, (*GUARD, '"b"', '"c"'), failing_earlier))]
    as_recorded, *others = verdicts_after_a_fault_in("http")
    assert as_recorded["verdict"] == "still_failing"
    assert [(it["verdict"], it["needed"]) for it in others] == [
        ("incomplete", "what kreplay failed to record: http")
    ] * 3
    words = [it["verdict"] for it in verdicts_after_a_fault_in("snapshots")]
    assert words == ["still_failing", "fixed", "diverged", "new_failure"]


def test_a_pass_says_what_it_compared_and_strict_refuses_one_that_compared_nothing(lab, recording):
    fixed = ["--build", recording.edited(*GUARD).folder]
    status, report = lab.ask("replay", lab.incidents()[0]["uri"], *fixed, "--strict")
    assert (status, report["unchecked"]) == (0, []) and "2 recorded outputs" in report["meaning"]

    lab.ask("capture", "--bootstrap", lab.broker.address, "--topic", lab.into, "--offsets", "0:1", "--store", "topic")
    [capture] = (lab.folder / "topic" / "fixtures").iterdir()
    command = [*(f"--env={name}={value}" for name, value in lab.env.items()), "--", sys.executable, "service.py"]
    done = lab.kreplay("replay", capture, *fixed, *command)
    assert done.returncode == 0 and "no outputs were compared" in done.stdout.splitlines()[0]
    assert "identical" not in done.stdout
    status, report = lab.ask("replay", capture, *fixed, "--strict", *command)
    assert (status, report["verdict"]) == (1, "unverified") and report["unchecked"][0].startswith("the outputs")


def test_a_pass_says_that_a_failing_batchs_outputs_were_not_compared(lab):
    body = """
    while True:
        for message in consumer.consume(3, 30):
            out(6 // json.loads(message.value()))
    """
    recording = lab.record(body, [1, 2, 3, 1, 2, 0], boom=False)
    assert recording.replay().as_json()["unchecked"] == []
    build = recording.edited("6 // json.loads(message.value())", "6 // (json.loads(message.value()) or 1)")
    report = recording.replay(build).as_json()
    assert (report["verdict"], report["outputs"]["compared"]) == ("fixed", 3)
    assert report["unchecked"] == ["the recorded outputs of the failing step, a batch of 3 messages"]
    assert "`kreplay diff` compares them" in report["notes"][0]


@pytest.mark.parametrize(("number", "times"), [(signal.SIGTERM, 1), (signal.SIGTERM, 200), (signal.SIGINT, 200)])
def test_a_signal_stops_the_build_and_removes_its_folder(lab, recording, number, times):
    build = recording.edited("def fee(event):", "def fee(event):\n    print('stuck')\n    while True: pass")
    words = "replay", lab.incidents()[0]["uri"], "--build", build.folder
    command = lab.start("replay", "env", "--default-signal", *KREPLAY, *words)  # a background job ignores SIGINT
    wait_for("the build", lambda: any("stuck" in log.read_text() for log in lab.folder.glob("kreplay-host-*/log")))
    for _ in range(times):
        command.popen.send_signal(number)
        time.sleep(0.001)
    assert command.wait() in (128 + number, -number)  # a late signal meets an interpreter that has no handlers left
    assert ([*lab.folder.glob("kreplay-host-*")], command.log.count("Traceback")) == ([], 0)
