"""How `watch` and `/checklist` join the daemon."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from agent.heartbeat.checklist import UnreadableChecklist, read_checklist
from agent.journal import results
from agent.messages import Message
from agent.run import Run
from gateway.core.feature import OWNERS, Ability, ChatCommand, Feature
from gateway.core.personal_data import Erasure, Subject
from gateway.core.turns.incoming import CAME_OF
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.schedules.requests import allowance, is_asked
from gateway.features.watches.checklist import (
    Item,
    add_item,
    checklists_of,
    items_in,
    reader_of,
    remove_items,
)
from gateway.features.watches.tool import watch_tool

_ID = re.compile(r"\b[0-9a-f]{8}\b")


class Watches(Feature):
    tools = ("watch",)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("checklist", self._checklist, OWNERS, aside=True)]

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = 'For "tell me when" or "keep an eye on", use watch: it is silent until then.'
        yield Ability(name="watches", tool="watch", advice=advice, setting="schedule_limits")
        if turn.actor.role != "guest":
            is_read = bool(reader_of(turn.config, turn.tenant))
            yield Ability(name="watching for the whole team", is_on=is_read, setting="heartbeat")

    async def equip(self, turn: Turn, run: Run) -> None:
        if turn.actor.person and turn.actor.role != "guest" and allowance(turn).jobs:
            own = [watch_tool(has_checklist=bool(reader_of(turn.config, turn.tenant)))]
            run.tools = [*run.tools, *(own if is_asked(turn) else withheld(turn, own, NOT_UNASKED))]

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        def is_taken(item: Item) -> bool:
            return item.person == erasure.owner and erasure.takes(item.text)

        for path in checklists_of(turn.config, turn.tenant) if erasure.owner else ():
            await remove_items(path, is_taken)

    def sequels(self, messages: Sequence[Message]) -> Callable[[Message], bool]:
        """The alerts of the watches that these set."""
        confirmations = (
            result.content for call, result in results(messages) if call.name == "watch"
        )
        ids = {each for text in confirmations for each in _ID.findall(text)}
        return lambda message: (message.details or {}).get(CAME_OF) in ids

    async def export(self, subject: Subject) -> Mapping[str, object]:
        paths = checklists_of(self.gateway.config, subject.tenant)
        items = [item for path in paths for item in await items_in(path)]
        return {"checklist": [item.text for item in items if item.person in subject.names]}

    async def _checklist(self, turn: Turn, words: str) -> None:
        if not ((beat := reader_of(turn.config, turn.tenant)) and beat.checklist):
            turn.say("checklist_unread", tenant=turn.tenant.label)
            return
        try:
            if await _edit(turn, beat.checklist, words):
                text = await asyncio.to_thread(read_checklist, beat.checklist)
                turn.say("checklist" if text else "checklist_empty", items=text)
            else:
                turn.say("checklist_usage")
        except (UnreadableChecklist, OSError) as error:
            turn.say("checklist_broken", cause=error)


async def _edit(turn: Turn, path: Path, words: str) -> bool:
    """False unless the words say what to do. No words ask only to see it."""
    match words.split(maxsplit=1):
        case [action, text] if action.lower() == "add":
            await add_item(path, Item(text, turn.actor.person))
            return True
        case [action, text] if action.lower() == "remove":
            found = [item for item in await items_in(path) if text.lower() in item.text.lower()]
            found = [item for item in found if len(item.text) == len(text)] or found
            if is_clear := len({item.text for item in found}) == 1:
                await remove_items(path, found.__contains__)
            return is_clear
    return not words
