"""Tools built on the rest of kreplay: the demo, the doctor, the MCP server and the library of cases."""
