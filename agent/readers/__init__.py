"""Readers of the risky formats. They run in a child process, and so import little of ours."""
