"""Puts a tick's result into letters, each traced so that its delivery is known apart."""

from agent.heartbeat.records import Notice, Result, State
from agent.heartbeat.tick import CHECK_KEY, UNREACHABLE
from agent.heartbeat.verdict import BLANK
from agent.messages import new_id
from channels.messages import Button, Reply
from gateway.core.delivery.letters import unasked
from gateway.core.people.profiles import Audience
from gateway.core.people.recipients import Recipient
from gateway.core.turns.turn import Turn
from gateway.features.heartbeats.checks import in_words_of
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.heartbeats.recipients import Recipients, owners_to_tell
from gateway.features.heartbeats.state import Delivery
from gateway.features.heartbeats.watch import Watch, watch_in
from gateway.records import Entry

NOBODY_TO_ALERT = (
    'has nobody to alert. Give someone role = "owner" and an id on one of the channels, '
    "or set `to` or `target`."
)

_CAUSES = {
    "auth": "account",
    "rate_limit": "model",
    "unavailable": "model",
    "billing": "budget",
    "max_budget_usd": "budget",
}


async def send_notices(
    turn: Turn,
    beat: TenantHeartbeat,
    result: Result,
    state: State,
    recipients: Recipients,
    closing: str = "",
) -> list[Delivery]:
    """`closing` is the id of the alert that ends a watch."""
    keys = {problem.id: problem.key for problem in state.problems}
    sent = []
    for notice in result.notices:
        reader = await turn.gateway.profiles.audience(beat.tenant, recipients[notice.to].session)
        reply = _reply(reader, beat, notice, keys.get(notice.problem, ""))
        if notice.id == closing:
            text = f"{reply.text}\n\n{reader.say('watch_fulfilled')}"
            reply = reply.model_copy(update={"text": text, "buttons": ()})
        # Any but a new alert repeats what an earlier tick found.
        outside = turn.ending.outside or notice.kind != "alert" or reply.verbatim
        reply = reply.model_copy(update={"outside": outside})
        _send(turn, notice.id, recipients[notice.to], reply, noted=notice.kind != "ok")
        sent.append(Delivery(to=notice.to, reference=notice.id))
    return sent


async def tell_of_health(
    turn: Turn, beat: TenantHeartbeat, result: Result, recipients: Recipients
) -> list[Delivery]:
    """A watch's goes to its person. Any other's to the owners' own chats and the operator's."""
    if result.health is None:
        return []
    is_plain = result.cause in ("checklist", UNREACHABLE)

    def words(reader: Audience) -> Reply:
        known = beat.say_to(reader, f"cause_{_CAUSES.get(result.cause, 'other')}")
        text = beat.say_to(reader, str(result.health), cause=result.error if is_plain else known)
        is_a_servers = result.cause == UNREACHABLE
        return Reply(text=text, verbatim=is_a_servers, outside=is_a_servers)

    if not isinstance(beat, Watch):
        # The owners have just heard, from the meter, that all background work is paused.
        if result.cause == "billing":
            return []
        text = words(Audience(beat.tenant)).text
        detail = f"{beat.tenant.label}: {text}\n{'' if is_plain else result.error}".strip()
        await turn.gateway.operator.tell(f"heartbeat/{beat.id}/{turn.entry.id}", detail)
        if beat.settings.target == "none":
            return []
        recipients = await owners_to_tell(turn.gateway.people, beat.tenant)
        recipients.pop(turn.gateway.operator.person_in(beat.tenant), None)
    sent = [Delivery(to=person, reference=new_id()) for person in recipients]
    for each in sent:
        reader = await turn.gateway.profiles.audience(beat.tenant, person=each.to)
        _send(turn, each.reference, recipients[each.to], words(reader), noted=True)
    return sent


def _reply(reader: Audience, beat: TenantHeartbeat, notice: Notice, key: str) -> Reply:
    text = in_words_of(reader, beat, notice.text)
    if text == BLANK.text:
        text = beat.say_to(reader, "blank")
    elif isinstance(beat, Watch) and key == CHECK_KEY:
        text = reader.say("watch_changed", text=text)
    if notice.kind != "alert":
        text = beat.say_to(reader, notice.kind, text=text)
    buttons = tuple(
        Button(label=reader.say(f"{command}_button"), command=f"/{command} {notice.problem}")
        for command in (("ack", "snooze") if notice.problem else ())
    )
    if buttons and isinstance(beat, Watch):
        cancel = f"/schedules cancel {beat.job.id}"
        buttons += (Button(label=reader.say("watch_stop_button"), command=cancel),)
    return Reply(text=text, verbatim=key == CHECK_KEY, buttons=buttons)


def _send(turn: Turn, reference: str, to: Recipient, reply: Reply, *, noted: bool) -> None:
    traced = Entry(
        id=reference,
        kind="alert",
        tenant=turn.tenant.name,
        session=turn.session,
        actor=turn.actor,
        address=to.targets[0].address,
    )
    letter = unasked(
        turn.tenant.name, to.targets, reply, to.session, noted=noted, answers=reference
    )
    letter = letter.model_copy(update={"came_of": watch_in(turn.session)})
    turn.change.first_arrival(traced, "answered").send(letter)
