"""Where taught skills are kept: a folder for each person, one for the team, and one of offers."""

import asyncio
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent.memory import Scope
from agent.sessions.storage import locked, replace_file
from agent.skills import Skill, discover_skills
from agent.skills.resolve import source_of
from agent.skills.skill import FILE
from agent.trees import remove_tree
from gateway.config.schema import Config
from gateway.features.memory.notes import withdraw_sources
from gateway.ids import SessionId
from gateway.store.archive import session_dir
from gateway.store.store import Store

MOST_OWN, MOST_SHARED = 50, 200

_LONGEST_NAME = 60
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class FolderFull(Exception):
    pass


@dataclass(frozen=True)
class Taught:
    name: str
    description: str
    instructions: str
    author: str
    room: str = ""
    """Where it was taught, if not in private. Its author is offered it there too."""

    @classmethod
    def read(cls, skill: Skill) -> Self:
        author, room = (str(skill.metadata.get(key, "")) for key in ("author", "room"))
        return cls(skill.folder.name, skill.description, skill.body(), author, room)

    @property
    def text(self) -> str:
        return f"{self.name}\n{self.description}\n{self.instructions}"

    def file(self) -> bytes:
        front = {
            "name": self.name,
            "description": " ".join(self.description.split()),
            "metadata": {"version": 1, "author": self.author, "room": self.room},
        }
        lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in front.items())
        return _CONTROLS.sub(" ", "\n".join(["---", *lines, "---", self.instructions, ""])).encode()


def skill_name(written: str) -> str:
    """Safe as a folder's name. Empty if it has no letter or digit."""
    return "-".join(re.findall(r"[^\W_]+", written.lower()))[:_LONGEST_NAME].rstrip("-")


@dataclass(frozen=True)
class SkillFolder:
    """No tool can reach one, so that no skill is written without `skill_save`'s checks."""

    path: Path
    readers: Scope
    """Whose histories may have been told of its skills."""
    most: int

    @classmethod
    def of_person(cls, config: Config, tenant: str, person: str) -> Self:
        home = session_dir(config.tenant_dir(tenant), SessionId.of_person(person))
        return cls(home / "skills", Scope(tenant, "person", person), MOST_OWN)

    @classmethod
    def of_team(cls, config: Config, tenant: str) -> Self:
        return cls(config.tenant_dir(tenant) / "taught/team", Scope(tenant, "team"), MOST_SHARED)

    @classmethod
    def of_offers(cls, config: Config, tenant: str) -> Self:
        """What members have put forward, and no owner has promoted yet."""
        return cls(config.tenant_dir(tenant) / "taught/offered", Scope(tenant, "team"), MOST_SHARED)

    async def skills(self) -> dict[str, Skill]:
        if not self.path.exists():
            return {}
        return dict((await asyncio.to_thread(discover_skills, directory=self.path)).by_name)

    async def taught(self) -> dict[str, Taught]:
        skills = await self.skills()
        return await asyncio.to_thread(lambda: {n: Taught.read(s) for n, s in skills.items()})

    def save(self, taught: Taught) -> bool:
        """Return whether it replaced one. It blocks."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self.path):
            file = self.path / taught.name / FILE
            if not (is_there := file.exists()) and len([*self.path.glob(f"*/{FILE}")]) >= self.most:
                raise FolderFull
            file.parent.mkdir(exist_ok=True)
            replace_file(file, [taught.file()])
        return is_there

    async def delete(self, store: Store, taught: Taught) -> None:
        """With the notes that name it."""
        await asyncio.to_thread(remove_tree, self.path / taught.name)
        room = [Scope(self.readers.tenant, "group", taught.room)] if taught.room else []
        for readers in (self.readers, *room):
            await withdraw_sources(store, readers, [source_of(taught.name)])
