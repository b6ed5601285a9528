"""`/approve` and `/deny`. They run beside the conversation, so a busy one does not delay them."""

from collections.abc import Iterable
from functools import partial

from agent.messages import new_id
from channels.local import CONNECTED
from gateway.config.people import BUILT_IN_OWNERS
from gateway.core.feature import ChatCommand
from gateway.core.turns.turn import Turn
from gateway.features.approvals.answers import answer_in, offered_before
from gateway.features.approvals.hosts import allowed_hosts, set_hosts
from gateway.features.approvals.service import WAIT_SECONDS, Approval, Approvals
from gateway.store.change import Change

_SHOWN_AGAIN = 5
_LINES_LOOKED_AT = 50


class ApprovalCommands:
    def __init__(self, approvals: Approvals) -> None:
        self._approvals, self._store = approvals, approvals.store

    def commands(self) -> Iterable[ChatCommand]:
        return [
            ChatCommand("approve", partial(self._decide, approve=True), aside=True),
            ChatCommand("deny", partial(self._decide, approve=False), aside=True),
            ChatCommand(
                "allowed", self._approvals.allowed.command, ("owner", "member"), aside=True
            ),
        ]

    async def take_answer(self, turn: Turn) -> bool:
        """A bare yes or no decides a confirmation, unless it could be about something else."""
        answers, first = set(map(answer_in, turn.entries)), turn.entries[0]
        if len(answers) > 1 or (approve := answers.pop()) is None:
            return False
        waiting = await self._approvals.waiting(turn.tenant.name)
        if not (
            own := [a for a in waiting if a.is_confirmation and a.decider == turn.actor.person]
        ):
            return False
        assert first.message
        lines = await self._store.transcripts.read(
            turn.tenant.name, turn.conversation, newest=_LINES_LOOKED_AT
        )
        offered, quoted = offered_before(first, lines), first.message.quoted
        meant = [a for a in own if (a.id in quoted if quoted else f"/approve {a.id}" in offered)]
        if len(meant) == 1:
            await self._decide(turn, meant[0].id, approve=approve)
        elif meant:
            _offer(turn, meant, "approval_none")
        return bool(meant)

    async def _decide(self, turn: Turn, words: str, *, approve: bool) -> None:
        approvals, tenant = self._approvals, turn.tenant
        waiting = await approvals.waiting(tenant.name)
        typed = words.lower().strip(" .`()")
        for_host, always = (typed.split()[-1:] == [word] for word in ("host", "always"))
        if for_host or always:
            typed = typed.rpartition(" ")[0].strip()
        if typed and not approve and await self._take_back(turn, typed):
            return
        named = [
            each for each in waiting if (each.id == typed if typed else _was_shown(each, turn))
        ]
        meant = [each for each in named if each.concerns(turn.actor)]
        if named and not meant:
            turn.say("command_not_allowed")
            return
        if len(meant) != 1:
            unseen = waiting if turn.actor.person in BUILT_IN_OWNERS and not typed else []
            _offer(turn, meant or unseen, "approval_unknown" if typed else "approval_none")
            return
        (approval,) = meant
        # Handled again after a crash, a bare command must not decide the next call too.
        once = self._store.flags.once(Change(), f"decided/{turn.entry.id}", WAIT_SECONDS)
        if for_host := for_host and approve and bool(approval.host):
            hosts = await allowed_hosts(self._store, tenant.name, turn.actor.person)
            set_hosts(self._store, once, tenant.name, turn.actor.person, [*hosts, approval.host])
        awaited = _awaits_the_result(turn, approval)
        result = await approvals.decide(
            tenant,
            approval.id,
            turn.actor,
            approve=approve,
            always=always,
            change=once,
            answering=turn.entry if awaited else None,
        )
        settled = result in ("approved", "denied")
        if settled and awaited:
            # The decision has taken over this message's trace, so this turn must not end it.
            turn.entries[-1] = turn.entry.model_copy(update={"id": new_id()})
        elif settled and for_host:
            turn.say("approval_host_allowed", host=approval.host)
        elif result == "approved" and always and approval.may_stand:
            turn.say("approval_stands", tool=approval.tool, who=approval.who)
        elif not (settled and _is_answered_here(approval, turn, approve=approve)):
            turn.say(f"approval_{result}", tool=approval.tool, id=approval.id)

    async def _take_back(self, turn: Turn, host: str) -> bool:
        tenant, person = turn.tenant.name, turn.actor.person
        if host not in (hosts := await allowed_hosts(self._store, tenant, person)):
            return False
        set_hosts(
            self._store, turn.change, tenant, person, (each for each in hosts if each != host)
        )
        turn.say("approval_host_denied", host=host)
        return True


def _offer(turn: Turn, choices: list[Approval], otherwise: str) -> None:
    turn.say("approval_which" if choices else otherwise, count=len(choices))
    for approval in choices[:_SHOWN_AGAIN]:
        turn.ending.relays = approval.origin.conversation != turn.conversation
        turn.reply(approval.shown(turn.audience, turn.capabilities.command_prefix))


def _arose_here(approval: Approval, turn: Turn) -> bool:
    there, here = approval.origin.address, turn.entry.address
    return bool(there and here and there.key == here.key)


def _is_answered_here(approval: Approval, turn: Turn, *, approve: bool) -> bool:
    """Whether what comes of the decision follows at once, and makes a receipt needless."""
    is_own_request = approval.decider and approval.origin.session == turn.conversation
    return _arose_here(approval, turn) and (not approve or bool(is_own_request))


def _was_shown(approval: Approval, turn: Turn) -> bool:
    """A command with no id never decides what its sender has not been shown."""
    if approval.origin.session.belongs_to(turn.entry.subject) or _arose_here(approval, turn):
        return True
    return turn.entry.private and turn.actor.person in approval.told


def _awaits_the_result(turn: Turn, approval: Approval) -> bool:
    """A terminal or an API call listens only until its message is answered."""
    addresses = (approval.origin.address, turn.entry.address)
    connected = all(address and address.channel in CONNECTED for address in addresses)
    return connected and approval.origin.session == turn.conversation
