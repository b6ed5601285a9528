"""A browser for each person."""
