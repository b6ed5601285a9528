"""Counts model calls, and holds them to their caps."""
