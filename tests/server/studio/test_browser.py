"""Studio in headless Chromium. The tests share one browser and one Studio.

With KREPLAY_TEST_SCREENSHOTS=DIR, each page that a test has `looked_at` is saved there, wide and narrow.
"""

import json
import math
import os
import re
import shlex
import shutil
import sys
from functools import partial

import pytest
from playwright.sync_api import expect
from support.archives import ScriptedArchive
from support.browser import BILLING, OPERATOR, VIEWER, Site, chromium
from support.lab import Lab
from support.samples import GOLDEN, fixture_of, message
from support.studio import payments, serve, stored

from kreplay.model.errors import BuildDidNotStart
from kreplay.model.records import Failure, Frame, Output
from kreplay.replay.builds import Build
from kreplay.server.shadow import reports, tasks
from kreplay.storage.archive import index as indexes

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def site(tmp_path_factory, incident, broker):
    with Lab(tmp_path_factory.mktemp("studio"), broker) as lab, pytest.MonkeyPatch.context() as monkeypatch:
        # On a busy machine, listing even a small store can be slow enough for Studio to serve it from its cache.
        monkeypatch.setattr("kreplay.server.studio.caches._QUICK_SECONDS", math.inf)
        monkeypatch.setattr("kreplay.model.limits.SEARCH_SECONDS", math.inf)
        monkeypatch.setattr("kreplay.model.limits.VARIANTS", 120)
        yield Site.of(lab, incident)


@pytest.fixture
def page(browser):
    """It fails its test if a script throws, the policy is broken, or anything is asked of another address."""
    page, faults = browser.new_page(color_scheme="light", viewport=DESKTOP), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(it.url))
    yield page
    page.close()
    assert faults == []


def looked_at(page, name, outcome="h1"):
    """At neither width may the page scroll sideways, or hide its outcome."""
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        if folder := os.environ.get("KREPLAY_TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{size['width']}.png", full_page=True)
        box = page.locator(outcome).first.bounding_box()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
        assert box["x"] + box["width"] <= size["width"], name


def crash_on(site, service, value, key=None, failure=None):
    items = [message(b"{}"), message(value, 1, key)]
    return stored(site.lab.store, fixture_of(items, failure=failure or Failure("crash", "ValueError", "no")), service)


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


def test_the_audit_log_has_deletions_and_the_service_of_a_refusal(site, page):
    fixture = crash_on(site, "doomed", b"{}")
    site.api.post(f"/replays/{site.create('live', fixture=fixture)}/cancel")
    where = "--store", site.lab.store.url, "--actor", "dora"
    assert site.lab.ask("delete", fixture, *where, "--dry-run")[1]["results"] == 1
    assert "Removed 1 fixture, 1 result," in site.lab.kreplay("delete", fixture, *where).stdout
    assert site.api.as_(VIEWER).post("/replays", {"fixture": site.fixture, "build": "live"}).status == 403
    assert site.api.as_(VIEWER).post(f"/replays/{site.create('live')}/submit").status == 403
    site.open(page, "/audit")
    expect(page.locator("tr", has_text="dora")).to_have_text(re.compile(rf"delete\s+doomed\s+fixture {fixture[:8]}"))
    expect(page.locator("tr", has_text="refused")).to_have_text([re.compile(r"vera\s+refused\s+ledger")] * 2)
    looked_at(page, "audit", ".badge")


def test_the_search_finds_a_key_or_a_value_within_the_tokens_scope(site, page):
    value = json.dumps({"note": "x" * 27_000, "city": "Köln"}).encode()
    ids = {service: crash_on(site, service, value, b"order-4711") for service in ("billing", "shipping")}
    for token, words, count in ((OPERATOR, "ORDER-4711", 2), (BILLING, "köln valueerror", 1), (VIEWER, "köln", 0)):
        site.open(page, "/", token)
        page.get_by_label("Search").fill(words)
        page.keyboard.press("Enter")
        expect(page.locator(".filtered")).to_contain_text(words)
        expect(page.locator("tbody tr", has_text="found in the failing message")).to_have_count(count)
    site.open(page, "/?search=valueerror+4711")
    looked_at(page, "incidents", "td > .badge")
    # Another service's id and a made-up one get the same answer.
    for path in ("/replays?fixture={}", "/fixtures/{}", "/api/v1/replays?fixture={}"):
        for digits in (6, 20):
            theirs, made_up = (it[:digits] for it in (ids["shipping"], "0" * 20))
            one, other = (site.api.as_(BILLING).send("GET", path.format(it)) for it in (theirs, made_up))
            assert (one.status, one.body.replace(theirs.encode(), made_up.encode())) == (other.status, other.body)
    assert site.api.as_(BILLING).get(f"/fixtures/{ids['billing'][:6]}").status == 200


