"""Finds what the browser needs on this host, and loads none of it."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from agent.extras import how_to_install

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_DOWNLOADED = ("chrome-headless-shell", "headless_shell", "chrome")


def find_chromium() -> Path | None:
    """Playwright's own comes first, since Ubuntu's is a snap, which starts in no sandbox."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ms-playwright")
    downloads = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or cache)
    for name in _DOWNLOADED:
        if found := sorted(downloads.glob(f"chromium*/chrome-*/{name}")):
            return found[-1].resolve()
    return next((Path(each).resolve() for each in map(shutil.which, _NAMES) if each), None)


def has_playwright() -> bool:
    return find_spec("playwright") is not None


def problem() -> str | None:
    """Why there is no browser, and the fix."""
    if not has_playwright():
        return how_to_install("playwright", "browser")
    if not find_chromium():
        return "Chromium was not found. Install your system's, or run: playwright install chromium"
    return None
