"""Webhooks that start a notice or a turn."""
