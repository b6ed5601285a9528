"""Files and voice notes, in and out."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.run import Run
from gateway.core.feature import Ability, Feature, TimerHandler
from gateway.core.personal_data import Erasure
from gateway.core.session_files import remove_kept, sent_files
from gateway.core.turns.turn import Turn
from gateway.features.files.inbound import InboundFiles, remove_copies
from gateway.features.files.listing import FileListing
from gateway.features.files.outbound import sending_tools
from gateway.ids import parts_of
from gateway.records import Entry
from gateway.store.change import Change, Timer

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class Files(Feature):
    tools = ("read_attachment", "send_file")

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._inbound = InboundFiles(gateway)

    def timers(self) -> Mapping[str, TimerHandler]:
        return {"sent-file": self._expire}

    async def compose(self, turn: Turn, entry: Entry, message: Message) -> Message:
        return await self._inbound.compose(turn, entry, message)

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        is_on = bool(turn.tenant.transcriber)
        yield Ability(name="hearing voice notes", is_on=is_on, setting="transcriber")

    async def equip(self, turn: Turn, run: Run) -> None:
        await self._inbound.equip(turn, run)
        run.tools = [*run.tools, *sending_tools(turn)]
        if turn.session.is_chat:
            run.hooks = [*run.hooks, FileListing(turn)]

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        await asyncio.to_thread(remove_copies, turn.workspace, erasure.messages)
        folder = sent_files(turn.config, turn.tenant.name, turn.session)
        await asyncio.to_thread(remove_kept, folder, {each.id for each in erasure.messages})

    def folders(self, erasure: Erasure) -> Mapping[Path, str]:
        return {sent_files(self.gateway.config, erasure.tenant.name, erasure.session): "sent"}

    async def _expire(self, timer: Timer) -> None:
        tenant, session, name = parts_of(timer.id)
        copy = sent_files(self.gateway.config, tenant, session) / name
        await asyncio.to_thread(copy.unlink, missing_ok=True)
        await self.store.commit(Change().firing(timer))
