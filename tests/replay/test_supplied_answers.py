"""A fix that asks something new: answers from the recorded rows, stubs, and `--answers`."""

import json
from dataclasses import replace

import pytest
from support.dependencies import Server

from kreplay.model.errors import UsageError
from kreplay.replay.answers.file import read_answers

SHOP = """
import sqlite3, urllib.request
db = sqlite3.connect(os.environ["DB"])
db.execute("CREATE TABLE prices (id int, price int, fallback int)")
db.executemany("INSERT INTO prices VALUES (?, ?, 7)", [(1, 10), (2, 20), (3, None)])
for event in events():
    rows = db.execute("SELECT price, id FROM prices WHERE id = ?", [event["id"]]).fetchall()
    price = rows[0][0]
    out(price * 2)
"""
ONE_MORE_COLUMN = "price, id", "price, id, fallback", "= rows[0][0]", "= rows[0][0] or rows[0][2]"


def record_shop(lab, body=SHOP):
    return lab.record(body, [{"id": n} for n in (1, 2, 3)], boom=False, env={"DB": str(lab.folder / "shop.db")})


def supplying(lab, build, *entries):
    path = lab.folder / "supplied.json"
    path.write_text(json.dumps({"answers": entries}))
    return replace(build, answers=read_answers(path))


def test_a_narrower_statement_is_answered_unless_the_build_has_written_since(lab):
    recording = record_shop(lab)
    narrower = "price, id", "price", "id = ?", "id = ? LIMIT 1", "price * 2", "(price or 0) * 2"
    report = recording.replay(recording.edited(*narrower)).as_json()
    assert (report["verdict"], report["outputs"]["identical"], report["unchecked"]) == ("fixed", 4, [])
    writes = recording.edited(*narrower, "    rows =", '    db.execute("DELETE FROM prices")\n    rows =')
    build = supplying(lab, writes, {"call": "sqlite3 DELETE", "answer": {"count": 3}})
    assert "SELECT price FROM" in recording.replay(build).judgement.needed


def test_one_more_column_from_the_stub_to_a_library_case(lab):
    recording = record_shop(lab)
    fix, path = recording.edited(*ONE_MORE_COLUMN).folder, lab.folder / "answers.json"
    fixture = recording.fixture.id, "--store", lab.folder / "store", "--answers", path

    shown = lab.kreplay("replay", *fixture, cwd=fix).stdout
    assert shown.startswith("incomplete") and "nearest recorded call" in shown and str(path) in shown, shown
    with pytest.raises(UsageError, match=r"answer 1: .*fill in"):
        read_answers(path)
    path.write_text(path.read_text().replace('"<fill in>"', "7"), encoding="utf-8-sig", newline="\r\n")

    status, report = lab.ask("replay", *fixture, "--strict", cwd=fix)
    assert (status, report["verdict"], report["outputs"]["identical"]) == (1, "unverified", 4)
    assert "supplied answers" in report["meaning"] and "fallback" in report["unchecked"][0]

    _, report = lab.ask("diff", *fixture, "--old", recording.build.folder, "--budget", 20, cwd=fix)
    assert report["new"]["verdict"] == "fixed" and report["rests_on_supplied_answers"]
    assert "supplied answers" in report["meaning"] and not report["old"]["supplied_answers"]

    case = "--build", recording.build.folder, "--why", "null price", "--owner", "shop", "--no-redact", "--no-shrink"
    assert lab.kreplay("library", "add", *fixture, *case, cwd=fix).returncode == 0
    path.unlink()
    done = lab.kreplay("library", "run", cwd=fix)
    assert done.returncode == 0 and "on supplied answers" in done.stdout, done.stdout


def test_a_look_up_on_the_bad_path(lab):
    recording, server = record_shop(lab), Server(lab)
    look_up = f'= rows[0][0] or json.load(urllib.request.urlopen("{server.url}/price"))["price"]'
    build = recording.edited("= rows[0][0]", look_up)
    missing = recording.replay(build).as_json()["unanswered"]
    assert (missing["call"], missing["nearest"]) == ("http GET", None)
    execution = recording.replay(supplying(lab, build, missing["stub"] | {"answer": {"body": {"price": 4}}}))
    assert (execution.verdict.word, execution.judgement.trace.effects[-1].value) == ("fixed", b"8")
    assert execution.as_json()["rests_on_supplied_answers"] and not server.seen

    other = missing["stub"] | {"request": {"url": f"{server.url}/other"}, "answer": {}}
    assert recording.replay(supplying(lab, build, other)).verdict.word == "incomplete"


def test_redis_and_an_effect(lab, redis):
    body = """
    import kreplay, redis
    cache = redis.Redis(port=PORT)
    @kreplay.effect
    def rate(currency):
        return 1
    for n in events():
        out(rate("EUR") / n)
    """
    recording = lab.record(body.replace("PORT", str(redis.port)), [1, 0], boom=False)
    build = recording.edited("/ n", '/ n if n else [rate("USD"), cache.get("unit").decode()]')
    entries = []
    for answer in (1.5, {"$bytes": "kg"}):
        stub = recording.replay(supplying(lab, build, *entries)).as_json()["unanswered"]["stub"]
        entries.append(stub | {"answer": answer})
    assert recording.replay(supplying(lab, build, *entries)).judgement.trace.effects[-1].value == b'[1.5, "kg"]'


def test_the_recording_comes_before_a_supplied_answer(lab):
    recording = record_shop(lab)
    anything = {"call": "sqlite3 SELECT", "answer": {"columns": ["price", "id"], "rows": [[1, 1]]}}
    report = recording.replay(supplying(lab, recording.build, anything)).as_json()
    assert (report["verdict"], report["supplied_answers"]) == ("still_failing", [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"answers": [\n{"call": }]}', "line 2"),
        ("[]", "Expected `object`"),
        ("[" * 100_000, "not an answers file"),
        ('{"format": 2, "answers": []}', "format"),
        ('{"answers": [], "answers": []}', "twice"),
        ('{"answers": [{"call": "http GET", "anwser": 1}]}', "answer 1: .*anwser"),
        ('{"answers": [{"call": "GET", "answer": 1}]}', "a dependency and an operation"),
        ('{"answers": [{"call": "http GET", "answer": {"status": 99}}]}', "status"),
        ('{"answers": [{"call": "mysql SELECT", "answer": {"columns": ["a"], "rows": [[]]}}]}', "row 1"),
        ('{"answers": [{"call": "asyncpg SELECT", "answer": {"columns": ["a"], "rows": [[1], ["x"]]}}]}', "types"),
        (json.dumps({"answers": [{}] * 1001}), "more than 1,000"),
        (" " * 2**21, "larger than 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "answers.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        read_answers(tmp_path / "answers.json")
