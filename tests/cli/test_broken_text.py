"""Half of a surrogate pair, wherever a service can put one, goes through every command."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.studio import serve

from kreplay.model import text

SERVICE = """
import kreplay, logging
totals = {}

@kreplay.effect
def look_up(name):
    return {name: name}

for event in events():
    name = event["name"]
    totals[name] = totals.get(name, 0) + 1
    for refused in ({"value": name}, {"key": name}, {"topic": name}):
        try:
            producer.produce(**{"topic": OUT, **refused})
        except UnicodeError:
            pass
    out({name: totals[name], "found": look_up(name), "version": 1})
    if event["amount"] is None:
        raise ValueError(name)
"""
HALF = "\ud83d"


def test_every_command_takes_it(lab):
    feed = [{"name": f"cut {HALF}", HALF: n, "amount": n if n < 5 else None} for n in range(6)]
    recording = lab.record(SERVICE, feed, "--window", 2, boom=False)
    old, [incident] = recording.build.folder, lab.incidents()
    (old / "caf\udce9.py").write_text("")
    new = recording.edited("raise ValueError(name)", "pass").folder
    changed = recording.edited("{name: totals[name]", "{name: 0").folder
    case = ["--build", old, "--why", "caf\udce9", "--owner", "us", "--no-redact", "--no-shrink"]
    commands = [
        (0, "inspect", "--state", "--build", old),
        (0, "show"),
        (1, "replay", "--build", changed, "--outputs", "out.jsonl", "--show-log"),
        (None, "diff", "--old", old, "--new", new, "--budget", 30, "--html", "report.html", "--save", "saved"),
        (0, "shrink", "--build", old, "--output", "small.kreplay", "--budget", 20),
        (0, "redact", "--field", "name", "--output", "redacted.kreplay"),
    ]
    env = {"KREPLAY_REDACTION_KEY": "k" * 32, "KREPLAY_TRACEBACK": "1"}
    for status, verb, *options in commands:
        done = lab.kreplay(verb, incident["uri"], "--json", *options, env=env)
        assert done.returncode in ((0, 1) if status is None else (status,)) and not done.stderr, verb + done.stderr
        assert "error" not in msgspec.json.decode(done.stdout)  # which refuses a lone surrogate
    shown = lab.kreplay("replay", incident["uri"], "--build", changed, env={"PYTHONIOENCODING": "latin-1"})
    assert "ValueError: cut \\ud83d" in shown.stdout and "value.cut \\ud83d" in shown.stdout
    assert lab.kreplay("export", incident["uri"]).returncode == 0
    added = lab.kreplay("library", "add", incident["uri"], *case, cwd=old, env=env)
    assert added.returncode == 0, added.stderr
    ran = lab.kreplay("library", "run", "--junit", "report.xml", "--markdown", "report.md", cwd=old, env=env)
    assert (ran.returncode, ran.stderr) == (1, "")
    studio = serve(lab, {})
    assert msgspec.json.decode(studio.get(f"/fixtures/{incident['id']}/records").body)["items"]
    for page in ("/", f"/fixtures/{incident['id']}"):
        assert "cut \\ud83d" in studio.send("GET", page).body.decode()


@given(st.binary())
def test_exact_text_gives_back_its_bytes(data):
    assert text.encode_exactly(text.decode_exactly(data)) == data


@pytest.mark.parametrize(("string", "encoded"), [(f"é{HALF}\udcff", b"\xc3\xa9\\ud83d\xff"), ("\udc7f", b"\\udc7f")])
def test_a_surrogate_that_stands_for_no_byte_is_spelled_out(string, encoded):
    assert text.encode_exactly(string) == encoded
