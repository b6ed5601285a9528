"""Files that the agent sends."""

import asyncio
import mimetypes
from functools import cache
from pathlib import Path, PurePosixPath

from agent.messages import new_id
from agent.tools.base import Tool, ToolContext, ToolError, tool
from agent.tools.workspace import Workspace
from channels.messages import File, Reply
from gateway.core.session_files import expire_later, sent_files, write_copy
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import withheld
from gateway.store.change import Change

NO_FILES = "This answer cannot carry files."


def sending_tools(turn: Turn) -> list[Tool]:
    if turn.actor.role == "guest":
        return []
    return [_tool()] if carries_files(turn) else withheld(turn, [_tool()], NO_FILES)


def carries_files(turn: Turn) -> bool:
    return bool(turn.entry.address and turn.capabilities.max_file_bytes)


async def send_file(context: ToolContext, path: str) -> str:
    """Send a file from the workspace to this chat."""
    turn: Turn = context.run.deps
    name, data = PurePosixPath(path).name, await asyncio.to_thread(_read, turn, path)
    await send_now(turn, name, mimetypes.guess_type(name)[0] or "application/octet-stream", data)
    return f"{name} is on its way."


async def send_now(
    turn: Turn, name: str, mime: str, data: bytes, *, is_voice: bool = False
) -> None:
    """For a tool. It goes ahead of the turn's answer."""
    tenant = turn.tenant.name
    # A copy, because a command could change the file or swap it for a link before it is sent.
    copy = sent_files(turn.config, tenant, turn.session) / new_id()
    await asyncio.to_thread(_keep, copy, name, data)
    reply = Reply(files=(File(path=copy, name=name, mime=mime, is_voice=is_voice),))
    change = Change().holding(turn.claim.lease)
    change.send(turn.letter(reply))
    await turn.gateway.store.commit_held(expire_later(change, tenant, turn.session, copy))


@cache
def _tool() -> Tool:
    return tool(send_file)


def _read(turn: Turn, path: str) -> bytes:
    config = turn.config
    workspace = Workspace(
        turn.workspace, {"shared": config.shared_dir(turn.tenant.name)}, config.files
    )
    if not (data := workspace.read(path, turn.capabilities.max_file_bytes)):
        raise ToolError(f"{path} is empty, and an empty file cannot be sent.")
    text = data.decode(errors="replace")
    if config.masker.mask(text) != text:
        raise ToolError(f"{path} holds a secret, so it may not be sent. Remove the secret first.")
    return data


def _keep(copy: Path, name: str, data: bytes) -> None:
    try:
        write_copy(copy, data)
    except OSError as error:
        raise ToolError(f"{name} cannot be sent: {error.strerror}.") from None
