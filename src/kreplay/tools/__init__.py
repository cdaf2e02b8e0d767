"""Tools built on the rest of kreplay: the demo, the doctor, the debugger, the MCP server, regression cases and Jobs.

May import any package except `cli`.
"""
