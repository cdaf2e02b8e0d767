"""The cause, the search and the report of `diff`, on tiny services. The planted bugs cover many more kinds of fix."""

import shlex
import time

import pytest

from kreplay.diff import search, trial
from kreplay.diff.diff import diff
from kreplay.model import limits
from kreplay.model.rules import Rules

SERVICE = """
def handle(event):
    pass  # the fix
    out(event["net"] + 1, event["name"].upper())
    if event["kind"] == "gift":
        if event["size"] > 500:
            out(event["net"] * 2)

for event in events():
    handle(event)
"""
FEED = [{"kind": ["sale", "refund"][n % 2], "net": n, "size": n, "name": f"n{n}"} for n in range(1, 13)]
BAD = {"kind": "sale", "net": None, "size": 1, "name": "n13"}
HONEST = "pass  # the fix", "if event['net'] is None: return out('refused')"
PARTIAL = 'out(event["net"] + 1', 'out((event["net"] or 0) + 1'


@pytest.fixture
def recording(lab):
    return lab.record(SERVICE, [*FEED, BAD], boom=False)


def check(recording, *fix, budget=40, **options):
    return diff(recording.fixture, recording.build, recording.edited(*fix), budget=budget, **options).as_json()


def test_a_branch_behind_two_constants_is_found_whatever_the_cores(recording, monkeypatch):
    reports = []
    for cores in (1, 4):
        monkeypatch.setattr(trial, "cores", lambda cores=cores: cores)
        reports.append(check(recording, *PARTIAL, budget=1000))
    report, [find] = reports[0], reports[0]["finds"]
    assert (report["variants"], report["finds"]) == (reports[1]["variants"], reports[1]["finds"])
    assert report["text"].startswith("variant_failed(find-1)@")
    assert [(field["field"], field["value"]) for field in report["cause"]["fields"]] == [("net", "null")]
    assert (find["number"], find["messages"]) == (None, 1)
    assert '"kind": "gift"' in find["input"][0] and "* 2" in find["traceback"]
    assert sum(report["variants"]["findings"].values()) == report["variants"]["generated"] < 1000


def test_a_find_is_saved_with_its_command_and_becomes_a_library_case(lab, recording):
    partial, honest = recording.edited(*PARTIAL), recording.edited(*HONEST)
    command = "diff", lab.incidents()[0]["uri"], "--old", recording.build.folder, "--new", partial.folder
    assert "--no-redact" in lab.ask(*command, "--emit-tests", "cases")[1]["error"]["hint"]
    shown = lab.kreplay(*command, "--emit-tests", "cases", "--no-redact").stdout
    assert shown.splitlines()[1].startswith('cause  "net" is null')
    _, replayed = lab.ask(*shlex.split(shown.rpartition("Next: kreplay ")[2]))
    assert (replayed["failure"]["type"], replayed["messages"]) == ("TypeError", 1)
    assert (lab.folder / ".kreplay" / "finds" / ".gitignore").read_text() == "*\n"
    assert lab.kreplay("library", "run", "--library", "cases").returncode == 1
    (partial.folder / "service.py").write_text((honest.folder / "service.py").read_text())
    assert lab.kreplay("library", "run", "--library", "cases").returncode == 0


def test_weaknesses_and_untaken_branches_count_only_under_strict(recording):
    fix = HONEST[0], HONEST[1] + "\n    if hash(event['net']) == 0.5:\n        return"
    report = check(recording, *fix)
    assert report["verdict"] == "fixed"
    assert "AttributeError" in [bug["failure"]["type"] for bug in report["other_bugs"]]
    assert [(it["code"], it["what"]) for it in report["untaken_branches"]] == [
        ("if hash(event['net']) == 0.5:", "never true")
    ]
    assert check(recording, *fix, strict=True)["verdict"] == "variant_failed"
    assert check(recording, *fix, strict=True, rules=Rules(["variant:message"]))["verdict"] == "unverified"


def test_a_fix_may_log_the_message_that_crashed_but_not_healthy_ones(recording):
    log = "import logging\n    if {}: return logging.error('bad event', exc_info=ValueError())"
    report = check(recording, HONEST[0], log.format("event['net'] is None"))
    assert report["verdict"] == "fixed" and "logs an error" in report["unchecked"][0]
    assert check(recording, HONEST[0], log.format("event['net'] in (None, 3)"))["verdict"] == "new_failure"


def test_all_changed_fields_are_counted(recording):
    fix = "pass  # the fix", "event['net'] = 2 * (event['net'] or 0)", ".upper()", ".replace('n1', 'x').upper()"
    changed = check(recording, *fix)["changed_fields"]
    assert [(field["field"], field["changed"]) for field in changed] == [("value[*]", 12)]


