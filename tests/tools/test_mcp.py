"""`kreplay mcp`, through the SDK's own client."""

import asyncio
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from support.lab import KREPLAY

from kreplay.model.errors import UsageError
from kreplay.tools.mcp.bounds import ANSWER_CHARS, bounded
from kreplay.tools.mcp.workspace import Outside, Workspace


def test_an_agent_goes_from_the_list_to_a_verified_fix(incident, repo):
    incident.checkout(repo / "fix", "full")
    arguments = [*KREPLAY[1:], "mcp", "--folder", str(repo), "--store", incident.store]

    async def work(client):
        async def call(tool, failing=False, **given):
            result = await client.call_tool(f"kreplay_{tool}", given)
            assert result.is_error == failing and json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        names = {tool.name.removeprefix("kreplay_") for tool in (await client.list_tools()).tools}
        assert names == {"list_incidents", "inspect", "replay", "diff", "shrink", "find", "shadow", "shadow_report"}
        for tool in ("find", "shadow"):
            assert "no archive" in str(await call(tool, True, service="ledger", since="1h"))
        fixture = (await call("list_incidents"))["incidents"][0]["id"][:8]
        seen = await call("inspect", fixture=fixture, state=True)
        assert seen["records"]["untrusted_data"][0]["messages"][0]["value"]["json"]["amount"] is None
        assert "NoneType" in seen["failure"]["message"]["untrusted_data"] and seen["state"]["untrusted_data"]["before"]
        replayed, printed = (
            await call("replay", fixture=fixture),
            incident.lab.ask("replay", incident.path, cwd=repo)[1],
        )
        assert replayed.keys() - printed.keys() == {"notice", "truncated"} and not replayed["truncated"]
        assert (replayed["text"], replayed["outputs"]) == (printed["text"], printed["outputs"])
        assert (await call("shrink", fixture=fixture, output="small.kreplay"))["messages_after"] == 1
        assert (await call("diff", fixture=fixture, old=".", new="fix"))["verdict"] == "fixed"
        assert (await call("replay", True, fixture=fixture, build=".."))["error"]["code"] == "outside"

    async def session():
        async with Client(StdioServerParameters(command=KREPLAY[0], args=arguments)) as client:
            await work(client)

    asyncio.run(session())


def test_nothing_outside_the_folder_can_be_named(incident, repo, tmp_path):
    shutil.copy(incident.path, tmp_path / "out.kreplay")
    shutil.copy(incident.path, repo / "in.kreplay")
    (repo / "link").symlink_to(tmp_path)
    workspace = Workspace(repo, incident.store)
    for folder in ("..", str(tmp_path), "link", f"file://{tmp_path}"):
        for attempt in (
            lambda at: workspace.replay(f"{at}/out.kreplay", "."),
            lambda at: workspace.replay("in.kreplay", at),
            lambda at: workspace.shrink("in.kreplay", f"{at}/new.kreplay", "."),
        ):
            with pytest.raises(Outside):
                attempt(folder)
    for output in ("in.kreplay", "conftest.py"):
        with pytest.raises(UsageError, match="new file"):
            workspace.shrink("in.kreplay", output, ".")


@given(st.lists(st.integers(1, 60), max_size=3), st.integers(0, 200_000), st.booleans())
def test_an_answer_is_bounded_and_keeps_its_verdict(widths, chars, as_object):
    payload = "é" * (chars // 1000 if widths else chars)
    for width in [min(it, 20) for it in widths]:
        payload = {f"field {n}": payload for n in range(width)} if as_object else [payload] * width
    answer = bounded({"verdict": "fixed", "records": [payload]})
    assert len(json.dumps(answer)) <= ANSWER_CHARS and answer["verdict"] == "fixed"
    assert answer["truncated"] == (answer["records"] != {"untrusted_data": [payload]})
