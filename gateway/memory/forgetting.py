"""`/forget`. It cannot be undone, so it says what will go and waits for a yes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from agent.memory import Unsupported
from agent.sessions.erasure import standing
from gateway.feature import Command, Feature
from gateway.memory.compaction import open_session
from gateway.memory.erasure import Erasure, Order, chosen_lines, chosen_messages
from gateway.memory.speakers import is_chat
from gateway.memory.subjects import Subject
from gateway.records import room_of, session_name
from gateway.store.ledger import sessions_named
from gateway.turns.turn import Turn

CONFIRM_MINUTES = 5

_EVERYTHING = ("", "all", "everything", "me")


class Forgetting(Feature):
    def commands(self) -> Iterable[Command]:
        return [Command("forget", self._forget)]

    async def _forget(self, turn: Turn, typed: str) -> None:
        words = typed.strip(" .!\"'\u201c\u201d\u2018\u2019")
        if not (turn.entry.private or turn.actor.role == "owner"):
            turn.say("command_not_allowed")
        elif words.lower() == "yes":
            await self._confirmed(turn)
        elif words.lower() in _EVERYTHING:
            self._ask(turn, Order(what="everything", person=turn.actor.person))
            turn.say(
                "forget_person" if turn.entry.private else "forget_room", minutes=CONFIRM_MINUTES
            )
        else:
            await self._offer(turn, Order(what="words", person=turn.actor.person, words=words))

    async def _offer(self, turn: Turn, order: Order) -> None:
        await turn.withhold()
        tenant, messages = turn.tenant.name, []
        children = await sessions_named(self.store, tenant, f"{turn.session}~")
        for history in [turn.history, *(open_session(self.store, tenant, c) for c in children)]:
            messages += await asyncio.to_thread(chosen_messages, await standing(history), order)
        # Commands, and what a provider refused, are in no history.
        lines = await self.store.transcripts.read(tenant, turn.session)
        earlier = [line for line in lines if line.id != turn.entry.id]
        count = len(messages or await asyncio.to_thread(chosen_lines, earlier, order, []))
        memories = []
        with suppress(Unsupported):
            erasure = self.gateway.feature(Erasure)
            memories = await erasure.chosen_memories(turn, turn.identity, order.words)
        if not (count or memories):
            # A yes after this must not confirm an earlier question.
            self.store.flags.clear(turn.change, _question(turn))
            turn.say("forget_nothing")
            return
        self._ask(turn, order)
        turn.say("forget_words", messages=count, memories=len(memories), minutes=CONFIRM_MINUTES)

    def _ask(self, turn: Turn, order: Order) -> None:
        seconds = CONFIRM_MINUTES * 60
        self.store.flags.set(turn.change, _question(turn), seconds, order.model_dump_json())

    async def _confirmed(self, turn: Turn) -> None:
        if (asked := await self.store.flags.get(_question(turn))) is None:
            turn.say("forget_unasked")
            return
        order, erasure = Order.model_validate_json(asked), self.gateway.feature(Erasure)
        self.store.flags.clear(turn.change, _question(turn))
        await erasure.carry_out(turn, order)
        if order.what == "everything":
            for session, person in (await self._kin(turn)).items():
                if session != turn.session:
                    erasure.order(
                        turn.change,
                        turn.tenant.name,
                        session,
                        Order(what="everything", person=person),
                    )
        if turn.ending.state != "failed":
            turn.say("forget_done")

    async def _kin(self, turn: Turn) -> dict[str, str]:
        """The room with its threads, or the person's sessions under each name."""
        if room := room_of(turn.session):
            threads = await sessions_named(self.store, turn.tenant.name, f"{room}%2F")
            return dict.fromkeys([room, *filter(is_chat, threads)], "")
        names = Subject.of(turn.tenant, turn.actor.person).names
        return {session_name("person", name): name for name in names}


def _question(turn: Turn) -> str:
    return f"forget/{turn.claim.session}/{turn.actor.person}"
