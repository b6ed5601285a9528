"""Calls that wait for an approval. `feature.py` carries out what is decided here."""

import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agent.lints.context import goal_of
from agent.messages import Record
from agent.outcome import Waiting
from agent.run import Identity, Run
from agent.tools.policy import CALLS_MCP, CONFIRM
from channels.messages import Button, Reply
from gateway.config.tenant import Tenant
from gateway.core.delivery.letters import unasked
from gateway.core.feature import Service
from gateway.core.people.profiles import Audience
from gateway.core.personal_data import Erasure
from gateway.core.turns.incoming import one_line
from gateway.core.turns.turn import Turn
from gateway.features.approvals.allowed_tools import AllowedTools
from gateway.ids import SessionId, reference, tenant_and_name
from gateway.records import Actor, Entry
from gateway.store.change import Change, Timer

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

TIMER = "approval"
WAIT_SECONDS = 30 * 60
MOST_IN_A_SESSION = 10
MOST_IN_A_TENANT = 200
PERSONAL = "personal"
"""Marks an interrupt that is for the run's own person to decide, and not for an owner."""
QUESTION = "question"
"""In such an interrupt's details: the name of the sentence that says what it would do."""
CAUSE = "cause"
"""Likewise: a kind of outside content that is loaded."""

_LABELLED = ("person", "text", "until", "prompt", "url", "every", "once", "host")
_REQUEST_CHARS = 8000
_DECIDED_SECONDS = 24 * 3600
"""How long a decision may wait for its session's turn."""

Verdict = Literal["approved", "denied", "expired"]
Result = Literal[
    "approved",
    "denied",
    "unknown",
    "not_an_owner",
    "second_person",
    "not_theirs",
    "not_let_in",
    "uses_grant",
]


class Approval(Record):
    id: str
    origin: Entry
    """What started the turn: its tenant, session, actor and address."""
    waiting: Waiting
    expires_at: float
    told: tuple[str, ...] = ()
    """Those who were asked privately."""

    # The run that asked. The one that goes on from it gets no more than it had.
    request: str
    identity: Identity
    workspace: Path | None
    purpose: str
    tools: tuple[str, ...]

    verdict: Verdict | None = None
    decided_by: str = ""

    @property
    def tool(self) -> str:
        """The one that would run, which for a found tool is not the one that was called."""
        return str(self.waiting.details.get("tool", self.waiting.call.name))

    @property
    def arguments(self) -> str:
        """All of them, as JSON."""
        given = self.waiting.details.get("arguments", self.waiting.call.arguments)
        return _spelt_out(json.dumps(given, ensure_ascii=False, indent=1))

    @property
    def second_person(self) -> bool:
        return bool(self.waiting.details.get("second_person"))

    @property
    def who(self) -> str:
        actor = self.origin.actor
        return one_line(actor.name or actor.person) or self.origin.session

    @property
    def asker(self) -> str:
        """By id, which nobody can pick, where there is one."""
        actor = self.origin.actor
        return actor.id or actor.name or actor.person or self.origin.session

    @property
    def decider(self) -> str:
        """The only person who may approve it. Empty where that is for the owners."""
        details = self.waiting.details
        return self.origin.actor.person if details.get(PERSONAL) or details.get(CONFIRM) else ""

    @property
    def is_confirmation(self) -> bool:
        """Of an action, by the person whom it is for."""
        return bool(self.decider and self.waiting.details.get(CONFIRM))

    @property
    def host(self) -> str:
        """One that may be allowed for good."""
        return str(self.waiting.details.get("host", ""))

    @property
    def may_stand(self) -> bool:
        """Whether an owner may allow its tool for good, for whoever asked."""
        actor = self.origin.actor
        is_waivable = self.waiting.details.get("reason") == CALLS_MCP
        return is_waivable and bool(actor.person) and not _is_guest(actor)

    def concerns(self, actor: Actor) -> bool:
        """An owner may deny any call."""
        return actor.role == "owner" or actor.person == self.decider != ""

    def open_to(self, person: str) -> bool:
        if self.decider:
            return person == self.decider
        return not (self.second_person and person == self.origin.actor.person)

    def is_beyond(self, tenant: Tenant, person: str) -> bool:
        """An owner whom the client has appointed has no say over the operator's grants."""
        return bool(self.waiting.details.get("grant")) and person in tenant.overlay.raised

    def shown(self, reader: Audience, prefix: str = "/") -> Reply:
        who = self.who if self.who == self.asker else f"{self.who} ({self.asker})"
        facts = {"id": self.id, "who": who, "tool": self.tool, "arguments": self.arguments}
        request = "approval_personal" if self.waiting.details.get(PERSONAL) else "approval_request"
        if request == "approval_personal":
            facts |= self._in_plain_words(reader, prefix)
        if self.is_confirmation:
            request = "approval_confirm"
        lines = [reader.say(request, **facts, prefix=prefix)]
        if request == "approval_personal" and not (self.decider and self.origin.private):
            who = self.who if self.decider else reader.say("approval_any_owner")
            lines.append(reader.say("approval_decider", who=who))
        commands = {"approve": f"/approve {self.id}"}
        if self.host:
            lines.append(reader.say("approval_for_host", id=self.id, host=self.host, prefix=prefix))
            commands["approve_host"] = f"/approve {self.id} host"
        if self.may_stand:
            lines.append(reader.say("approval_always", **facts, prefix=prefix))
            commands["approve_always"] = f"/approve {self.id} always"
        if self.tool == "bash" and reader.tenant.sandbox == "none":
            lines.append(reader.say("approval_on_host"))
        if self.second_person:
            lines.append(reader.say("approval_second_person"))
        buttons = tuple(
            Button(label=reader.say(f"{name}_button"), command=command)
            for name, command in (commands | {"deny": f"/deny {self.id}"}).items()
        )
        # An address that it asks about must not be fetched for a preview.
        is_address = self.tool == "web_fetch" or bool(self.waiting.details.get(PERSONAL))
        return Reply(text="\n".join(lines), verbatim=True, buttons=buttons, outside=is_address)

    def _in_plain_words(self, reader: Audience, prefix: str) -> dict[str, str]:
        details = self.waiting.details
        question = str(details.get(QUESTION) or "approval_question")
        cause, given = details.get(CAUSE) or "other", details.get("arguments")
        facts = {
            "question": reader.say(question, tool=self.tool, prefix=prefix),
            "cause": reader.say(f"approval_cause_{cause}", prefix=prefix),
        }
        if isinstance(given, dict):
            lines = (_as_a_line(reader, *each) for each in given.items())
            facts["arguments"] = _spelt_out("\n".join(lines))
        return facts


