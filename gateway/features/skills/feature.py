"""Offers each run the skills that its person and their team have taught."""

from collections.abc import Iterable, Mapping

from agent.run import Run
from agent.skills import Skills
from agent.skills.resolve import NAME, OwnSkills
from gateway.core.feature import Ability, ChatCommand, Feature
from gateway.core.personal_data import Erasure, Inventory, Subject
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.memory.notes import mark_as_team_reader
from gateway.features.skills.command import SkillsCommand
from gateway.features.skills.folders import SkillFolder, Taught
from gateway.features.skills.tools import FilesAreNoSkills, resolve_tool, save_tool


class TaughtSkills(Feature):
    tools = ("skill_save",)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("skills", SkillsCommand.run, ("owner", "member"))]

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        yield Ability(name="learning skills", tool="skill_save")

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.role == "guest":
            return
        skills = await self._offered(turn)
        may_save = turn.session.is_chat and not turn.tenant.tools.is_off("skill_save")
        # Listed before there is a skill to load, since the tools begin a prompt that only grows.
        if (skills.by_name or may_save) and all(each.name != NAME for each in run.tools):
            run.tools = [*run.tools, resolve_tool()]
        if skills.by_name:
            run.hooks = [*run.hooks, OwnSkills(skills)]
        if may_save:
            is_asked = turn.actor.person and turn.entry.kind in ("message", "decision")
            tools = [save_tool()] if is_asked else withheld(turn, [save_tool()], NOT_UNASKED)
            run.tools, run.hooks = [*run.tools, *tools], [*run.hooks, FilesAreNoSkills()]

    async def take_stock(self, erasure: Erasure, inventory: Inventory) -> None:
        inventory.skills |= {each.name for _, each in await self._taken(erasure)}

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        for folder, taught in await self._taken(erasure):
            await folder.delete(self.store, taught)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        taken = [each for erasure in subject.erasures() for each in await self._taken(erasure)]
        return {"skills": [vars(each) | {"kept_in": folder.path.name} for folder, each in taken]}

    async def _offered(self, turn: Turn) -> Skills:
        where = turn.config, turn.tenant.name
        if skills := await SkillFolder.of_team(*where).skills():
            await mark_as_team_reader(turn)
        # A heartbeat or a trigger may answer to others than the person whom it acts as.
        if turn.actor.person and turn.session.is_with_people:
            own, room = (
                await SkillFolder.of_person(*where, turn.actor.person).skills(),
                turn.session.room,
            )
            skills |= {n: s for n, s in own.items() if not room or s.metadata.get("room") == room}
        return Skills(skills)

    async def _taken(self, erasure: Erasure) -> list[tuple[SkillFolder, Taught]]:
        """A person's own, and the team's that they wrote. Words may take others' too."""
        if not (person := erasure.owner):
            return []
        where = self.gateway.config, erasure.tenant.name
        own = SkillFolder.of_person(*where, person)
        team, offers = SkillFolder.of_team(*where), SkillFolder.of_offers(*where)
        takes_others = erasure.order.words and erasure.order.team
        return [
            (folder, each)
            for folder in (own, team, offers)
            for each in (await folder.taught()).values()
            if folder == own or each.author == person or (takes_others and folder == team)
            if erasure.takes(each.text)
        ]
