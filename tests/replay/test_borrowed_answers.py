"""A request that a fix has changed gets the recorded request's answer, which the real server might not give."""

from support.dependencies import Server

from kreplay.model.comparison import differences_in_step
from kreplay.model.records import Call
from kreplay.model.rules import Rules

SERVICE = """
import logging, urllib.request

for event in events():
    request = {"amount": event}
    with urllib.request.urlopen(os.environ["URL"] + "/plain", json.dumps(request).encode()) as response:
        assert event < 3, "no quote in the answer"
"""
ADDS_A_FIELD = ('{"amount": event}', '{"amount": event} | ({"currency": "EUR"} if event == 3 else {})')


def test_a_failure_after_a_borrowed_answer_is_incomplete_and_shows_the_request(lab):
    recording = lab.record(SERVICE, boom=False, env={"URL": Server(lab).url})
    failing = recording.fixture.describe_failure()["at"]["seq"]
    changed = recording.edited(*ADDS_A_FIELD)
    report = recording.replay(changed).as_json()
    assert (report["text"], report["failure"]["type"]) == (f"incomplete@{failing}", "AssertionError")
    assert report["borrowed"][0]["fields"] == [{"field": "body.currency", "expected": "(absent)", "actual": '"EUR"'}]
    assert "http POST" in report["needed"]
    shown = lab.kreplay("replay", lab.incidents()[0]["uri"], "--build", changed.folder).stdout
    assert ["body.currency", "(absent)", '"EUR"'] in [line.split() for line in shown.splitlines()]

    assert recording.replay(changed, allow=["field:currency"]).verdict.word == "still_failing"
    passes = recording.replay(recording.edited(*ADDS_A_FIELD, "event < 3", "True")).judgement
    assert passes.verdict.word == "fixed" and passes.borrowed and passes.unchecked()
    logs_first = "    if event == 3: logging.error('odd', exc_info=KeyError())\n    request = "
    earlier = recording.edited(*ADDS_A_FIELD, "event < 3", "True", "    request = ", logs_first)
    assert recording.replay(earlier).verdict.text == f"new_failure@{failing}"


def test_a_difference_late_in_a_long_body_stays_in_view():
    recorded, sent = (Call("http", "POST", "{}", sent=("é" * 500 + end).encode()) for end in ("&a=1", "&a=1&b=2"))
    [difference] = differences_in_step(0, [recorded], [sent], Rules())
    assert difference.fields[0].expected.endswith('é&a=1"') and difference.fields[0].actual.endswith('é&a=1&b=2"')
