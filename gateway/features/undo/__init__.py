"""`/undo` and `/retry`."""
