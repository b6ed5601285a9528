"""A turn's side of an approval: asking when it ends, and going on once someone has decided."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from agent import resume
from agent.hooks import Telling
from agent.messages import Message
from agent.notes import Note
from agent.outcome import Outcome, Waiting
from agent.run import Run
from channels.markup import visible
from channels.messages import Reply
from gateway.core.delivery.letters import unasked
from gateway.core.feature import ChatCommand, EntryHandler, Feature, Restriction, TimerHandler
from gateway.core.personal_data import Erasure, Subject
from gateway.core.run_kinds import HEARTBEAT, SCHEDULE, kind_of
from gateway.core.turns.agent_run import converse, new_run
from gateway.core.turns.chat import reply_with
from gateway.core.turns.incoming import marked
from gateway.core.turns.previews import Presence
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED
from gateway.features.approvals.commands import ApprovalCommands
from gateway.features.approvals.service import TIMER, Approval, Approvals
from gateway.ids import SessionId
from gateway.store.change import Lease
from gateway.store.ledger import discard_history

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

UNATTENDED = (
    "An owner has just approved a call that was waiting. Whatever the request says about staying "
    "quiet, your answer is sent to them: say in plain words what came of the call."
)
_WHY = {
    "denied": "an owner denied it",
    "declined": "the user declined it",
    "expired": "nobody approved it in time",
}


Resumer = Callable[[Turn, Waiting, Sequence[Message], str], Awaitable[None]]
"""Takes the decision's turn, the call, the messages that make it, and the refusal or ""."""


