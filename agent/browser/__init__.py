"""Chromium under Playwright, in the sandbox and behind its proxy."""
