"""Tools built on the rest of kreplay: the demo, the doctor, the debugger, the MCP server and regression cases.

May import any package except `cli`.
"""
