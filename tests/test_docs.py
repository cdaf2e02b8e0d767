"""The manual's links and paths lead somewhere, and its commands and options exist."""

import re

import click
import pytest
from support.servers import ROOT

from kreplay.cli.main import COMMANDS, kreplay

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


def options_of(command):
    subcommands = getattr(command, "commands", {}).values()
    return {flag for each in (command, *subcommands) for option in each.params for flag in option.opts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", "")
    blocks = "".join(re.findall(r"```(?:sh)?\n(.*?)```|```\w+\n.*?```", text, re.DOTALL))
    lines = re.findall(r"^kreplay (\w+)(.*)", blocks, re.MULTILINE) + re.findall(r"`kreplay (\w+)([^`]*)`", text)
    assert {name for name, _ in lines} <= set(COMMANDS)
    for name, rest in lines:
        flags = re.findall(r"--[a-z-]+", re.split(r" (?:--|#|\|) ", rest)[0])
        assert set(flags) <= options_of(kreplay.get_command(click.Context(kreplay), name)), f"kreplay {name}{rest}"
