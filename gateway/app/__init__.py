"""Puts a process together: its features, listeners, reload and watchdog."""
