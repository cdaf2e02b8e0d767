"""Cases: adding one, running them, their manifests, and the pytest plugin."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.made import made, saved, step
from support.samples import GOLDEN

from kreplay.model.errors import UsageError
from kreplay.model.rules import Rules
from kreplay.privacy import RedactionRules, redact
from kreplay.replay.builds import Build
from kreplay.storage.store import fixtures
from kreplay.tools.cases import reports
from kreplay.tools.cases.adding import CaseOptions, NotConfirmed, add_case
from kreplay.tools.cases.manifest import as_toml, read_manifest
from kreplay.tools.cases.running import fixture_beside, run_case

MANIFEST = GOLDEN / "manifest.toml"
CASE = Path("tests/incidents/null-amount.kreplay.toml")
WHO = "--why", "A null stopped it | <b>twice</b>", "--owner", "@payments"


def options(folder, **more):
    facts = {"why": "w", "owner": "o", "audience": "all", "redaction": None}
    return CaseOptions(library=folder / "cases", service_folder=folder, **facts | more)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def added(incident, tmp_path_factory):
    repo = incident.checkout(tmp_path_factory.mktemp("added"))
    (repo / "pyproject.toml").write_text('[tool.kreplay.redact]\nfields = ["wallet", "to"]\nkeys = ["wallet.*"]\n')
    (repo / "event.avsc").write_text('"string"\n')
    options = "--name", "null-amount", "--no-shrink", "--watch", "event.avsc"
    done = incident.lab.kreplay("library", "add", incident.path, *WHO, *options, cwd=repo)
    assert done.returncode == 0, done.stderr
    return repo


@pytest.fixture
def fixed(incident, added, tmp_path):
    """A repository with the case and the fix."""
    return incident.checkout(shutil.copytree(added, tmp_path / "fixed"), "full")


def test_a_case_is_redacted_and_fails_until_the_fix(incident, added, fixed):
    manifest, fixture = read_manifest(added / CASE), fixtures.read(fixture_beside(added / CASE))
    assert (manifest.origin, manifest.folder, fixture.message_count) == (incident.fixture.id, "../..", 8)
    assert manifest.substitutions and manifest.stale_after > date.today()
    assert "w-2" in repr([*incident.fixture.all_records()]) and "w-2" not in repr([*fixture.all_records()])
    before, after = run_case(added / CASE), run_case(fixed / CASE)
    assert (before.status, after.status) == ("failed", "passed")
    assert after.execution.judgement.outputs.identical == 7
    assert "TypeError" in reports.explain(before) and "Next: kreplay debug" in reports.explain(before)


def test_a_fix_that_changes_a_healthy_output_fails_unless_that_is_allowed(fixed):
    edit(fixed / "service.py", '"balances": balances', '"balances": balances, "v": 2')
    assert "value.v: recorded (absent), now 2" in reports.explain(run_case(fixed / CASE))
    edit(fixed / CASE, "allow = []", 'allow = "field:v"')
    assert run_case(fixed / CASE).status == "passed"


def test_a_case_goes_stale_and_that_excuses_no_failure(fixed):
    (fixed / "event.avsc").write_bytes(b'"string"\r\n')
    edit(fixed / CASE, f"after = {read_manifest(fixed / CASE).stale_after}", "after = 2020-01-31")
    outcome = run_case(fixed / CASE)
    assert (outcome.status, outcome.stale) == ("stale", ["it was due for review on 2020-01-31"])
    assert (outcome.blocks(strict=False), outcome.blocks(strict=True)) == (False, True)
    (fixed / "event.avsc").write_text('"long"\n')
    edit(fixed / "service.py", "        try:\n", "        consumer.committed([])\n        try:\n")
    outcome = run_case(fixed / CASE)
    assert (outcome.status, outcome.execution.verdict.word) == ("failed", "incomplete")
    assert outcome.stale[1].startswith("event.avsc has changed") and "committed" in outcome.stale[2]


def test_a_changed_fixture_is_noticed(fixed):
    saved(fixture_beside(fixed / CASE), made([step(0)]))
    assert "never the fixture" in run_case(fixed / CASE).reasons[0]


def test_nothing_is_written_without_rules_or_a_failure(incident, repo):
    done = incident.lab.kreplay("library", "add", incident.path, *WHO, cwd=repo)
    assert done.returncode == 2 and "--no-redact" in done.stderr
    for build, error in (
        (Build("fixed", incident.checkout(repo, "full")), NotConfirmed),
        (Build("old", repo, (), {"DB_PASSWORD": "hunter2"}), UsageError),
    ):
        with pytest.raises(error):
            add_case(incident.fixture, build, options(repo, shrink=False), Rules())
    assert sorted(path.name for path in repo.iterdir()) == ["service.py", "wallets.py"]


PRICES = """
prices = {}
for event in events():
    if "price" in event:
        prices[event["item"]] = event["price"]
    else:
        share = 1 / event["count"]
        line = %s
