"""An owner adds to the knowledge from chat: by a command, or by asking."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from agent.documents.processors import MAX_BYTES
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, tool
from agent.tools.workspace import Workspace
from channels.messages import Attachment, Reply
from gateway.core.clients import ChangeLocked, ChangeRefused, is_locked
from gateway.core.feature import OWNERS, ChatCommand, Feature
from gateway.core.people.library_words import translated
from gateway.core.turns.turn import Turn
from gateway.features.files.inbound import FileRefused, InboundFiles
from gateway.features.knowledge.service import KnowledgeFiles, file_name
from gateway.features.outside.asking import ask_if_exposed

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


class KnowledgeChat(Feature):
    tools = ("knowledge_add",)

    def __init__(self, gateway: "Gateway", files: KnowledgeFiles) -> None:
        super().__init__(gateway)
        self._files, self._inbound = files, InboundFiles(gateway)

    def commands(self) -> Iterable[ChatCommand]:
        return [ChatCommand("knowledge", self._command, OWNERS)]

    async def equip(self, turn: Turn, run: Run) -> None:
        tenant, actor = turn.tenant, turn.actor
        # Every request pays for a tool, so a tenant with no sign of using knowledge goes without.
        is_used = tenant.console_token or tenant.knowledge.model_fields_set
        is_owners_chat = actor.role == "owner" and turn.session.is_chat and turn.entry.private
        if is_used and is_owners_chat and not is_locked(tenant, "knowledge", actor.person):
            run.tools = [*run.tools, self._tool]

    @cached_property
    def _tool(self) -> Tool:
        return replace(tool(self.knowledge_add), repeatable=True)

    async def knowledge_add(self, context: ToolContext, text: str = "", path: str = "") -> str:
        """When asked, add text or a workspace file to the FAQ that everyone is answered from."""
        turn: Turn = context.run.deps
        if bool(text.strip()) == bool(path):
            raise ToolError("Give either the text, or the path of a file.")
        await ask_if_exposed(context, "question_knowledge")
        tenant, person = turn.tenant, turn.actor.person
        try:
            if path:
                workspace = Workspace(turn.workspace, hide=turn.config.files)
                data = await asyncio.to_thread(workspace.read, path, MAX_BYTES)
                await self._files.add(tenant, person, name := file_name(path), data)
            else:
                name = await self._files.note(tenant, person, text.strip())
        except ChangeRefused as refusal:
            raise ToolError(f"Nothing was added. {refusal}") from None
        guests = "" if tenant.knowledge.guests else " Guests are not answered from the knowledge."
        return f"Added as {name}. The console's Knowledge page can delete it.{guests}"

    async def _command(self, turn: Turn, words: str) -> None:
        message = turn.entry.message
        assert message
        text = "\n\n".join(filter(None, [message.quoted.strip(), words.strip()]))
        if not (text or message.attachments):
            turn.say("knowledge_usage")
            return
        lines = [await self._add(turn, each) for each in message.attachments]
        lines += [await self._add(turn, text)] if text else []
        if not turn.tenant.knowledge.guests:
            lines.append(turn.sentence("knowledge_not_for_guests"))
        turn.reply(Reply(text="\n".join(dict.fromkeys(lines)), verbatim=True))

    async def _add(self, turn: Turn, given: Attachment | str) -> str:
        """Return what the owner is told."""
        tenant, person, replaced = turn.tenant, turn.actor.person, False
        try:
            if isinstance(given, str):
                name = await self._files.note(tenant, person, given)
            else:
                name, data = file_name(given.name), await self._inbound.download(turn, given)
                replaced = await self._files.add(tenant, person, name := name or given.kind, data)
        except FileRefused as refusal:
            return str(refusal)
        except ChangeLocked:
            return turn.sentence("knowledge_locked")
        except ChangeRefused as refusal:
            reason = translated(str(refusal), turn.audience.language)
            return turn.sentence("knowledge_refused", reason=reason)
        return turn.sentence("knowledge_replaced" if replaced else "knowledge_added", name=name)
