"""Headless Chromium, and a Studio with the example ledger's incident and its three builds."""

import contextlib
import os
import sys
from dataclasses import dataclass

from playwright.sync_api import sync_playwright

from kreplay.model.records import Failure
from kreplay.replay.builds import Build
from support.incident import Incident
from support.samples import fixture_of, message
from support.servers import program, wait_for
from support.studio import Client, serve, stored

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
OPERATOR, VIEWER, BILLING = "o" * 16, "v" * 16, "b" * 16
_TOKENS = f"oncall operator * {OPERATOR}\nvera viewer ledger {VIEWER}\nbill operator billing {BILLING}\n"


@contextlib.contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread, so no test that uses asyncio can run meanwhile."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET)
        yield browser
        browser.close()


@dataclass
class Site:
    lab: object
    api: Client
    fixture: str  # the ledger's
    builds: dict

    @classmethod
    def of(cls, lab, incident: Incident):
        fixes = {"deposits-only": "deposits-only", "full": "full", "live": None}
        builds = {
            name: Build(name, incident.checkout(lab.folder / name, fix), [sys.executable, "service.py"])
            for name, fix in fixes.items()
        }
        fixture = stored(lab.store, incident.fixture, "ledger", incident.fixture.header.time)
        return cls(lab, serve(lab, builds, _TOKENS).as_(OPERATOR), fixture, builds)

    def open(self, page, path, token=OPERATOR):
        page.context.add_cookies([{"name": "kreplay_token", "value": token, "url": self.api.url}])
        return page.goto(self.api.url + path)

    def run(self, replay_id):
        assert self.api.post(f"/replays/{replay_id}/submit").status == 202
        return self.wait(replay_id)

    def wait(self, replay_id):
        wait_for("its end", lambda: self.api.get(f"/replays/{replay_id}").json["state"] in ("completed", "failed"), 300)
        return replay_id

    def create(self, build, **fields):
        return self.api.post("/replays", {"fixture": self.fixture, "build": build, **fields}).json["replay_id"]


def looked_at(page, name, outcome="h1"):
    """At neither width may the page scroll sideways, or hide its outcome.

    With KREPLAY_TEST_SCREENSHOTS=DIR, both views are saved there.
    """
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