def test_a_search_that_runs_out_of_time_says_so_and_reads_on(site, page, monkeypatch):
    for number in range(6):
        crash_on(site, "many", b"needle", failure=Failure("crash", f"Error{number}"))
    monkeypatch.setattr("kreplay.model.limits.SEARCH_SECONDS", -1)
    site.open(page, "/?service=many&search=needle")
    expect(page.get_by_text("2 fixtures have not been searched")).to_be_visible()
    page.get_by_role("link", name="Search on").click()
    expect(page.locator("tbody tr")).to_have_count(6)


def test_errors_keep_the_navigation_and_a_filtered_list_says_so(site, page):
    for path, status in (("/fixtures/abcd", 404), ("/nothing", 404), ("/replays?state=odd", 400), ("/audit", 403)):
        assert site.open(page, path, VIEWER).status == status
        expect(page.get_by_role("navigation").get_by_role("link", name="Replays")).to_be_visible()
    looked_at(page, "error")
    for path in (f"/replays?fixture={site.fixture}", "/shadows?service=ledger", "/?kind=hang"):
        site.open(page, path)
        expect(page.locator(".filtered")).to_contain_text(path.partition("=")[2])
        page.get_by_role("link", name="Show all").click()
        expect(page.locator(".filtered")).to_have_count(0)


def test_the_archive_shows_its_coverage_over_time(site, page, tmp_path, monkeypatch):
    archive = ScriptedArchive(tmp_path, monkeypatch, "orders", store=site.lab.store).finished(192)
    lost = archive.indexes()[3]
    site.lab.store.delete(next(it.key for it in indexes.listing(archive.store, "orders") if it.fixture == lost.fixture))
    site.open(page, "/find")
    over_time = site.api.get("/messages?service=orders&since=24h").json["coverage"]["over_time"]
    middle = int((lost.since + lost.until) / 2 - archive.epoch) // over_time["seconds"]
    assert over_time["messages"][middle] < over_time["messages"][0] and middle in over_time["gaps"]
    assert sum(over_time["messages"]) == 192 - lost.messages
    expect(page.locator(".chart a")).to_have_count(len(over_time["messages"]))
    expect(page.locator(".with-gap")).to_have_count(len(over_time["gaps"]))
    expect(page.locator("#coverage")).to_contain_text("it has been deleted")
    looked_at(page, "find")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr").first).to_contain_text("offset 142")
    page.go_back()
    page.locator(".chart a").first.click()
    expect(page.get_by_role("link", name="in[0] offset 0")).to_be_visible()
    assert page.locator("tbody tr").count() >= over_time["messages"][0]
    page.get_by_label("Since").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator("main > .notice")).to_contain_text("“Since” takes")
    page.get_by_label("Since").fill("")
    page.get_by_label("Offset").fill("in[0] offset 2")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .command")).to_contain_text(re.compile(r"kreplay debug \w{20} --at \d+ --store"))
    command = page.locator("tbody .command code").inner_text()
    looked_at(page, "hit")
    page.get_by_role("link", name="in[0] offset 2").click()
    expect(page.locator("#debug .command code")).to_have_text(command)
    expect(page.locator("h1")).to_have_text("Archived traffic of orders")
    expect(page.locator("li:target .payload").first).to_have_text(re.compile('"n": 2'))
    looked_at(page, "segment")


def test_a_shadow_shows_its_changed_fields(site, page):
    store = site.lab.store
    shutil.copytree(GOLDEN / "archive", store.url, dirs_exist_ok=True)
    [of_the_first_format] = reports.newest_first(store)
    source = (GOLDEN / "archive/build/service.py").read_text()
    changed = '{"total": total if total % 3 else -total, "currency": "EUR" if total != 171 else 1 / 0}'
    (site.lab.folder / "store/build/service.py").write_text(source.replace('{"total": total}', changed))
    build, settings = (
        Build("v2", site.lab.folder / "store/build", [sys.executable, "service.py"]),
        tasks.Settings(0, math.inf),
    )
    request = reports.Request("tiny", ".", None, settings)
    reports.save(store, reports.run(store, request, partial(tasks.on_cores, store, settings, build, None, 1)))
    site.open(page, "/shadows")
    looked_at(page, "shadows", ".outcome .badge")
    page.get_by_role("link", name="working tree").click()
    field = page.locator(".field", has_text="value.total")
    expect(field.locator("dd")).to_have_text(["3", "-3"])
    expect(field).to_contain_text("--allow field:total")
    assert 0 < field.locator("progress").evaluate("bar => bar.position") < 1
    expect(page.locator(".traceback .error")).to_contain_text("ZeroDivisionError")
    looked_at(page, "shadow", ".word")
    assert site.open(page, f"/shadows/{of_the_first_format['id']}").status == 200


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
