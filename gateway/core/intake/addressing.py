"""Messages in a room that are for the bot although they do not mention it."""

import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from agent.messages import Record
from channels.messages import Address, Inbound, InboundMessage
from gateway.config.tenant import Tenant
from gateway.core.intake.acts import FULL_ALBUM, MOST_PARTS, Shape
from gateway.ids import SessionId
from gateway.store.change import Change
from gateway.store.personal_data import drop_copies, keep_copy
from gateway.store.store import Store

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

HELD_SECONDS = 60
FOLLOW_UP_SECONDS = 3600


class Act(Record):
    """One sender's latest messages in a room, where each continues the one before."""

    parts: tuple[InboundMessage, ...] = ()
    """Those that came before any mention. They stay after it, should it have to be sent again."""
    others: tuple[InboundMessage, ...] = ()
    """Of an album that this one cut short, and whose mention may yet come."""
    last: Shape | None = None
    address: Address | None = None
    """Where the mention was, once there is one."""

    @property
    def held(self) -> tuple[InboundMessage, ...]:
        return (*self.others, *self.parts)


async def with_addressing(
    gateway: "Gateway", tenant: Tenant, events: tuple[Inbound, ...]
) -> tuple[Inbound, ...]:
    return tuple([each for event in events for each in await _addressed(gateway, tenant, event)])


def place_of(message: InboundMessage) -> Address:
    """Where it was written, which is not the thread that an answer to it would begin."""
    address = message.address
    starts_thread = address.thread == message.platform_id
    return address.model_copy(update={"thread": ""}) if starts_thread else address


async def _addressed(gateway: "Gateway", tenant: Tenant, event: Inbound) -> list[Inbound]:
    """The event, marked if it is for the bot, after any that it shows to have been so."""
    if not isinstance(event, InboundMessage) or event.private or event.sender.is_bot:
        return [event]
    event = event.model_copy(update={"sent_at": event.sent_at or time.time()})
    for feature in gateway.features:
        if not event.addressed and await feature.overhear(tenant, event):
            event = event.model_copy(update={"addressed": True})
    address, starts_thread = event.address, event.address.thread == event.platform_id
    capabilities = gateway.bots.capabilities(tenant.name, address.channel)
    if capabilities.follow_ups and address.thread and (event.addressed or not starts_thread):
        event = await _following_up(gateway.store, f"floor/{tenant.name}/{address.key}", event)
    is_partial = Shape.of(event, capabilities.splits_at).is_partial
    is_command = event.addressed and event.text.startswith("/") and not is_partial
    if is_command or (event.edited and not event.album):
        return [event]
    while (found := await _with_its_act(gateway, tenant, place_of(event), event)) is None:
        pass
    return [*found]


async def _with_its_act(
    gateway: "Gateway", tenant: Tenant, place: Address, message: InboundMessage
) -> list[InboundMessage] | None:
    """Only one part has the mention: the first of photos, the last of files, any of a paste.

    None if another part, in a request of its own, was quicker.
    """
    store, sender = gateway.store, f"{place.channel}:{message.sender.id}"
    flag = f"act/{tenant.name}/{place.key}/{sender}"
    stored = await store.flags.get(flag)
    act = Act.model_validate_json(stored or "{}")
    splits_at = gateway.bots.capabilities(tenant.name, place.channel).splits_at
    shape = Shape.of(message, splits_at, after=act.last)
    if not (act.last and act.last.leads_to(shape, is_addressed=message.addressed)):
        held = [part for part in act.held if part.album and message.album]
        act = Act(
            parts=tuple(part for part in held if part.album == message.album),
            others=tuple(part for part in held if part.album != message.album)[-FULL_ALBUM:],
        )
        if not (message.addressed or shape.is_partial):
            return [message]
    parts, address = act.parts, act.address or (message.address if message.addressed else None)
    if address is None:
        people, mask = gateway.people, gateway.masker.mask
        if not (await people.admit(tenant, sender) and await people.rooms.is_served(tenant, place)):
            return []
        words = {"text": mask(message.text), "quoted": mask(message.quoted)}
        parts = (*parts, message.model_copy(update=words))[-MOST_PARTS:]
    act = Act(parts=parts, others=act.others, last=shape, address=address)
    change = store.flags.require_unchanged(Change(), flag, stored)
    # A part that waits for its mention is confirmed on this write alone.
    write = store.attempt if address else store.promise
    if any(await write(keep_copy(change, tenant.name, flag, HELD_SECONDS, act))):
        return None
    if address is None:
        return []
    # The mention may have been overtaken while its sender's name was looked up.
    whole = sorted([*(parts if message.addressed else ()), message], key=lambda m: m.sent_at or 0)
    return [each.model_copy(update={"addressed": True, "address": address}) for each in whole]


async def drop_held(store: Store, tenant: str, ids: Collection[str], room: str | None) -> None:
    """What is held of whoever has these ids, and of anyone in the room with that session."""

    def is_doomed(part: InboundMessage) -> bool:
        is_there = room and room == SessionId.of_room(part.address.key).room
        return bool(is_there) or f"{part.address.channel}:{part.sender.id}" in ids

    await drop_copies(store, tenant, Act, lambda act: any(map(is_doomed, act.held)))


async def _following_up(store: Store, flag: str, message: InboundMessage) -> InboundMessage:
    """Whoever called on the bot has its ear, until another person writes or is mentioned."""
    flags, sender, sent_at = store.flags, message.sender.id, message.sent_at or 0
    if not message.addressed:
        speaker, _, since = (await flags.get(flag) or "").partition(" ")
        # By the messages' own dates, since a catch-up brings old ones.
        is_in_time = 0 <= sent_at - float(since or sent_at) <= FOLLOW_UP_SECONDS
        if message.edited or not (speaker and is_in_time):
            return message
        if speaker != sender or message.mentions_others:
            await store.commit(flags.clear(Change(), flag))
            return message
    await store.commit(flags.set(Change(), flag, FOLLOW_UP_SECONDS, f"{sender} {sent_at}"))
    return message.model_copy(update={"addressed": True})
