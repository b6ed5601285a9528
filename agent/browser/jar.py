"""One person's cookies, in a file, so that they outlast a browser and reach any process."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from agent.models.base import Json
from agent.quota import current_quota

FORMAT = 1


class Jar:
    """Its methods block."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "cookies.json"

    def load(self) -> list[Json] | None:
        """None if there is none, or it cannot be read. That costs only a new login."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (stored := json.loads(self.path.read_bytes()))["format"] == FORMAT:
                return list(stored["cookies"])
        return None

    def save(self, cookies: list[Json]) -> None:
        folder, data = self.path.parent, json.dumps({"format": FORMAT, "cookies": cookies}).encode()
        current_quota().require_share(folder, len(data))
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as fresh:  # Only we may read it.
            fresh.write(data)
        Path(fresh.name).replace(self.path)

    def remove_if_unchanged_since(self, moment: float) -> None:
        with suppress(FileNotFoundError):
            if self.path.stat().st_mtime < moment:
                self.path.unlink()
