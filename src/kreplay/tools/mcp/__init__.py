"""`kreplay mcp`: offers kreplay to a coding agent over the Model Context Protocol.

May import `diff` and the packages below it. Only `server.py` imports the MCP SDK, which is an optional extra.
"""
