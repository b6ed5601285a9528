"""Accounts that people, or the operator, connect to remote MCP servers."""
