"""Checks on an interval, and their alerts."""
