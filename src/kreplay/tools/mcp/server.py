"""Declares the MCP tools. Their docstrings are the descriptions that the agent reads."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from kreplay.model.errors import KreplayError
from kreplay.model.text import well_formed
from kreplay.tools.mcp.bounds import NOTICE, bounded
from kreplay.tools.mcp.workspace import Report, Workspace

INSTRUCTIONS = f"""\
kreplay replays recorded failures of a Kafka service, with no broker and no network.
1. Reproduce first: kreplay_replay must fail as recorded before you change anything.
2. Change the code, never the fixture, a case's manifest or the allowed differences.
3. Check the change with kreplay_diff. Only its verdict "fixed" means fixed; kreplay_replay tries no variants.
4. Report the verdict's text as it is given, with its omissions and warnings.
{NOTICE}"""

Reference = Annotated[str, Field(description="An id from kreplay_list_incidents, or a path inside the folder.")]
BuildName = Annotated[str, Field(description='A folder inside the working folder, such as ".", or "git:REV".')]
When = Annotated[str, Field(description="A duration ago, such as 24h, or an ISO 8601 time.")]
Limit = Annotated[int, Field(ge=1, le=30)]


def _answer(work: Callable[[], Report]) -> CallToolResult:
    """A failing verdict is a normal result. Only something that keeps the tool from running is an MCP error."""
    try:
        report, failed = work(), False
    except KreplayError as error:
        report, failed = {"error": error.as_json()}, True
    document = bounded(well_formed(report))
    content: Any = [TextContent(type="text", text=json.dumps(document))]
    return CallToolResult(content=content, structured_content=document, is_error=failed)


def make_server(workspace: Workspace) -> MCPServer:
    server = MCPServer("kreplay", version=version("kreplay"), instructions=INSTRUCTIONS, log_level="WARNING")
    reading = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

    @reading
    def kreplay_list_incidents(
        service: str = "", skip: Annotated[int, Field(ge=0)] = 0, limit: Limit = 20
    ) -> CallToolResult:
        """The recorded incidents, newest first. Each id names a fixture for the other tools."""
        return _answer(lambda: workspace.list_incidents(service, skip, limit))

    @reading
    def kreplay_inspect(
        fixture: Reference,
        at: Annotated[int | None, Field(description="A seq: only the step that holds this record.")] = None,
        state: Annotated[bool, Field(description="Replay, and add the state before the step and its changes.")] = False,
        page: Annotated[int | None, Field(ge=1, description="By default the last, which ends at the failure.")] = None,
        cursor: Annotated[str, Field(description="The next_cursor of the previous answer.")] = "",
        limit: Limit = 10,
    ) -> CallToolResult:
        """A fixture's failure, its traceback, and a page of its records."""
        return _answer(lambda: workspace.inspect(fixture, at, cursor, limit, page, state))

    @reading
    def kreplay_replay(fixture: Reference, build: BuildName = ".") -> CallToolResult:
        """Run one build against a fixture, in a sandbox. Use it to reproduce; it does not prove a fix."""
        return _answer(lambda: workspace.replay(fixture, build))

    @reading
    def kreplay_diff(fixture: Reference, old: BuildName = "git:HEAD", new: BuildName = ".") -> CallToolResult:
        """Check a fix: the old build must fail, and the new one get through the incident and variants of it."""
        return _answer(lambda: workspace.diff(fixture, old, new))

    @reading
    def kreplay_find(
        service: str,
        offset: Annotated[str, Field(description="TOPIC:PARTITION:OFFSET")] = "",
        key: str = "",
        output: Annotated[str, Field(description="FIELD=VALUE, in the value of an output.")] = "",
        since: When = "",
        until: When = "",
        limit: Limit = 10,
    ) -> CallToolResult:
        """Past messages in a service's archive. Pass a hit's fixture, and its seq as `at`, to kreplay_inspect."""
        return _answer(lambda: workspace.find(service, offset, key, output, since, until, limit))

    @reading
    def kreplay_shadow(
        service: str,
        since: When = "1h",
        until: When = "",
        build: BuildName = ".",
        baseline: Annotated[str, Field(description="A build to compare with, in place of the recording.")] = "",
        continuous: Annotated[bool, Field(description="Carry the build's own state through each run.")] = False,
    ) -> CallToolResult:
        """Try a build on archived traffic: which fields would change, and where it would fail. It can be slow."""
        return _answer(lambda: workspace.shadow(service, since, until, build, baseline, continuous))

    @reading
    def kreplay_shadow_report(service: str = "", id: str = "") -> CallToolResult:
        """The stored report of an earlier `kreplay shadow`, as from CI. Without an id, the newest."""
        return _answer(lambda: workspace.shadow_report(service, id))

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False))
    def kreplay_shrink(
        fixture: Reference,
        output: Annotated[str, Field(description="A new file inside the folder, ending in .kreplay.")],
        build: BuildName = ".",
    ) -> CallToolResult:
        """Write the smallest fixture that fails in the same way. Name the build that fails."""
        return _answer(lambda: workspace.shrink(fixture, output, build))

    return server
