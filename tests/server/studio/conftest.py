"""Headless Chromium and a Studio, which the browser tests of a file share."""

import math

import pytest
from playwright.sync_api import expect
from support.browser import DESKTOP, Site, chromium
from support.lab import Lab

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