"""


@pytest.mark.parametrize(
    ("reads_next", "messages"), [('event["item"]', 1), ('prices[event["item"]]', 2)], ids=["a field", "earlier state"]
)
def test_shrinking_keeps_what_the_fix_reads_past_the_failing_line(lab, reads_next, messages):
    events = [{"item": "tea", "price": 3}, {"item": "tea", "count": 0}]
    recording = lab.record(PRICES % reads_next, events, boom=False)
    fix = lab.build((PRICES % reads_next).replace('event["count"]', '(event["count"] or 1)'))
    added = add_case(recording.fixture, recording.build, options(fix.folder), Rules())
    assert added.fixture.message_count == messages
    assert run_case(added.path).status == "passed"


def test_a_failure_that_redaction_takes_away_is_not_added(lab):
    recording = lab.record("for event in events():\n    assert event['name'] != 'Ada'\n", [{"name": "Ada"}], boom=False)
    redacting = options(recording.build.folder, redaction=RedactionRules(fields=("name",)))
    with pytest.raises(NotConfirmed, match="once it is redacted"):
        add_case(recording.fixture, recording.build, redacting, Rules())


def test_removing_an_invariant_is_no_fix(lab):
    declared = "kreplay.invariant('solvent')(lambda: sum(seen) >= 0)"
    body = f"import kreplay\nseen = []\n{declared}\nfor event in events():\n    seen.append(event)\n"
    recording = lab.record(body, [1, -5], boom=False)
    source = recording.build.folder / "service.py"
    case = add_case(recording.fixture, recording.build, options(source.parent), Rules())
    assert (case.manifest.invariants, case.manifest.command) == (("solvent",), ("python", "service.py"))
    assert case.fixture.message_count == 1
    edit(source, "append(event)", "append(abs(event))")
    assert run_case(case.path).status == "passed"
    edit(source, declared, "")
    [fault] = run_case(case.path).faults
    assert "invariant solvent" in fault


def test_the_reports_of_a_run(incident, fixed):
    (fixed / CASE).with_name("typo.kreplay.toml").write_text("ower = 'x'")
    files = "--junit", "junit.xml", "--markdown", "comment.md"
    done = incident.lab.kreplay("library", "run", "--json", *files, cwd=fixed)
    assert (done.returncode, [it["status"] for it in json.loads(done.stdout)["cases"]]) == (1, ["passed", "error"])
    suite = ElementTree.parse(fixed / "junit.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("errors")) == ("2", "1") and "owner" in suite[1][0].text
    heading, _, _, _, typo, passed = (fixed / "comment.md").read_text().splitlines()
    assert heading == "### kreplay: 1 error, 1 passed" and "**error**" in typo
    assert passed.count("|") == 6 and "<b>" not in passed
    assert incident.lab.kreplay("library", "run", "--library", "nowhere", cwd=fixed).returncode == 10


def test_the_manifest_format_is_kept():
    manifest = read_manifest(MANIFEST)
    assert (manifest.stale_after, manifest.environment) == (date(2030, 1, 31), {"REGION": "eu"})
    assert re.sub("#.*", "", as_toml(manifest)) == re.sub("#.*", "", MANIFEST.read_text())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_reads_the_same(tmp_path, encoding):
    text = MANIFEST.read_text().replace("[expect]", "[Expect]").replace('verdict = "fixed"', 'Verdict = " Fixed"')
    (tmp_path / "m").write_bytes(text.replace("\n", " \r\n").encode(encoding))
    assert read_manifest(tmp_path / "m") == read_manifest(MANIFEST)


@pytest.mark.parametrize(
    ("old", "new", "cause", "remedy"),
    [
        ("owner =", "onwer =", "no key onwer", 'owner = "…" at the top'),
        ("format = 1", "format = 1\nallow = []", "no key allow", "under [expect]"),
        ('owner = "payments"', "", "owner is missing", "Add owner"),
        ('"fixed"', '"fxed"', "expect.verdict", "Use ok, fixed"),
        ("2030-01-31", '"soon"', "stale.after", "2030-01-31"),
        ('["python", "service.py"]', '"python service.py"', "build.command", '["…"]'),
        ('"field:at"', '"at"', "expect.allow", "field:PATH"),
        ("format = 1", "format = 2", "format is 2", "Upgrade"),
        ('"payments"', "payments", "line 4", "quotes"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(tmp_path, old, new, cause, remedy):
    edit(path := Path(shutil.copy(MANIFEST, tmp_path)), old, new)
    with pytest.raises(UsageError) as raised:
        read_manifest(path)
    assert str(path) in raised.value.message and cause in raised.value.message and remedy in raised.value.hint


@given(st.text("a é😀\"'\\#=[]{}\n\t", min_size=1).map(str.strip).filter(bool))
def test_any_text_stays_text_in_a_manifest(tmp_path, text):
    manifest = replace(
        read_manifest(MANIFEST), why=text, approximations=(text,) * 9, watched={text.replace("=", ""): text}
    )
    (tmp_path / "m").write_text(as_toml(manifest))
    assert read_manifest(tmp_path / "m") == manifest


def pytest_in(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout


def test_pytest_runs_cases_under_xdist_and_replays_from_a_test(fixed):
    for suffix in (".toml", ""):
        shutil.copy(f"{fixture_beside(fixed / CASE)}{suffix}", fixed / CASE.with_name(f"known.kreplay{suffix}"))
    edit(fixed / CASE.with_name("known.kreplay.toml"), '"fixed"', '"still_failing"')
    edit(fixed / CASE, "after = 2", "after = 1")
    (fixed / "tests" / "test_own.py").write_text(
        "def test_own(kreplay_replay):\n"
        "    report = kreplay_replay('tests/incidents/known.kreplay', expect='fixed')\n"
        "    assert report['produced'][-1]['topic'] == 'wallet.refused'\n"
    )
    said = pytest_in(fixed, "-n", "2")
    assert "1 failed, 2 passed, 1 warning" in said, said
    assert "expected still_failing, but it is fixed" in said and "owner: @payments" in said and "StaleCase" in said


def test_the_plugin_imports_nothing_of_kreplay_where_there_is_no_case(tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test_light():\n    assert [m for m in sys.modules if 'kreplay' in m] == ['pytest_kreplay']\n"
    )
    assert "1 passed" in pytest_in(tmp_path)


def test_a_fixture_that_came_redacted_is_added_with_the_outputs_of_its_pseudonyms(lab):
    recording = lab.record("for event in events(): out(hash(event['name']))", [{"name": "Ingrid"}, {"name": "Olaf"}])
    redacted = redact(recording.fixture, RedactionRules(fields=("name",)), bytes(32))
    added = add_case(redacted, recording.build, options(recording.build.folder, shrink=False), Rules())
    outputs = run_case(added.path).execution.judgement.outputs
    assert (outputs.compared, outputs.identical, added.warnings) == (2, 2, [])
