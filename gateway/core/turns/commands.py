"""Chat commands, written once for every channel."""

from collections.abc import Iterable, Mapping

from gateway.core.feature import OWNERS, ChatCommand, EntryHandler, Feature
from gateway.core.turns.turn import Turn
from gateway.core.turns.unreadable import pass_over_unreadable
from gateway.records import COMMAND


class Commands(Feature):
    def entries(self) -> Mapping[str, EntryHandler]:
        return {COMMAND.name: self._dispatch}

    def commands(self) -> Iterable[ChatCommand]:
        return [
            ChatCommand("help", self._help, aside=True),
            ChatCommand("new", self._new),
            ChatCommand("stop", self._stop),
            ChatCommand("status", self._status, aside=True),
            ChatCommand("model", self._model, OWNERS),
        ]

    async def _dispatch(self, turn: Turn) -> None:
        name, words = COMMAND.payload(turn.entry)
        command = self.gateway.commands[name]
        if command.is_open_to(turn):
            await command.run(turn, words)
        else:
            turn.say("command_not_allowed")

    async def _help(self, turn: Turn, words: str) -> None:
        lines = [
            f"{turn.capabilities.command_prefix}{name}: {turn.sentence(f'help_{name}')}"
            for name, command in self.gateway.commands.items()
            if command.is_open_to(turn)
        ]
        turn.say("help", commands="\n".join(lines))

    async def _new(self, turn: Turn, words: str) -> None:
        if turn.entry.may_steer_session:
            await pass_over_unreadable(turn)
        if await self._abandon(turn):
            turn.ending.messages.clear()
            turn.ledger.record(turn.change, turn.history.seal_reset())
            turn.say("new_done")

    async def _stop(self, turn: Turn, words: str) -> None:
        """Intake has already cancelled all that came before this entry."""
        opted_out = turn.entry.message and turn.entry.message.consent == "stop"
        if await self._abandon(turn):
            turn.say("opted_out" if opted_out else "stop_done")

    async def _abandon(self, turn: Turn) -> bool:
        if not turn.entry.may_steer_session:
            turn.say("command_not_allowed")
            return False
        for feature in self.gateway.features:
            await feature.abandon(turn)
        return True

    async def _status(self, turn: Turn, words: str) -> None:
        tenant, conversation = turn.tenant, turn.entry.subject
        settings = await self.store.mailboxes.settings(tenant.name, conversation)
        turn.say(
            "status_guest" if turn.actor.role == "guest" else "status",
            model=turn.config.models[tenant.model_for(settings.get("model"))].model,
            person=turn.actor.person,
            role=turn.sentence(f"role_{turn.actor.role}"),
            messages=await self.store.mailboxes.depth(tenant.name, conversation),
        )

    async def _model(self, turn: Turn, words: str) -> None:
        choices = {name.lower(): name for name in (turn.tenant.model, *turn.tenant.models)}
        if chosen := choices.get(words.lower()):
            turn.set("model", None if chosen == turn.tenant.model else chosen)
            turn.say("model_set", current=chosen)
        else:
            turn.say("model_current", current=turn.model_name, choices=", ".join(choices.values()))
