"""Starting, reading and reviewing replays in Studio, in Chromium."""

import json
import re
import shlex
import shutil

from playwright.sync_api import expect
from support.browser import BILLING, OPERATOR, crash_on, looked_at
from support.samples import GOLDEN

from kreplay.model.errors import BuildDidNotStart


def replays_for(site, reason):
    return [it for it in site.api.get("/replays").json["items"] if it["reason"] == reason]


def test_a_partial_fix_is_rejected_by_default_and_leads_on(site, page):
    site.open(page, f"/fixtures/{site.fixture}")
    looked_at(page, "fixture")
    page.get_by_role("button", name="New replay").click()
    expect(page.get_by_label("Check it as a fix of")).to_have_value("live")
    page.get_by_label("Reason").fill("deposits")
    looked_at(page, "dialog")
    page.get_by_role("button", name="Run replay").click()
    expect(page.locator(".word")).to_contain_text("variant_failed")
    expect(page.locator(".cause")).to_contain_text('"amount" is null')

    result = site.api.get(f"/replays/{page.url.rpartition('/')[2]}/result").json
    variants = page.locator(".failing-variant")
    assert variants.count() == len(result["variants"]["failed"]) > 1
    for variant in variants.all():
        expect(variant.locator("summary").first).to_be_visible()
        assert "wallet.events[0]@" in variant.text_content() and "in apply" in variant.text_content()
    page.locator("a.cell.bad").first.click()
    expect(page.locator(":target .frame")).to_be_visible()
    expect(page.locator("#patch .added", has_text='== "deposit"')).to_contain_text("true and false")
    looked_at(page, "rejected", ".word")

    with page.expect_download() as download:
        page.locator("#next").get_by_role("link", name="Download").click()
    command = shlex.split(page.locator("#next code").first.inner_text())
    for build, status in (("deposits-only", 1), ("full", 0)):
        folder = shutil.copytree(site.builds[build].folder, site.lab.folder / f"checkout-{build}")
        download.value.save_as(folder / download.value.suggested_filename)
        assert site.lab.kreplay(*command[1:], cwd=folder).returncode == status
    assert site.api.as_(BILLING).get(f"/replays/{result['replay_id']}/variant?name=1").status == 404
    assert site.api.get(f"/replays/{result['replay_id']}/variant?name=../replay").status == 404


def test_a_pass_says_what_it_leaves_open(site, page):
    site.open(page, f"/replays/{site.run(site.create('full', baseline_build='live'))}")
    expect(page.locator("#not-covered")).to_contain_text("only failures are looked for")
    kinds = site.api.get(f"/replays/{page.url.rpartition('/')[2]}/result").json["other_bugs"]
    assert page.locator("#weaknesses .field").count() == len(kinds) > 0
    assert "other bug" not in page.locator("#variants").text_content()
    expect(page.locator("#variants")).to_contain_text("repeated, dropped or reordered")
    looked_at(page, "passed", "#drift td.wide")


def test_an_old_build_that_is_not_the_recorded_one_is_named_as_the_cause(site, page):
    site.open(page, f"/replays/{site.run(site.create('deposits-only', baseline_build='full'))}")
    expect(page.get_by_text("Is full the build that failed?")).to_be_visible()
    expect(page.locator("#next")).to_contain_text("The old build, full, is not the one that was recorded")
    expect(page.locator("#missing-build")).to_have_count(0)
    site.open(page, f"/fixtures/{crash_on(site, 'elsewhere', b'{}')}")
    page.get_by_role("button", name="New replay").click()
    expect(page.locator("#missing-build")).to_contain_text("--build live=git:RECORDED_COMMIT")


def test_a_plain_replay_does_not_look_like_a_verified_fix(site, page):
    site.open(page, f"/fixtures/{site.fixture}")
    page.keyboard.press("n")
    expect(page.get_by_text("no variants will be tried")).to_be_hidden()
    page.get_by_label("Check it as a fix of").select_option("")
    expect(page.get_by_text("no variants will be tried")).to_be_visible()
    page.get_by_label("Reason").fill("plain")
    page.get_by_role("button", name="Run replay").click()
    expect(page.locator(".verdict.warn .word")).to_have_text("fixed, but no variants were tried")
    expect(page.locator(".graph [aria-current] text.warn")).to_have_text("fixed, no variants tried")
    looked_at(page, "plain", ".word")
    page.get_by_role("button", name="Check it as a fix").click()
    expect(page.get_by_label("Check it as a fix of")).to_have_value("live")
    for path in (f"/fixtures/{site.fixture}", "/replays"):
        site.open(page, path)
        expect(page.locator(".badge.warn", has_text="no variants tried").first).to_be_visible()
    looked_at(page, "replays", ".outcome .badge")
    assert "fixed (no variants tried)" in site.lab.kreplay("replays", "list", "--store", site.lab.store.url).stdout


