"""The manual's links and paths lead somewhere."""

import re

import pytest
from support.servers import ROOT

PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", *sorted((ROOT / "docs").glob("*.md")), *ROOT.glob("examples/*/*.md")]
FILES = [str(file) for folder in ("src", "tests", "benchmarks", "deploy") for file in (ROOT / folder).rglob("*.py")]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_source_paths_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    sections = re.findall(r"\]\((?!\w+:)([^)#\s]*)#([^)\s]+)\)", text)
    assert [(file, name) for file, name in sections if name not in anchors(page.parent / file if file else page)] == []
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", text)
    assert [path for path in paths if not any(file.endswith(f"/{path}") for file in FILES)] == []
