"""A tenant's knowledge files, as its owners may change them."""

import asyncio
import os
import re
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

from agent.documents import DocumentError
from agent.documents.collection import Listed, names_in
from agent.heartbeat.checklist import CHECKLIST
from agent.quota import current_quota
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.core.clients import ChangeLocked, ChangeRefused, require_unlocked
from gateway.core.feature import Service
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.ids import reference

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

LONGEST_NOTE = 20_000

_ORDERS = {"skill.md", CHECKLIST.lower()}
"""Files that the agent would obey, and not only read."""
_SKILLS = ("skills", "shared/skills")


class KnowledgeFiles(Service):
    def __init__(
        self, gateway: "Gateway", indexes: TenantIndexes, folders: KnowledgeFolders
    ) -> None:
        super().__init__(gateway)
        self._indexes, self._folders = indexes, folders

    async def listed(self, tenant: Tenant) -> tuple[list[Listed], list[str]]:
        """The files, and why some of them are not searched."""
        problems = await self._folders.problems(tenant)
        async with self._indexes.of(tenant) as shelf:
            within = f"{shelf.knowledge.folder.resolve()}/"
            return await shelf.knowledge.files(), [each.replace(within, "") for each in problems]

    async def require_changeable(self, tenant: Tenant, person: str) -> Path:
        """Return the folder."""
        require_unlocked(tenant, "knowledge", person)
        if folder := await asyncio.to_thread(_own_folder, self.gateway.config, tenant):
            return folder
        raise ChangeLocked("The operator keeps these files, in a folder that is not only for them.")

    async def add(self, tenant: Tenant, person: str, name: str, data: bytes) -> bool:
        """Return whether it replaced a file. If it cannot be read, the old one stays."""
        folder = await self.require_changeable(tenant, person)
        try:
            with self.gateway.shares.of(tenant.name, person):
                is_known = await asyncio.to_thread(_make_room, folder, name, len(data))
                async with self._indexes.of(tenant) as shelf:
                    await shelf.knowledge.add(name, data)
        except DocumentError as error:
            raise ChangeRefused(str(error)) from None
        await self._folders.changed(tenant.name)
        return is_known

    async def note(self, tenant: Tenant, person: str, text: str, question: str = "") -> str:
        """Keep a few words as a file, and return its name. A question has only one answer."""
        if len(text) + len(question) > LONGEST_NOTE:
            raise ChangeRefused(f"That is over {LONGEST_NOTE:,} characters. Add it as a file.")
        mask = self.gateway.masker.mask
        text, question = mask(text), " ".join(mask(question).split())
        title = (question or text).casefold()
        words = "-".join(re.findall(r"\w+", title[:200])[:8])[:50]
        name = f"{'answers' if question else 'notes'}/{words}-{reference(title)[:6]}.md"
        content = f"{question}\n\n{text}".strip() + "\n"
        await self.add(tenant, person, name, content.encode(errors="replace"))
        return name

    async def path(self, tenant: Tenant, person: str, name: str) -> Path:
        """Of a file that is listed."""
        folder = await self.require_changeable(tenant, person)
        if _is_order(name) or name not in await asyncio.to_thread(names_in, folder):
            raise ChangeRefused("There is no such file. Reload the list.")
        return folder / name

    async def delete(self, tenant: Tenant, person: str, name: str) -> None:
        await asyncio.to_thread((await self.path(tenant, person, name)).unlink, missing_ok=True)
        await self._folders.changed(tenant.name)


def file_name(sent: str) -> str:
    """Without the folders that some senders put before it. macOS spells accents its own way."""
    return " ".join(unicodedata.normalize("NFC", re.split(r"[/\\]", sent)[-1]).split())


def _own_folder(config: Config, tenant: Tenant) -> Path | None:
    """None if writing there could reach another tenant, the config, a skill or a heartbeat."""
    home = config.tenant_dir(tenant.name).resolve()
    folder = tenant.knowledge.folder(config.tenant_dir(tenant.name)).resolve()
    taken = [home / each for each in ("client", *_SKILLS, tenant.skills.path) if each]
    taken += [beat.checklist for beat in TenantHeartbeat.every(config, tenant) if beat.checklist]
    taken += config.files
    taken += [
        other.knowledge.folder(config.tenant_dir(name))
        for name, other in config.tenants.items()
        if name != tenant.name and "path" in other.knowledge.model_fields_set
    ]
    overlaps = (
        folder.is_relative_to(each) or each.is_relative_to(folder)
        for each in map(Path.resolve, taken)
    )
    return folder if home in folder.parents and not any(overlaps) else None


def _is_order(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _ORDERS


def _make_room(folder: Path, name: str, size: int) -> bool:
    """Return whether there is such a file already."""
    if _is_order(name) or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise DocumentError(f"A knowledge file cannot be called {name!r}. Rename it.")
    is_known = os.path.isfile(folder / name)  # noqa: PTH113 - `is_file` raises on a long name.
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        current_quota().require_room(
            folder, size - ((folder / name).stat().st_size if is_known else 0)
        )
    except OSError:
        raise DocumentError(f"There is no room for {name}. Delete some files first.") from None
    return is_known