def test_a_double_click_makes_one_record(site, page):
    # The second click comes once the first has been answered, while the next page is still on its way.
    click_on_leaving = "button => navigation.addEventListener('navigate', () => setTimeout(() => button.click()))"
    site.open(page, f"/fixtures/{site.fixture}")
    page.keyboard.press("n")
    page.get_by_label("Check it as a fix of").select_option("")
    page.get_by_label("Reason").fill("twice")
    page.get_by_role("button", name="Run replay").evaluate(click_on_leaving)
    page.get_by_role("button", name="Run replay").dblclick()
    row = page.locator("#drift tr", has_text="failures").first
    row.locator("summary").click()
    row.get_by_label("Note").fill("as meant")
    row.get_by_role("button", name="Save").evaluate(click_on_leaving)
    row.get_by_role("button", name="Save").dblclick()
    expect(row).to_contain_text("explained as meant · oncall")
    [replay] = replays_for(site, "twice")
    again = {"metric": "failures", "mark": "explained", "note": "as meant"}
    assert [site.api.post(f"/replays/{replay['replay_id']}/reviews", again).json] == replay["reviews"]


def test_a_network_cut_is_explained_and_trying_again_is_safe(site, page):
    site.open(page, f"/fixtures/{site.fixture}")
    page.keyboard.press("n")
    page.locator("[name=build]").select_option("live")
    page.get_by_label("Reason").fill("cut")
    page.route("**/api/v1/replays", lambda route: (route.fetch(), route.abort()), times=1)  # only the answer is lost
    page.get_by_role("button", name="Run replay").click()
    expect(page.locator("dialog output")).to_contain_text("Studio cannot be reached")
    assert len(replays_for(site, "cut")) == 1
    page.get_by_role("button", name="Run replay").click()
    expect(page.locator(".word")).to_contain_text("still_failing")
    assert [it["baseline_build"] for it in replays_for(site, "cut")] == [None]
    looked_at(page, "still-failing", ".word")


def failed_replay(site, monkeypatch, **fields):
    def refuse(*arguments):
        raise BuildDidNotStart("the build did not start: no module named wallets", "Install it.")

    with monkeypatch.context() as patched:
        patched.setattr("kreplay.replay.execution.replay", refuse)
        return site.run(site.create("full", **fields))


def test_the_history_keeps_the_failure_the_attempts_and_the_review(site, page, monkeypatch):
    replay = failed_replay(site, monkeypatch)
    site.open(page, f"/replays/{replay}")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#state")).to_have_text("completed")
    site.api.post(f"/replays/{replay}/reviews", {"metric": "failures", "mark": "improved", "note": "see the ticket"})
    page.reload()
    printed = site.lab.kreplay("replays", "show", replay, "--store", site.lab.store.url).stdout
    for text in (page.locator("#history").inner_text(), printed):
        assert re.search("attempt 1.*no module named wallets.*a retry.*attempt 2.*see the ticket", text, re.S)
    looked_at(page, "history")


def test_follow_up_starts_from_the_parent_and_replaces_a_retry_that_would_be_refused(site, page, monkeypatch):
    settings = {"allow": ["field:id"], "metrics": ["n=count(wallet.entries:id) higher"], "compare_to": "latest"}
    parent = failed_replay(site, monkeypatch, baseline_build="deposits-only", **settings)
    (added := site.builds["full"].folder / "added.py").write_text("")
    try:
        site.open(page, f"/replays/{parent}")
    finally:
        added.unlink()
    expect(page.locator("#refusal")).to_contain_text("the build full has changed")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    looked_at(page, "refused")
    page.get_by_role("button", name="Follow up").click()
    page.get_by_role("button", name="Dry run").click()
    expect(page.locator("dialog output")).to_contain_text(site.api.get(f"/replays/{parent}").json["configuration_hash"])


def test_a_result_of_the_first_format_is_shown(site, page):
    objects = json.loads((GOLDEN / "replays.json").read_text())
    for key, value in objects.items():
        if not key.startswith(("audit/", "builds/")):
            site.lab.store.put(key, json.dumps(value).encode())
    site.open(page, "/replays/e1bb2eb24281d4bd8692")
    expect(page.locator("#differences")).to_contain_text("the amount must be a whole number")


def test_from_signing_in_to_a_verified_fix_by_keyboard(site, page):
    page.goto(site.api.url)
    page.get_by_label("Token").fill(OPERATOR)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Incidents")
    page.wait_for_load_state()
    page.keyboard.type("/nonetype\n")
    page.wait_for_url("**search=nonetype**")
    page.keyboard.type("j\n")

    expect(page.locator(".traceback")).to_contain_text("in apply")
    expect(page.locator(".failing pre")).to_contain_text('"amount": null')
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_text("intact")).to_be_visible()
    page.keyboard.press("n")
    page.locator("[name=build]").select_option("full")
    page.get_by_label("Reason").fill("null amounts")
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_text("Nothing was created")).to_be_visible()
    page.get_by_role("button", name="Run replay").click()

    expect(page.locator("#state")).to_have_text("completed")
    expect(page.locator(".word")).to_have_text("fixed")
    expect(page.locator("#differences tr", has_text="value.amount")).to_contain_text(re.compile(r"\(absent\)\s*null"))
    expect(page.locator("#next")).to_contain_text("kreplay library add")
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("getSelection().toString()").startswith("kreplay library add")
    looked_at(page, "verified", ".word")
    page.locator("a.cell.good").first.click()
    expect(page.locator("tr:target")).to_be_visible()
    row = page.locator("#drift tr", has_text="failures").first
    row.locator("summary").click()
    row.get_by_label("Note").fill("as meant")
    row.get_by_role("button", name="Save").click()
    expect(row).to_contain_text("explained as meant · oncall")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.keyboard.type("ta")
    expect(page.locator("tbody tr").first).to_contain_text("review")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
