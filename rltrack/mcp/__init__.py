"""The MCP server: each tool checks its arguments, makes one call and pages the result."""