def test_an_old_build_that_strays_is_unverified_until_the_field_is_allowed(lab):
    body = 'for event in events():\n    pass  # the fix\n    out({"net": event["net"] + 1, "by": "one"})'
    recording = lab.record(body, [*FEED, BAD], boom=False)
    old = recording.edited('"one"', '"two"')
    new = recording.edited('"one"', '"two"', HONEST[0], "if event['net'] is None: continue")
    report = diff(recording.fixture, old, new, budget=40).as_json()
    assert report["verdict"] == "unverified"
    assert [(field["field"], field["changed"]) for field in report["strayed_fields"]] == [("value.by", 12)]
    assert "--old is not the build that was recorded" in report["warnings"][-1]
    assert diff(recording.fixture, old, new, Rules(["field:by"]), budget=40).verdict.word == "fixed"


def test_a_fix_may_refuse_the_earlier_message_that_holds_the_cause(lab):
    body = """
        prices = {}
        for event in events():
            if event["kind"] == "price":
                prices[event["sku"]] = event["cents"]
                out("stored")
            else:
                out(prices.get(event["sku"], 0) * 2)
    """
    feed = [it for n in range(12) for it in ({"kind": "price", "cents": 5 + n}, {"kind": "sale"})]
    feed = [event | {"sku": f"s{index // 2}"} for index, event in enumerate(feed)]
    feed[-2]["cents"] = None
    recording = lab.record(body, feed, boom=False)
    store = '        prices[event["sku"]] ='
    report = check(recording, store, f'        if event["cents"] is None: continue\n{store}', budget=120)
    assert report["verdict"] == "fixed" and report["cause"]["fields"][0]["in"].startswith("earlier message")
    too_much = f'        if event["cents"] in (None, 7): continue\n{store}'
    assert check(recording, store, too_much)["verdict"] == "regressed"


def test_a_payload_that_cannot_be_decoded_is_named_in_the_verdict(lab):
    body = "for message in messages():\n    out(100 // message.value()[2])"
    recording = lab.record(body, [bytes([255, 254, n]) for n in (*range(1, 12), 0)], boom=False)
    report = check(recording, "message.value()[2]", "(max(message.value()[2:], default=0) or 1)", budget=150)
    assert "could not be decoded" in report["meaning"] and "no known format" in report["unchecked"][0]


def test_the_search_ends_once_it_finds_no_new_paths(recording, monkeypatch):
    monkeypatch.setattr(search, "_AT_LEAST", 40)
    monkeypatch.setattr(search, "_WITHOUT_A_NEW_PATH", 20)
    monkeypatch.setattr(limits, "VARIANTS", 200)
    default, larger = (check(recording, *HONEST, budget=budget) for budget in (200, 220))
    assert default["verdict"] == "fixed" and default["variants"]["more"]
    assert default["variants"]["generated"] < 200 < larger["variants"]["generated"]
    assert "only failures are looked for" in default["unchecked"][-1]


def test_a_fix_that_fails_in_the_hour_of_the_incident_is_partial_as_in_any_other(lab):
    hour = time.gmtime().tm_hour
    body = f"""
        import time
        for event in events():
            out(event["net"] + 1)
            if time.gmtime(time.time()).tm_hour in ({hour}, {(hour + 1) % 24}):
                out(event["net"] * 2)
    """
    recording = lab.record(body, [*FEED, BAD], boom=False)
    assert check(recording, *PARTIAL)["verdict"] == "variant_failed"


def test_a_fix_may_rely_on_what_came_with_the_cause_but_must_reach_each_handler(lab):
    body = """
        for change in events():
            if change["table"] == "titles":
                out(change["after"]["title"])
            elif change["table"] == "copies":
                out(change["after"]["shelf"])
    """
    rows = [("titles", {"id": n, "title": "A"}) if n % 2 else ("copies", {"id": n, "shelf": n}) for n in range(12)]
    feed = [{"table": table, "before": row if row["id"] > 7 else None, "after": row} for table, row in rows]
    recording = lab.record(body, [*feed, {"table": "copies", "before": rows[0][1], "after": None}], boom=False)
    first, guard = 'if change["table"] == "titles"', 'if change["after"] is None{}: out(change["before"]["id"])\n    el'
    fixes = [guard.format(it) + first for it in ("", ' and change["table"] == "copies"')]
    assert [check(recording, first, fix, budget=200)["verdict"] for fix in fixes] == ["fixed", "variant_failed"]


def test_a_part_of_a_nested_object_is_as_optional_as_its_neighbour(lab):
    body = 'for event in events():\n    geo = event["geo"]\n    out(geo["land"])\n    out(geo["city"], event["user"])'
    feed = [{"user": f"u{n}", "geo": {"land": {"code": n}, "city": {"name": f"c{n}"}}} for n in range(13)]
    del feed[-1]["geo"]["city"]
    recording = lab.record(body, feed, boom=False)
    city, land = ('geo["city"]', 'geo.get("city")'), ('geo["land"]', 'geo.get("land")')
    assert check(recording, *city)["verdict"] == "variant_failed"
    assert check(recording, *city, *land, budget=80)["verdict"] == "fixed"
