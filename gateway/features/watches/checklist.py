"""Items that owners add to the tenant's checklist. Each is signed in a comment, for its erasure."""

import asyncio
import fcntl
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from agent.documents.content import DocumentError
from agent.documents.text import decode
from agent.heartbeat.checklist import CHECKLIST, LARGEST_BYTES, UnreadableChecklist, read_checklist
from agent.sessions.storage import replace_file
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.features.heartbeats.heartbeat import TenantHeartbeat

_ITEM = re.compile(r"^- (.*) <!-- added in chat by (.+) -->\r?(?:\n|\Z)", re.MULTILINE)


class Item(NamedTuple):
    text: str
    person: str


def reader_of(config: Config, tenant: Tenant) -> TenantHeartbeat | None:
    """The first heartbeat that has a checklist, and no person's context."""
    beats = TenantHeartbeat.every(config, tenant)
    return next((beat for beat in beats if beat.checklist and not beat.person), None)


def checklists_of(config: Config, tenant: Tenant) -> list[Path]:
    """Also the usual one where no heartbeat reads it, since one may once have."""
    named = (beat.checklist for beat in TenantHeartbeat.every(config, tenant))
    return [*dict.fromkeys([*filter(None, named), config.shared_dir(tenant.name) / CHECKLIST])]


async def items_in(path: Path) -> list[Item]:
    return [Item(*found) for found in _ITEM.findall(await asyncio.to_thread(_read, path))]


async def add_item(path: Path, item: Item) -> None:
    """It is added once, however often it is asked for. Raises `UnreadableChecklist`."""
    words = " ".join(item.text.replace("<!--", "<! --").split())
    line = f"- {words} <!-- added in chat by {item.person} -->\n"

    def added(text: str) -> str:
        read_checklist(path)
        if line not in text:
            text += line if text.endswith("\n") or not text else f"\n{line}"
        if len(text.encode()) > LARGEST_BYTES:
            raise UnreadableChecklist(f"{path.name} would be over {LARGEST_BYTES} bytes.")
        return text

    await asyncio.to_thread(_rewrite, path, added)


async def remove_items(path: Path, chosen: Callable[[Item], bool]) -> None:
    def without(text: str) -> str:
        return _ITEM.sub(lambda found: "" if chosen(Item(*found.groups())) else found[0], text)

    if any(map(chosen, await items_in(path))):
        await asyncio.to_thread(_rewrite, path, without)


def _read(path: Path) -> str:
    """One that cannot be read has no items from chat, which are written as UTF-8."""
    try:
        return decode(path.read_bytes())
    except (OSError, DocumentError):
        return ""


def _rewrite(path: Path, edit: Callable[[str], str]) -> None:
    """The folder itself is the lock, since tools can see whatever is in it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        replace_file(path, [edit(_read(path)).encode()])
    finally:
        os.close(folder)
