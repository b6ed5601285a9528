"""Hand-over as it is met in a chat: the commands, the tool, and the messages that pass."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.outcome import Stop
from agent.run import Run
from agent.tools.base import Tool, ToolContext, ToolError, tool
from channels.messages import InboundMessage, Reply
from gateway.core.feature import OWNERS, ChatCommand, Feature, TimerHandler
from gateway.core.people.insiders import INSIDER
from gateway.core.personal_data import Erasure
from gateway.core.turns.incoming import message_of
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import withheld
from gateway.features.handover.files import files_of
from gateway.features.handover.history import guest_in
from gateway.features.handover.service import HandoverRefused, Handovers, paused_for, speaking_in
from gateway.records import Entry
from gateway.store.handovers import Handover

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

StaffCommand = Callable[[Turn, str, str], Awaitable[None]]
"""Takes the turn, a code and the words after it."""


class HandoverChat(Feature):
    tools = ("ask_for_person",)

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._handovers = Handovers(gateway)

    def commands(self) -> Iterable[ChatCommand]:
        # None runs aside: a holder's words must keep their order with their /take and /back.
        return [
            ChatCommand("human", self._human),
            ChatCommand("take", partial(_in_own_chat, self._take), OWNERS, for_staff=True),
            ChatCommand("reply", partial(_in_own_chat, self._reply), OWNERS, for_staff=True),
            ChatCommand("back", self._back),
        ]

    def timers(self) -> Mapping[str, TimerHandler]:
        return {"handover": self._handovers.on_time}

    async def equip(self, turn: Turn, run: Run) -> None:
        tenant = turn.tenant
        if not (tenant.handover and tenant.all_staff != [turn.actor.person]):
            return
        if turn.entry.kind == "message" and turn.capabilities.pushes:
            run.tools = [*run.tools, self._tool]
        elif tenant.channels:
            run.tools = [*run.tools, *withheld(turn, [self._tool], "Nobody can take over here.")]

    async def intercept(self, turn: Turn) -> bool:
        settings = turn.claim.settings
        if code := settings.get(speaking_in(turn.entry.target)):
            return await self._from_staff(turn, code)
        if (code := settings.get(paused_for(turn.actor.person))) and turn.capabilities.pushes:
            return await self._from_asker(turn, code)
        return False

    async def abandon(self, turn: Turn) -> None:
        if code := turn.claim.settings.get(paused_for(turn.actor.person)):
            await self._handovers.withdraw(turn.tenant, code)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        """A hand-over holds lines of the chat, and writes them to its history when it ends."""
        if not (erasure.is_whole or erasure.takes_belongings):
            return
        for handover in await self._handovers.open_ones([turn.tenant.name]):
            is_here = handover.session == turn.session
            is_theirs = turn.entry.private and handover.asker.person == erasure.order.person
            if erasure.is_whole:
                goes = is_here or is_theirs
            else:
                goes = is_here and any(map(erasure.takes, handover.texts))
            if goes:
                await self._handovers.withdraw(turn.tenant, handover.code)

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        """Not while they are a member, whose next message may have been stored by now."""
        if erasure.is_whole and await guest_in(self.gateway, turn.tenant, turn.session):
            turn.set(INSIDER, None)

    @cached_property
    def _tool(self) -> Tool:
        return replace(tool(self.ask_for_person), repeatable=True)

    async def ask_for_person(self, context: ToolContext) -> str:
        """Hand this chat to a human. Only when the user asks for one."""
        if context.run.parent:
            raise ToolError("Only the main agent can do that. Say so in your answer.")
        turn: Turn = context.run.deps
        # Their own words and no summary, which could tell staff what was said in private.
        answer = await self._handovers.ask(turn, _message(turn.entry).text)
        raise Stop("completed", "stop_hook", answer)

    async def _from_asker(self, turn: Turn, code: str) -> bool:
        if turn.claim.attempt > 1:
            open_ones = await self._handovers.open_ones([turn.tenant.name])
            if any(each.reference == turn.entry.id for each in open_ones):
                return False  # This very turn asked, and was cut short: the loop must finish it.
        desk, pauses = self._handovers, []
        for entry in turn.entries:
            said = _message(entry).text, await files_of(turn, entry, turn.session)
            pauses.append(await desk.hear(turn.tenant, code, *said, entry.target, entry.id))
        if not all(pauses):
            return False
        saved = {each.id for each in await turn.history.load()}
        messages = [await _passed_on(turn, each) for each in turn.entries if each.id not in saved]
        turn.ending.messages += [each for each in messages if each.content.strip()]
        turn.ending.detail = "passed to a person"
        return True

    async def _from_staff(self, turn: Turn, code: str) -> bool:
        chat = turn.entry.target
        held = await self._handovers.held_in(turn.tenant.name, chat)
        if not held or not turn.tenant.is_staff(turn.actor):
            turn.set(speaking_in(chat), None)
            return False
        await _as_go_between(turn)
        open_ones = await self._handovers.open_ones([turn.tenant.name])
        for entry in turn.entries:
            message = _message(entry)
            if [each.code for each in held] != [code] or _is_doubtful(message, code, open_ones):
                turn.say("handover_unclear", open=_listed(open_ones))
            else:
                await _or_refusal(turn, self._answer(turn, entry, code, message.text))
        return True

    async def _answer(
        self, turn: Turn, entry: Entry, code: str, text: str, *, receipt: bool = False
    ) -> None:
        desk, tenant = self._handovers, turn.tenant
        handover = await desk.find(tenant.name, code)
        files = await files_of(turn, entry, handover.session) if handover else []
        await desk.reply(
            tenant, code, turn.actor, text, entry.target, entry.id, files=files, receipt=receipt
        )

    async def _human(self, turn: Turn, words: str) -> None:
        answer = await self._handovers.ask(turn, words)
        turn.reply(Reply(text=answer, verbatim=True))
        turn.ending.messages += [
            await _passed_on(turn, turn.entry),
            Message(role="assistant", origin="gateway", content=answer),
        ]

    async def _take(self, turn: Turn, code: str, words: str) -> None:
        if not code:
            await self._list(turn)
            return
        await self._handovers.take(turn.tenant, code, turn.actor, turn.entry.target, turn.entry.id)

    async def _reply(self, turn: Turn, code: str, words: str) -> None:
        if words or (code and _message(turn.entry).attachments):
            await self._answer(turn, turn.entry, code, words, receipt=True)
        else:
            await self._list(turn)

    async def _back(self, turn: Turn, words: str) -> None:
        """From either side: a guest in a room has no /stop."""
        settings, is_staff = turn.claim.settings, turn.tenant.is_staff(turn.actor)
        holds_one = is_staff and (words or speaking_in(turn.entry.target) in settings)
        if is_staff and (holds_one or paused_for(turn.actor.person) not in settings):
            await _in_own_chat(self._hand_back, turn, words)
        else:
            await self.abandon(turn)
            turn.say("handover_left")

    async def _hand_back(self, turn: Turn, code: str, words: str) -> None:
        chat, tenant = turn.entry.target, turn.tenant
        code = code or turn.claim.settings.get(speaking_in(chat), "")
        if code not in {each.code for each in await self._handovers.open_ones([tenant.name])}:
            await self._list(turn)
            return
        is_told = code in {each.code for each in await self._handovers.held_in(tenant.name, chat)}
        await self._handovers.hand_back(tenant, code, turn.actor, turn.entry.id)
        if not is_told:
            turn.say("handover_closed", code=code)

    async def _list(self, turn: Turn) -> None:
        open_ones = await self._handovers.open_ones([turn.tenant.name])
        turn.say("handover_list" if open_ones else "handover_none", open=_listed(open_ones))


async def _in_own_chat(run: StaffCommand, turn: Turn, words: str) -> None:
    if not (turn.entry.private and turn.capabilities.pushes):
        turn.say("command_not_allowed")
        return
    await _as_go_between(turn)
    code, rest, *_ = *words.split(maxsplit=1), "", ""
    await _or_refusal(turn, run(turn, code.strip("[]:,.").upper(), rest))


async def _as_go_between(turn: Turn) -> None:
    """What passes belongs to the asker's conversation, and is erased with it."""
    turn.ending.relays = True
    await turn.withhold()


async def _or_refusal(turn: Turn, step: Awaitable[None]) -> None:
    try:
        await step
    except HandoverRefused as refusal:
        turn.say(refusal.sentence, **refusal.values)


def _is_doubtful(message: InboundMessage, code: str, open_ones: list[Handover]) -> bool:
    """It is a mistyped command, or it answers a message about someone else."""
    others = (each.code for each in open_ones if each.code != code)
    quotes_another = message.quoted.startswith("[") and not message.quoted.startswith(f"[{code}]")
    return (
        message.text.startswith("/") or quotes_another or any(o in message.quoted for o in others)
    )


async def _passed_on(turn: Turn, entry: Entry) -> Message:
    """For the history, so that the bot knows afterwards what was said and sent."""
    turn.ending.is_passed_on = True
    return await message_of(turn, entry)


def _listed(open_ones: list[Handover]) -> str:
    return "\n".join(
        f"[{each.code}] {each.who}" + (f" → {each.holder.person}" if each.holder else "")
        for each in open_ones
    )


def _message(entry: Entry) -> InboundMessage:
    assert entry.message
    return entry.message
