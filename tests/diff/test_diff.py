"""`diff` and `shrink` on tiny services."""

import functools
import json
import shlex

import pytest
from support.interpreters import python_with

from kreplay.diff import diff as diff_module
from kreplay.diff.shrink import NothingToShrink, shrink
from kreplay.model.rules import Rules
from kreplay.replay.execution import replay
from kreplay.storage.store import fixtures

SERVICE = """
def handle(event):
    pass  # the fix
    total = event["net"] + event["tax"]
    out(event["kind"].upper(), total)

for event in events():
    handle(event)
"""
FEED = [{"kind": ["sale", "refund"][n % 2], "net": n, "tax": n % 3} for n in range(12)]
BAD = {"kind": "sale", "net": None, "tax": 1}
NUMBERS = 'all(type(event.get(name)) is int for name in ("net", "tax"))'

# The numbered variants are enough here. test_search.py goes further.
diff = functools.partial(diff_module.diff, budget=80)


def check(recording, fix, budget=80, **options):
    new = recording.edited("pass  # the fix", fix)
    return diff(recording.fixture, recording.build, new, budget=budget, **options).as_json()


@pytest.fixture
def recording(lab):
    return lab.record(SERVICE, [*FEED, BAD], boom=False)


def test_an_honest_fix_is_fixed_and_other_bugs_are_listed_apart(recording):
    report = check(recording, f"if not {NUMBERS}: return out('refused')\n    event['kind'].upper()")
    variants = report["variants"]
    assert report["text"] == "fixed" and 10 <= variants["reproducing"] == variants["passing"]
    assert report["warnings"] == report["silently_dropped"] == []
    careless = check(recording, f"if not {NUMBERS}: return out(event['kind'])")
    assert careless["text"] == "fixed"
    assert 'failing message: "kind" removed' in [bug["change"] for bug in careless["other_bugs"]]


@pytest.mark.parametrize(
    ("guard", "gap"),
    [
        ('event.get("net") is None', 'null in "tax" instead of "net"'),
        (f'event.get("kind") == "sale" and not {NUMBERS}', '"kind" "sale" → "refund"'),
    ],
)
def test_a_partial_fix_is_rejected_with_the_variant_in_words(recording, guard, gap):
    report = check(recording, f"if {guard}: return out('refused')")
    first = report["variants"]["failed"][0]
    assert report["text"] == f"variant_failed({first['number']})@{first['failure']['at']['seq']}"
    assert first["change"] == f"failing message: {gap}"


def test_other_verdicts(recording):
    refuse = f"if not {NUMBERS}: return"
    assert check(recording, "pass")["verdict"] == "still_failing"
    assert check(recording, 'if not event["net"]: return')["text"].startswith("regressed@")
    assert check(recording, refuse, budget=9)["text"] == "unverified"
    assert check(recording, f"{refuse}\n    assert event['kind'] == 'sale' or event['net'] % 2")["text"].startswith(
        "regressed("
    )
    assert check(recording, f"if not {NUMBERS}: sys.exit()")["verdict"] == "variant_failed"
    fixed = recording.edited("pass  # the fix", refuse)
    report = diff(recording.fixture, fixed, fixed).as_json()
    assert (report["verdict"], report["variants"]["generated"]) == ("not_reproduced", 0)


def test_silent_drops_and_changes_of_behaviour_do_not_block(recording):
    repeats = "vars(handle).setdefault(str(event), event) is not event"
    report = check(recording, f"if not {NUMBERS} or {repeats}: return")
    assert report["verdict"] == "fixed"
    assert "no output and no log line" in report["warnings"][0] and report["silently_dropped"]
    assert report["behaviour_changes"][0]["difference"]["fields"][0]["actual"] == "(absent)"


def test_a_failing_variant_can_be_replayed_by_number_or_saved(lab, recording):
    narrow = recording.edited("pass  # the fix", 'if event.get("net") is None: return out(0)')
    honest = recording.edited("pass  # the fix", f"if not {NUMBERS}: return out(0)")
    uri, other = lab.incidents()[0]["uri"], shlex.join([python_with("confluent-kafka"), "service.py"])
    builds = ["--old", recording.build.folder, "--new", narrow.folder, "--new-command", other]
    shown = lab.kreplay("diff", uri, *builds, "--save", "failing").stdout
    suggested = shlex.split(shown.rpartition("Next: kreplay ")[2])
    assert "smallest input" in shown and suggested[0] == "replay"
    assert lab.ask(*suggested)[1]["verdict"] == "still_failing"
    saved = next((lab.folder / "failing").iterdir())
    verdicts = [lab.ask("replay", saved, "--build", build.folder)[1]["verdict"] for build in (narrow, honest)]
    assert verdicts == ["still_failing", "fixed"]
    assert fixtures.read(saved).header.origin == recording.fixture.id


BATCHES = """
def convert(batch):
    return [100 // event["n"] for event in batch]

while True:
    for value in convert([json.loads(message.value()) for message in consumer.consume(50, 1)]):
        out(value)
"""


