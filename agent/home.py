"""Where the library keeps local state."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("PULSEGATE_HOME") or "~/.local/share/pulsegate").expanduser()


def cache_home() -> Path:
    """This host's own, for what can be made again."""
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "pulsegate"
    )