class Approvals(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._waiting = self.store.table("approvals", Approval)
        self.decided = self.store.table("decisions", Approval)
        self.allowed = AllowedTools(gateway)

    async def waiting(self, tenant: str) -> list[Approval]:
        """Oldest first."""
        found = (await self._waiting.all(tenant)).values()
        return sorted((a for a in found if a.expires_at > time.time()), key=lambda a: a.expires_at)

    async def decide(
        self,
        tenant: Tenant,
        approval_id: str,
        actor: Actor,
        *,
        approve: bool,
        always: bool = False,
        change: Change | None = None,
        answering: Entry | None = None,
    ) -> Result:
        """Only the first decision counts. `change` is committed with it.

        With `answering`, what comes of the call is the answer to that entry.
        """
        approval = await self._waiting.get(tenant.name, approval_id)
        if approval and not approval.concerns(actor):
            return "not_an_owner"
        if approval is None or approval.expires_at <= time.time():
            return "unknown"
        if approve and not approval.open_to(actor.person):
            return "not_theirs" if approval.decider else "second_person"
        if approve and approval.is_beyond(tenant, actor.person):
            return "uses_grant"
        verdict: Literal["approved", "denied"] = "approved" if approve else "denied"
        change = change or Change()
        if not await self.gateway.people.readmit(tenant, approval.origin):
            await self.store.commit(self.forget(change, approval))
            return "not_let_in"
        if approve and always and approval.may_stand:
            self.allowed.allow(change, tenant.name, approval.origin.actor.person, approval.tool)
        decided = approval.model_copy(update={"verdict": verdict, "decided_by": actor.person})
        committed = await self.store.commit(self._settle(change, decided, answering))
        return verdict if committed else "unknown"

    async def ask(self, turn: Turn, run: Run, calls: Sequence[Waiting]) -> bool:
        """Put the calls to their approvers when the turn ends. False if too many are waiting."""
        others = await self.waiting(turn.tenant.name)
        here = [each for each in others if each.origin.session == turn.session]
        own = {_sameness(a.waiting): a for a in here if a.origin.actor.person == turn.actor.person}
        wanted = {_sameness(call): call for call in calls}
        added = len(wanted.keys() - own.keys())
        # Guests are counted apart, so that they cannot leave the staff no room.
        peers = [each for each in others if _is_guest(each.origin.actor) == _is_guest(turn.actor)]
        if len(here) + added > MOST_IN_A_SESSION or len(peers) + added > MOST_IN_A_TENANT:
            return False
        for same, call in wanted.items():
            # A call that is asked for again is neither run twice nor put to the owners twice.
            approval = own.get(same) or await self._open(turn, _approval(turn, run, call))
            turn.reply(approval.shown(turn.audience, turn.capabilities.command_prefix))
        return True

    async def withdraw(self, change: Change, tenant: str, session: str) -> list[Approval]:
        """Take back whatever the session and its children have asked for, decided or not."""
        # In this order, so that one that is decided meanwhile is not missed.
        found = await self._waiting.all(tenant) | await self.decided.all(tenant)
        own = [each for each in found.values() if each.origin.session.belongs_to(session)]
        for approval in own:
            self.forget(change, approval)
        return own

    def forget(self, change: Change, approval: Approval) -> Change:
        for table in (self._waiting, self.decided):
            table.delete(change, approval.origin.tenant, approval.id)
        return change.clear_timer(TIMER, _timer_name(approval))

    async def erase(self, turn: Turn, erasure: Erasure) -> None:
        """An approval holds its request, and would write it back into the history."""
        if erasure.is_retention:
            return
        tenant, change, ids = turn.tenant.name, Change(), {each.id for each in erasure.messages}
        for allowed in await self.allowed.of(tenant, erasure.owner) if erasure.owner else ():
            if erasure.takes(allowed.tool):
                self.allowed.take_back(change, tenant, allowed)
        if erasure.is_whole:
            await self.withdraw(change, tenant, turn.session)
        for each in [*await self.waiting(tenant), *(await self.decided.all(tenant)).values()]:
            if not ids.isdisjoint([each.origin.id, each.waiting.id]):
                self.forget(change, each)
        await self.store.commit(change)

    async def _open(self, turn: Turn, approval: Approval) -> Approval:
        tenant, change, told = turn.tenant, turn.change, []
        # A heartbeat may have a person's context, though it runs in a session of its own.
        is_own = turn.entry.private and turn.actor.person
        quoted = turn.actor.session if is_own else turn.conversation
        for owner in _approvers(turn, approval):
            if targets := await self.gateway.people.targets(tenant, owner):
                channel = self.gateway.bots.capabilities(tenant.name, targets[0].address.channel)
                reader = await self.gateway.profiles.audience(tenant, person=owner)
                request = approval.shown(reader, channel.command_prefix)
                session = SessionId.of_person(owner)
                change.send(unasked(tenant.name, targets, request, session, quotes=quoted))
                told.append(owner)
        approval = approval.model_copy(update={"told": tuple(told)})
        self._waiting.put(change, tenant.name, approval.id, approval)
        change.set_timer(TIMER, _timer_name(approval), approval.expires_at)
        return approval

    def _settle(self, change: Change, approval: Approval, answering: Entry | None = None) -> Change:
        origin = approval.origin
        self._waiting.require(change, origin.tenant, approval.id, present=True)
        self._waiting.delete(change, origin.tenant, approval.id)
        self.decided.put(change, origin.tenant, approval.id, approval)
        change.set_timer(TIMER, _timer_name(approval), time.time() + _DECIDED_SECONDS)
        entry = origin.model_copy(update={"kind": "decision", "subject": approval.id, "batch": ""})
        if answering:
            entry = entry.model_copy(update={"id": answering.id, "address": answering.address})
            return change.post(entry)
        entry = entry.model_copy(update={"id": reference("decision", origin.tenant, approval.id)})
        return change.first_arrival(entry).post(entry)

    async def expire(self, timer: Timer) -> None:
        tenant, approval_id = tenant_and_name(timer.id)
        change = Change().firing(timer)
        if approval := await self._waiting.get(tenant, approval_id):
            self._settle(change, approval.model_copy(update={"verdict": "expired"}))
        else:
            self.decided.delete(change, tenant, approval_id)
        await self.store.commit(change)


def _approval(turn: Turn, run: Run, call: Waiting) -> Approval:
    return Approval(
        id=reference(turn.tenant.name, turn.session, call.id)[:8],
        origin=turn.entry.model_copy(update={"actor": turn.actor}),
        waiting=call,
        expires_at=time.time() + WAIT_SECONDS,
        request=goal_of(run)[:_REQUEST_CHARS],
        identity=run.identity,
        workspace=run.workspace,
        purpose=run.purpose,
        tools=tuple(tool.name for tool in run.tools if not tool.refusal),
    )


def _as_a_line(reader: Audience, name: str, value: object) -> str:
    """A value's further lines are marked, so that none can pass for an argument or for us."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    label = reader.say(f"approval_label_{name}") if name in _LABELLED else name
    if isinstance(value, bool):
        text = reader.say("approval_yes" if value else "approval_no")
    return f"{label}: {text}".replace("\n", "\n│ ")


def _spelt_out(text: str) -> str:
    """So that no character is invisible, or reorders the others."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def _approvers(turn: Turn, approval: Approval) -> Iterable[str]:
    """Whom to ask privately: nobody, if whoever is in the chat can decide."""
    entry, actor = turn.entry, turn.actor
    present = entry.address and (entry.private or entry.message)

    def may_approve(person: str) -> bool:
        return approval.open_to(person) and not approval.is_beyond(turn.tenant, person)

    if present and approval.concerns(actor) and may_approve(actor.person):
        return ()
    if approval.decider:
        return [approval.decider]
    return filter(may_approve, turn.tenant.owners)


def _is_guest(actor: Actor) -> bool:
    return actor.role == "guest"


def _sameness(call: Waiting) -> tuple[str, str]:
    return call.call.name, call.call.arguments


def _timer_name(approval: Approval) -> str:
    return f"{approval.origin.tenant}/{approval.id}"
