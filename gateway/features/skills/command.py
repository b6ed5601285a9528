"""`/skills`: seeing, deleting and sharing taught skills."""

import asyncio
from dataclasses import replace

from channels.messages import Reply
from gateway.core.turns.turn import Turn
from gateway.features.skills.folders import (
    MOST_SHARED,
    FolderFull,
    SkillFolder,
    Taught,
    skill_name,
)


class SkillsCommand:
    def __init__(self, turn: Turn) -> None:
        self._turn, self._store = turn, turn.gateway.store
        self._is_owner = turn.actor.role == "owner"
        self._own = SkillFolder.of_person(turn.config, turn.tenant.name, turn.actor.person)
        self._team = SkillFolder.of_team(turn.config, turn.tenant.name)
        self._offers = SkillFolder.of_offers(turn.config, turn.tenant.name)

    @classmethod
    async def run(cls, turn: Turn, words: str) -> None:
        verb, name = (*words.lower().split(maxsplit=1), "", "")[:2]
        command = cls(turn)
        actions = {
            "show": command._show,
            "delete": command._delete,
            "offer": command._offer,
            "promote": command._promote,
        }
        turn.ending.relays = True  # A skill's deletion would not look for it in the transcript.
        try:
            await (actions[verb](skill_name(name)) if verb in actions else command._list())
        except FolderFull:
            turn.say("skills_full", limit=MOST_SHARED)

    async def _list(self) -> None:
        turn, lines = self._turn, list[str]()
        titles = {self._own: "skills_own", self._team: "skills_team", self._offers: "skills_offers"}
        for folder, title in titles.items():
            if skills := [each for each in await self._open(folder) if self._may_say(folder, each)]:
                lines += [turn.sentence(title), *(f"- {s.name}: {s.description}" for s in skills)]
        self._say(*lines or [turn.sentence("skills_none")], "", turn.sentence("skills_usage"))

    async def _show(self, name: str) -> None:
        if not self._turn.entry.private:
            self._turn.say("skills_in_private")
        elif found := await self._find(name, self._own, self._offers, self._team):
            self._say(found[1].text)

    async def _delete(self, name: str) -> None:
        if found := await self._find(name, self._own, self._offers, self._team):
            folder, taught = found
            if folder == self._team and not self._is_owner:
                self._turn.say("command_not_allowed")
            else:
                await folder.delete(self._store, taught)
                self._turn.say("skills_deleted", name=name)

    async def _offer(self, name: str) -> None:
        if found := await self._find(name, self._own):
            other = (await self._offers.taught()).get(name)
            if other and other.author != found[1].author:
                self._turn.say("skills_name_taken", name=name)
            else:
                await asyncio.to_thread(self._offers.save, replace(found[1], room=""))
                self._turn.say("skills_offered", name=name)

    async def _promote(self, name: str) -> None:
        if not self._is_owner:
            self._turn.say("skills_only_owners", name=name)
        elif found := await self._find(name, self._own, self._offers):
            folder, taught = found
            await asyncio.to_thread(self._team.save, replace(taught, room=""))
            # Or their own would hide the team's, and later changes to it.
            await folder.delete(self._store, taught)
            self._turn.say("skills_promoted", name=name)

    async def _open(self, folder: SkillFolder) -> list[Taught]:
        """An offer is between its author and the owners."""
        every, person = (await folder.taught()).values(), self._turn.actor.person
        is_open = self._is_owner or folder != self._offers
        return [each for each in every if is_open or each.author == person]

    def _may_say(self, folder: SkillFolder, taught: Taught) -> bool:
        turn = self._turn
        return turn.entry.private or folder == self._team or taught.room == turn.session.room

    async def _find(self, name: str, *folders: SkillFolder) -> tuple[SkillFolder, Taught] | None:
        for folder in folders:
            if taught := next(
                (each for each in await self._open(folder) if each.name == name), None
            ):
                return folder, taught
        self._turn.say("skills_unknown")
        return None

    def _say(self, *lines: str) -> None:
        self._turn.reply(Reply(text="\n".join(lines), verbatim=True))
