"""How Studio and the HTML report show recorded text, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.browser import crash_on, looked_at
from support.samples import fixture_of, message
from support.studio import payments, serve, stored

from kreplay.model.records import Failure, Frame, Output
from kreplay.replay.builds import Build


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (b"7;Ren\xe9e;K\xf6ln;12.50", r"7;Ren\xe9e;K\xf6ln;12.50"),
        (b'{"a": 19.90, "b": 1e999, "c": 0.1234567890123456789012, "a": 1}', None),
    ],
)
def test_an_odd_message_shows_as_recorded_here_and_in_the_terminal(site, page, value, shown):
    fixture, shown = crash_on(site, f"odd-{len(value)}", value), shown or value.decode()
    site.open(page, f"/fixtures/{fixture}")
    expect(page.locator(".failing summary")).to_contain_text(shown)
    assert "".join(page.locator(".failing .payload").inner_text().split()) == "".join(shown.split())
    assert site.lab.kreplay("inspect", fixture, "--store", site.lab.store.url).stdout.count(shown) == 2


def test_a_long_message_shows_its_end_and_leads_to_the_whole(site, page):
    value = json.dumps({"note": "x" * 27_000, "lines": [{"n": n} for n in range(99)], "amount": None}).encode()
    fixture = crash_on(site, "long", value)
    site.open(page, f"/fixtures/{fixture}")
    expect(page.locator(".failing .payload")).to_contain_text(re.compile(r'more characters.*"amount": null', re.S))
    looked_at(page, "long")
    page.get_by_role("link", name="Show the whole message").click()
    assert json.loads(page.locator(".whole .payload").inner_text()) == json.loads(value)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == value
    assert site.api.get(f"/fixtures/{fixture}/payload?seq=3&message=1").status == 404
    printed = site.lab.kreplay("inspect", fixture, "--store", site.lab.store.url).stdout
    assert '"amount": null}' in printed and "--full" in printed


def test_lines_and_spaces_show_as_such_and_a_traceback_opens_at_its_frame(site, page):
    frames = [("lib/run.py", n) for n in range(30)] + [("service.py", 3)] + [("lib/json.py", n) for n in range(9)]
    lines = "".join(f'  File "/app/{file}", line {line}, in f\n    call_{line}()\n' for file, line in frames)
    traceback = f"Traceback (most recent call last):\n{lines}ValueError: 12\u00a0000\n"
    failure = Failure("crash", "ValueError", "12\u00a0000", "", (Frame("service.py", 3, "f", True),), traceback)
    site.open(page, "/fixtures/" + crash_on(site, "lines", "id;sum\n7;12\u00a0000".encode(), failure=failure))
    assert page.locator(".failing .payload").inner_text() == "id;sum\n7;12\u00a0000"
    expect(page.locator(".payload .space")).to_have_attribute("title", "U+00A0")
    assert page.locator(".frame").inner_text() == '  File "/app/service.py", line 3, in f\n    call_3()'
    expect(page.locator(".traceback .error")).to_be_in_viewport()
    expect(page.get_by_text("call_29")).to_be_hidden()
    looked_at(page, "lines")


def test_recorded_text_stays_text(lab, page):
    text = "\"'></title></pre><i id=markup>{{ 7 * 7 }}\u202e\x1b"
    items = [message(text.encode(), n, text.encode(), {text: text.encode()}, text) for n in range(30)]
    failure = Failure("crash", text, text, traceback=text)
    fixture = stored(lab.store, fixture_of(items, [Output(1, text, None, b"\xff")], failure), text)
    (lab.folder / "build").mkdir()
    api = serve(lab, {text: Build(text, lab.folder / "build")})
    asked = {"fixture": fixture, "build": text, "reason": text, "actor": text, "metadata": {text: text}}
    replay = api.post("/replays", asked).json["replay_id"]
    for path in (
        "/",
        "/replays",
        "/audit",
        f"/replays/{replay}",
        f"/fixtures/{fixture}/payload?seq=2",
        f"/fixtures/{fixture}",
    ):
        assert page.goto(api.url + path).status == 200
        assert page.locator("#markup").count() == 0 and "\u202e" not in page.content()
        expect(page.locator("main")).to_contain_text("<i id=markup>{{ 7 * 7 }}\\u202e\\x1b")
    page.get_by_role("link", name="Earlier").click()
    expect(page.locator(".timeline li")).to_have_count(6)


def test_diff_writes_the_same_report_as_one_file(lab, page):
    recording, builds = payments(lab)
    changed = recording.edited('event["amount"] * 100', '"<i id=markup>"')
    builds = ["--old", builds["live"].folder, "--new", changed.folder, "--store", lab.store.url]
    status, report = lab.ask("diff", recording.fixture.id, *builds, "--html", "out/report.html")
    page.goto((lab.folder / "out/report.html").as_uri())
    expect(page.locator(".word")).to_have_text(report["text"])
    expect(page.locator("td.new").first).to_have_text('"<i id=markup>"')
    expect(page.locator("#changed-fields dd")).to_have_text(["100", '"<i id=markup>"'])
    expect(page.locator("#next code")).to_contain_text(f"--new {changed.folder}")
    assert (status, report["verdict"], page.locator("script, link, #markup").count()) == (1, "regressed", 0)


def test_the_report_marks_an_untaken_branch_and_shows_text_that_is_not_utf_8(lab, page):
    body = """
        def handle(value):
            number, name = value.decode().split(";")
            out(number, name)

        for message in messages():
            handle(message.value())
            producer.flush()
    """
    recording = lab.record(body, [b"1;Ann", b"2;Bob", b"7;Ren\xe9e"], boom=False)
    fix = 'if os.getppid() < 0:\n        return\n    number, name = value.decode("latin-1").partition(";")[::2]'
    fixed = recording.edited('number, name = value.decode().split(";")', fix)
    builds = ["--old", recording.build.folder, "--new", fixed.folder, "--store", lab.store.url]
    done = lab.kreplay("diff", recording.fixture.id, *builds, "--budget", 30, "--html", "report.html")
    page.goto((lab.folder / "report.html").as_uri())
    expect(page.locator("#patch .line", has_text="getppid")).to_contain_text("never true")
    expect(page.locator("#patch .added", has_text="return").locator(".ran.warn")).to_be_visible()
    expect(page.locator("#patch .added", has_text="latin-1").locator(".ran.good")).to_be_visible()
    for text in (page.locator(".cause").text_content(), page.locator("main").text_content(), done.stdout):
        assert r"7;Ren\xe9e" in text and b"7;Ren".hex() not in text
    expect(page.locator("#next code")).to_contain_text(f"--build {recording.build.folder}")
    looked_at(page, "report", ".word")
