"""Passing a chat to a person."""
