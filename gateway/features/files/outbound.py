"""Files that the agent sends."""

import asyncio
import mimetypes
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from agent.messages import new_id
from agent.quota import current_quota
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, tool
from agent.tools.workspace import Workspace
from channels.messages import File, Reply
from gateway.config.schema import Config
from gateway.core.feature import Feature, TimerHandler
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import withheld
from gateway.features.files.assets import session_dir
from gateway.ids import parts_of
from gateway.store.change import Change, Timer

NO_FILES = "This answer cannot carry files."
KEPT_SECONDS = 15 * 24 * 3600
"""A letter may be held for a week, and a link to its file lasts another."""


class OutboundFiles(Feature):
    def timers(self) -> Mapping[str, TimerHandler]:
        return {"sent-file": self._expire}

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.role != "guest":
            carries_files = turn.entry.address and turn.capabilities.max_file_bytes
            tools = [_tool()] if carries_files else withheld(turn, [_tool()], NO_FILES)
            run.tools = [*run.tools, *tools]

    async def _expire(self, timer: Timer) -> None:
        tenant, session, name = parts_of(timer.id)
        copy = sent_files(self.gateway.config, tenant, session) / name
        await asyncio.to_thread(copy.unlink, missing_ok=True)
        await self.store.commit(Change().firing(timer))


def sent_files(config: Config, tenant: str, session: str) -> Path:
    return session_dir(config.tenant_dir(tenant), session) / "sent"


def present_path(config: Config, tenant: str, sent: File) -> Path:
    """A rename or a restore may have moved the tenant's folder since the file was sent."""
    return config.tenant_dir(tenant).joinpath(*sent.path.parts[-4:])


def expire_later(change: Change, tenant: str, session: str, copy: Path) -> Change:
    name = f"{tenant}/{session}/{copy.name}"
    return change.set_timer("sent-file", name, time.time() + KEPT_SECONDS)


async def send_file(context: ToolContext, path: str) -> str:
    """Send a file from the workspace to this chat."""
    turn: Turn = context.run.deps
    tenant, name = turn.tenant.name, PurePosixPath(path).name
    # A copy, because a command could change the file or swap it for a link before it is sent.
    copy = sent_files(turn.config, tenant, turn.session) / new_id()
    await asyncio.to_thread(_copy, turn, path, copy)
    mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
    reply = Reply(files=(File(path=copy, name=name, mime=mime),))
    change = Change().holding(turn.claim.lease)
    change.send(turn.letter(reply))
    await turn.gateway.store.commit_held(expire_later(change, tenant, turn.session, copy))
    return f"{name} is on its way."


@cache
def _tool() -> Tool:
    return tool(send_file)


def _copy(turn: Turn, path: str, copy: Path) -> None:
    config = turn.config
    workspace = Workspace(
        turn.workspace, {"shared": config.shared_dir(turn.tenant.name)}, config.files
    )
    if not (data := workspace.read(path, turn.capabilities.max_file_bytes)):
        raise ToolError(f"{path} is empty, and an empty file cannot be sent.")
    text = data.decode(errors="replace")
    if config.masker.mask(text) != text:
        raise ToolError(f"{path} holds a secret, so it may not be sent. Remove the secret first.")
    try:
        current_quota().require_share(copy.parent, len(data))
    except OSError as error:
        raise ToolError(f"{path} cannot be sent: {error.strerror}.") from None
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(data)
