"""Breaks off an exchange with another bot."""
