"""Tools from MCP servers. Only `connection.py`, and what it imports, needs the SDK; it is loaded on first use."""