class ApprovalsFeature(Feature):
    def __init__(
        self, gateway: "Gateway", approvals: Approvals, resumers: Mapping[str, Resumer]
    ) -> None:
        """`resumers` are for the kinds of entry whose runs go on in a way of their own."""
        super().__init__(gateway)
        self._approvals, self._resumers = approvals, resumers
        self._commands = ApprovalCommands(approvals)
        self._runs: WeakValueDictionary[Lease, Run] = WeakValueDictionary()

    def commands(self) -> Iterable[ChatCommand]:
        return self._commands.commands()

    def entries(self) -> Mapping[str, EntryHandler]:
        return {"decision": self._carry_out}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {TIMER: self._approvals.expire}

    async def intercept(self, turn: Turn) -> bool:
        return await self._commands.take_answer(turn)

    async def equip(self, turn: Turn, run: Run) -> None:
        self._runs[turn.claim.lease] = run

    async def restrict(self, turn: Turn, run: Run) -> Restriction | None:
        approval = await self._decided(turn)
        return Restriction(keeps=approval.tools.__contains__, why=NOT_UNASKED) if approval else None

    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        if not outcome.waiting:
            return
        if outcome.status == "cancelled":
            why = "the request was stopped"
        elif await self._approvals.ask(turn, self._runs[turn.claim.lease], outcome.waiting):
            return
        else:
            why = "too many calls are waiting for approval"
            turn.say("approval_too_many")
        for call in outcome.waiting:
            turn.ending.messages += _refusal(call, why)

    async def abandon(self, turn: Turn) -> None:
        for approval in await self._approvals.withdraw(turn.change, turn.tenant.name, turn.session):
            # A task's goes unmentioned: the task itself reports that it was cancelled.
            if approval.origin.session == turn.session:
                turn.say("approval_withdrawn", tool=approval.tool, id=approval.id)
                turn.ending.messages += _refusal(approval.waiting, "the request was stopped")

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        await self._approvals.erase(turn, erasure)

    async def export(self, subject: Subject) -> Mapping[str, object]:
        allowed = await self._approvals.allowed.of(subject.tenant.name)
        return {"allowed_tools": [each.tool for each in allowed if each.person in subject.names]}

    async def give_up(self, turn: Turn) -> None:
        if approval := await self._decided(turn):
            self._approvals.forget(turn.change, approval)
            await self._pass_on(turn, approval, "failed")

    async def _decided(self, turn: Turn) -> Approval | None:
        """None once `/stop` or `/new` has taken it back."""
        if turn.entry.kind != "decision":
            return None
        return await self._approvals.decided.get(turn.tenant.name, turn.entry.subject)

    async def _carry_out(self, turn: Turn) -> None:
        if (approval := await self._decided(turn)) is None:
            turn.ending.state = "cancelled"
            return
        self._approvals.forget(turn.change, approval)
        approved = approval.verdict == "approved"
        call = resume.approval(approval.waiting)
        is_declined = approval.verdict == "denied" and approval.decided_by == approval.decider != ""
        verdict = "declined" if is_declined else str(approval.verdict)
        notice = "" if approved else turn.sentence(f"call_{verdict}", tool=approval.tool)
        if resumer := self._resumers.get(approval.purpose):
            await resumer(turn, approval.waiting, call, notice)
        elif approved:
            await self._go_on(turn, approval, call)
        else:
            # No model is called, so a refused command is not tried again in other words.
            turn.ending.messages += _refusal(approval.waiting, _WHY[verdict])
            turn.ending.messages.append(Message(role="assistant", origin="gateway", content=notice))
            turn.reply(Reply(text=notice, verbatim=True))
            if approval.verdict == "expired":
                await self._pass_on(turn, approval, "call_expired")
            _end_afresh(turn, approval)

    async def _go_on(self, turn: Turn, approval: Approval, incoming: list[Message]) -> None:
        run = new_run(turn, kind_of(approval.purpose))
        team = approval.identity.team and run.identity.team
        run.identity, run.workspace = replace(approval.identity, team=team), approval.workspace
        history = await turn.history.load()
        if approval.request and all(message.id != approval.waiting.id for message in history):
            reminder = resume.reminder(approval.waiting, approval.request)
            # A watch's request held its page, or what earlier ticks found.
            incoming = [marked(reminder) if _is_a_tick(approval) else reminder, *incoming]
        if turn.entry.address is None or approval.purpose == SCHEDULE.name:
            run.hooks = [*run.hooks, Telling(Note({f"decision {approval.id}": UNATTENDED}))]
        async with Presence(turn, run):
            outcome = await converse(turn, run, incoming)
        await reply_with(turn, outcome)
        if outcome.status not in ("interrupted", "cancelled"):
            await self._pass_on(turn, approval, "call_result", visible(outcome.text).strip())
            _end_afresh(turn, approval)

    async def _pass_on(
        self, turn: Turn, approval: Approval, sentence: str, answer: str | None = None
    ) -> None:
        """With no chat to answer in, tell the run's person, whoever decided, or every owner."""
        if turn.entry.address:
            return
        tenant = turn.tenant
        values = {"tool": approval.tool, "who": approval.who, "reference": turn.entry.id}
        deciders = [each for each in approval.told if each == approval.decided_by]
        for person in [*filter(None, [turn.actor.person])] or deciders or tenant.owners:
            if targets := await self.gateway.people.targets(tenant, person):
                history = SessionId.of_person(person)
                reader = await self.gateway.profiles.audience(tenant, history)
                text = reader.say(sentence, **values)
                if answer is not None:
                    text += f"\n\n{answer or reader.say('call_unexplained', **values)}"
                reply = Reply(text=text, verbatim=answer is None, outside=turn.ending.outside)
                turn.change.send(unasked(tenant.name, targets, reply, history, noted=True))


def _is_a_tick(approval: Approval) -> bool:
    return approval.purpose == HEARTBEAT.name


def _end_afresh(turn: Turn, approval: Approval) -> None:
    """A heartbeat or a trigger starts each run afresh."""
    if turn.entry.address is None and (_is_a_tick(approval) or not turn.actor.person):
        turn.ending.messages.clear()
        discard_history(turn.change, turn.tenant.name, turn.session)


def _refusal(call: Waiting, why: str) -> list[Message]:
    text = f"Not run: {why}. Do not try it again or another way, unless you are asked to."
    return resume.denial(call, text)
