"""The shell, files, the web, skills and MCP."""
