"""Studio's search, archive, shadows and audit log, in Chromium."""

import json
import math
import re
import shutil
import sys
from functools import partial

from playwright.sync_api import expect
from support.archives import ScriptedArchive
from support.browser import BILLING, OPERATOR, VIEWER, crash_on, looked_at
from support.samples import GOLDEN

from kreplay.model.records import Failure
from kreplay.replay.builds import Build
from kreplay.server.shadow import reports, tasks
from kreplay.storage.archive import index as indexes


def test_the_audit_log_has_deletions_and_the_service_of_a_refusal(site, page):
    site.open(page, "/audit")
    refusals = page.locator("tr", has_text="refused")
    of_other_tests = [re.compile("refused")] * refusals.count()
    fixture = crash_on(site, "doomed", b"{}")
    site.api.post(f"/replays/{site.create('live', fixture=fixture)}/cancel")
    where = "--store", site.lab.store.url, "--actor", "dora"
    assert site.lab.ask("delete", fixture, *where, "--dry-run")[1]["results"] == 1
    assert "Removed 1 fixture, 1 result," in site.lab.kreplay("delete", fixture, *where).stdout
    assert site.api.as_(VIEWER).post("/replays", {"fixture": site.fixture, "build": "live"}).status == 403
    assert site.api.as_(VIEWER).post(f"/replays/{site.create('live')}/submit").status == 403
    site.open(page, "/audit")
    expect(page.locator("tr", has_text="dora")).to_have_text(re.compile(rf"delete\s+doomed\s+fixture {fixture[:8]}"))
    expect(refusals).to_have_text([re.compile(r"vera\s+refused\s+ledger")] * 2 + of_other_tests)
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
