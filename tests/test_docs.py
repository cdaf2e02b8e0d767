"""The manual's links and paths lead somewhere."""

import re

import pytest
from support.servers import ROOT

PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", *sorted((ROOT / "docs").glob("*.md"))]
FILES = [str(file) for folder in ("src", "tests", "benchmarks", "deploy") for file in (ROOT / folder).rglob("*.py")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    paths = re.findall(r"`((?:\w+/)+\w+\.py)`", text)
    assert [path for path in paths if not any(file.endswith(f"/{path}") for file in FILES)] == []