def test_the_healthy_messages_of_a_failing_batch_must_survive(lab):
    recording = lab.record(BATCHES, [{"n": n, "note": "x" * 20} for n in (*range(1, 9), 0, 7, 5)], boom=False)
    honest = recording.edited("in batch]", 'in batch if event["n"]]')
    careless = recording.edited("    return [", '    return [] if not all(event["n"] for event in batch) else [')
    assert diff(recording.fixture, recording.build, honest).verdict.word == "fixed"
    assert diff(recording.fixture, recording.build, careless).verdict.word == "regressed"
    [step] = shrink(recording.fixture, recording.build).fixture.steps
    assert [message.value for message in step.messages] == [b'{"n": 0}']


@pytest.mark.parametrize(("runaway", "kind"), [("while True: pass", "hang"), ("bytearray(1 << 40)", "crash")])
def test_a_variant_that_runs_away_is_stopped(recording, runaway, kind):
    fix = f"if event.get('tax') is None:\n        {runaway}\n    if not {NUMBERS}: return"
    report = check(recording, fix, budget=30, hang_after=1)
    assert report["variants"]["failed"][0]["failure"]["kind"] == kind


STATEFUL = """
states = {}
for event in events():
    time.sleep(float(os.environ.get("PACE", 0)))
    assert (states.get(event["id"]), event["to"]) != ("closed", "paid"), "paid after closing"
    states[event["id"]] = event["to"]
    out(len(states))
"""


def history(length):
    feed = [{"id": f"a{n}", "to": "open", "memo": "nothing to see"} for n in range(length)]
    feed[5] = {"id": "x9", "to": "closed", "memo": "nothing to see"}
    return [*feed, {"id": "x9", "to": "paid", "memo": "nothing to see"}]


@pytest.mark.parametrize("window", [1000, 6])
def test_a_fix_for_the_incidents_own_entity_is_partial(lab, window):
    recording = lab.record(STATEFUL, history(70), "--window", window, boom=False, env={"PACE": "0.015"})
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    guard = "    if {}: continue\n    assert ("
    narrow = recording.edited("    assert (", guard.format('event.get("id") == "x9" and "x9" in states'))
    [failed] = diff(recording.fixture, recording.build, narrow).as_json()["variants"]["failed"]
    assert failed["change"] == '"x9" is "x0" throughout'
    honest = recording.edited("    assert (", guard.format('states.get(event["id"]) == "closed"'))
    assert diff(recording.fixture, recording.build, honest).verdict.word == "fixed"


def test_shrinking_keeps_the_earlier_message_that_matters(lab):
    recording = lab.record(STATEFUL, history(300), boom=False)
    shrunk = shrink(recording.fixture, recording.build)
    values = [json.loads(message.value) for step in shrunk.fixture.steps for message in step.messages]
    assert values == [{"id": "x9", "to": "closed"}, {"id": "x9", "to": "paid"}]
    assert shrunk.minimal and shrunk.fixture.header.origin == recording.fixture.id
    fixed = recording.edited('("closed", "paid")', "()")
    assert [replay(shrunk.fixture, it).verdict.word for it in (recording.build, fixed)] == ["still_failing", "fixed"]
    with pytest.raises(NothingToShrink):
        shrink(recording.fixture, fixed)


def test_shrinking_simplifies_the_snapshot(lab):
    recording = lab.record(STATEFUL, history(70), "--window", 6, boom=False, env={"PACE": "0.015"})
    small = shrink(recording.fixture, recording.build).fixture
    assert (small.start, small.message_count) == ("snapshot", 1)
    assert "x9" in small.snapshot.state_json and "a1" not in small.snapshot.state_json
    assert replay(small, recording.build).verdict.word == "still_failing"


def test_a_variant_can_be_declared_out_of_bounds(recording):
    report = check(recording, 'if event.get("net") is None: return out(0)', rules=Rules(["variant:failing message"]))
    assert (report["verdict"], report["rules"]) == ("fixed", ["variant:failing message"])


def test_a_field_that_is_missing_on_the_incidents_line_is_another_bug(lab):
    body = 'RATES = {"a": 1, "b": 2}\nfor event in events():\n    out(RATES[event["code"]], event.get("n"))'
    recording = lab.record(body, [{"code": "ab"[n % 2] if n < 12 else "c", "n": n} for n in range(13)], boom=False)
    report = diff(
        recording.fixture, recording.build, recording.edited('RATES[event["code"]]', 'RATES.get(event["code"])')
    )
    assert report.verdict.word == "fixed"
    assert 'failing message: "code" removed' in [bug["change"] for bug in report.as_json()["other_bugs"]]


def test_a_service_may_go_on_dead_lettering_nonsense(lab):
    body = """
        for message in messages():
            try:
                event = json.loads(message.value())
                out(float(event["price"]), event["item"])
            except Exception:
                producer.produce(OUT + ".dlq", message.value())
    """
    feed = [{"item": f"i{n}", "price": f"{n + 1}.50" if n < 12 else "3,25"} for n in range(13)]
    recording = lab.record(body, feed, "--dead-letter", "*.dlq", boom=False)
    fixes = ('str(event["price"]).replace(",", ".")', 'str(event["price"]).replace("3,25", "3.25")')
    builds = [recording.edited('event["price"]', fix) for fix in fixes]
    assert [diff(recording.fixture, recording.build, it).verdict.word for it in builds] == ["fixed", "variant_failed"]
