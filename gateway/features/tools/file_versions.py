"""Where a session's earlier file versions are kept, and their expiry once it writes no more."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent.tools.bash import Command
from agent.tools.versions import MAX_SECONDS, MOUNT, Versions
from gateway.core.feature import Service, TimerHandler
from gateway.core.turns.turn import Turn
from gateway.store import background_jobs
from gateway.store.archive import session_dir
from gateway.store.change import Change, Lease

_CHORE = "old-versions"
_DAY = 24 * 3600


def versions_of(workspace: Path) -> Path:
    """With the session's other files, which no tool can write."""
    return session_dir(workspace.parents[1], workspace.name) / "versions"


def show_versions(command: Command) -> Command:
    workspace = command.workspace
    # A file of that name would keep every command from starting, and so from removing it.
    if workspace and versions_of(workspace).exists() and not (workspace / MOUNT).is_file():
        return replace(command, read_only={**command.read_only, MOUNT: versions_of(workspace)})
    return command


class OldVersions(Service):
    def timers(self) -> Mapping[str, TimerHandler]:
        return {_CHORE: partial(background_jobs.do, self.store, self._prune)}

    def prune_later(self, turn: Turn) -> None:
        background_jobs.ask(turn.change, _CHORE, turn.tenant.name, _DAY)

    async def _prune(self, tenant: str, lease: Lease) -> Change:
        before = self.store.clock.cutoff(MAX_SECONDS)

        def prune() -> int:
            folders = self.gateway.config.tenant_dir(tenant).glob("sessions/*/versions")
            return sum(Versions(folder).prune(before) for folder in folders)

        change = Change()
        return (
            background_jobs.ask(change, _CHORE, tenant, _DAY)
            if await asyncio.to_thread(prune)
            else change
        )
