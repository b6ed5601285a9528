"""Tells the model which files there are, in a note, whenever that has changed."""

import asyncio
import os
from dataclasses import replace
from itertools import islice
from pathlib import Path

from agent.hooks import Hook
from agent.memory.records import FROM_OUTSIDE
from agent.models.base import Request
from agent.notes import Note, told_in
from agent.run import Run
from gateway.core.turns.turn import Turn
from gateway.features.outside.exposure import Exposure, has_marked_files

MOST_NAMED = 30

_MOST_SEEN = 1000
_LONGEST_NAME = 80
_WORKSPACE, _SHARED = "/workspace", "shared/"
_UNNAMED = "not named here. For their lists and other files, read the folder."


class FileListing(Hook):
    """As they are when the turn begins. What the model writes after that, it knows."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._note: Note | None = None

    async def before_model(self, request: Request, run: Run) -> Request:
        if not any(tool.name == "read" for tool in run.tools):
            return request
        if self._note is None:
            found, told = await self._look(run), told_in(request.messages)
            parts = {f"files in {place}": names for place, names in found.items()}
            news = {source: names for source, names in parts.items() if names or source in told}
            self._note = Note({s: f"{s.capitalize()}: {n or 'none'}" for s, n in news.items()})
        return replace(request, notes=(*request.notes, self._note))

    def for_child(self) -> None:
        return None

    async def _look(self, run: Run) -> dict[str, str]:
        turn = self._turn
        own, shared = turn.workspace, turn.config.shared_dir(turn.tenant.name)
        # Most chats have no files, and waking a thread costs far more than seeing that.
        if not (own.exists() or shared.exists()):
            return {_WORKSPACE: "", _SHARED: ""}
        found = await asyncio.to_thread(_list, own, shared)
        # Outside content may have chosen these names, and reading the folder counts as loading it.
        if (names := found[_WORKSPACE]) and has_marked_files(turn):
            is_loaded = await Exposure.of(run).is_loaded(run)
            found[_WORKSPACE] = f"{names} [some, perhaps{FROM_OUTSIDE}" if is_loaded else _UNNAMED
        return found


def _list(workspace: Path, shared: Path) -> dict[str, str]:
    # A command leaves its mount point behind.
    return {_WORKSPACE: _names_in(workspace, but=_SHARED), _SHARED: _names_in(shared)}


def _names_in(folder: Path, but: str = "") -> str:
    try:
        with os.scandir(folder) as entries:
            seen = [each for each in islice(entries, _MOST_SEEN) if not each.name.startswith(".")]
            found = [e.name + "/" * e.is_dir(follow_symlinks=False) for e in seen]
    except OSError:
        return ""
    names = sorted(name for name in found if name != but)
    shown = [name for name in names if name.isprintable() and len(name) <= _LONGEST_NAME]
    more = ["and more"] if len(shown[:MOST_NAMED]) < len(names) else []
    return ", ".join([*shown[:MOST_NAMED], *more])
