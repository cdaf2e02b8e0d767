"""Studio in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright
from support.samples import fixture_of, message
from support.servers import program
from support.studio import payments, serve, stored

from kreplay.model.records import Failure, Output
from kreplay.replay.builds import Build

TOKEN = "a-token-for-the-test"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
expect.set_options(timeout=120_000)


@pytest.fixture
def page():
    """It fails its test if a script throws, the policy is broken, or anything is asked of another address."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page, faults = browser.new_page(color_scheme="light"), []
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(it.url))
        yield page
        browser.close()
    assert faults == []


def test_from_the_list_to_a_reviewed_fix(lab, page):
    _, builds = payments(lab)
    page.goto(serve(lab, builds, f"ann operator tiny {TOKEN}").url)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Incidents")
    page.wait_for_load_state()
    page.keyboard.type("/nonetype\n")
    page.wait_for_url("**search=nonetype**")
    page.keyboard.type("j\n")

    expect(page.locator(".traceback")).to_contain_text("in pay")
    expect(page.locator(".failing pre")).to_contain_text('"amount": null')
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_text("intact")).to_be_visible()
    page.keyboard.press("n")
    page.locator("[name=build]").select_option("fix")
    page.get_by_label("Check it as a fix of").select_option("live")
    page.get_by_label("Reason").fill("null amounts")
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_text("Nothing was created")).to_be_visible()
    page.get_by_role("button", name="Run replay").click()

    expect(page.locator("#state")).to_have_text("completed")
    expect(page.locator(".word")).to_have_text("fixed")
    expect(page.locator("#differences tr", has_text="value.cents")).to_contain_text(re.compile(r"\(absent\)\s*0"))
    page.locator("a.cell.good").first.click()
    expect(page.locator("tr:target")).to_be_visible()
    row = page.locator("#drift tr", has_text="failures").first
    row.locator("summary").click()
    row.get_by_label("Note").fill("as meant")
    row.get_by_role("button", name="Save").click()
    expect(row).to_contain_text("explained as meant · ann")
    expect(page.locator(".graph a")).to_have_count(2)

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.keyboard.type("ta")
    expect(page.locator("tbody tr").first).to_contain_text("review")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_recorded_text_stays_text(lab, page):
    text = "\"'></title></pre><i id=markup>{{ 7 * 7 }}\u202e\x1b"
    items = [message(text.encode(), n, text.encode(), {text: text.encode()}, text) for n in range(30)]
    failure = Failure("crash", text, text, traceback=text)
    fixture = stored(lab.store, fixture_of(items, [Output(1, text, None, b"\xff")], failure), text)
    (lab.folder / "build").mkdir()
    api = serve(lab, {text: Build(text, lab.folder / "build")})
    asked = {"fixture": fixture, "build": text, "reason": text, "actor": text, "metadata": {text: text}}
    replay = api.post("/replays", asked).json["replay_id"]
    for path in ("/", "/replays", "/audit", f"/replays/{replay}", f"/fixtures/{fixture}"):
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
    assert (status, report["verdict"], page.locator("script, link, #markup").count()) == (1, "regressed", 0)
