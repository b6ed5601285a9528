"""Reminders, and runs at set times."""
