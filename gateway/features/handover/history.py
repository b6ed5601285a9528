"""Whose conversations staff may read, and what they are shown of one when they take it over."""

from typing import TYPE_CHECKING

from gateway.config.people import CONSOLE
from gateway.config.tenant import Tenant
from gateway.core.people.insiders import INSIDER
from gateway.ids import SessionId
from gateway.records import NOBODY, Actor
from gateway.store.handovers import Handover
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def guest_in(gateway: "Gateway", tenant: Tenant, session: str) -> Actor | None:
    """The guest whose private conversation it is. A colleague is no guest, whatever their role."""
    own = SessionId(session)
    actor = await gateway.people.named(tenant, own.person) if own.person else None
    is_guest = actor and actor.role == "guest" and not tenant.is_staff(actor)
    return actor if actor and is_guest and actor.session == own else None


async def may_read(gateway: "Gateway", tenant: Tenant, reader: Actor, session: str) -> bool:
    # A group's has other people's words.
    if tenant.handover_history == "off" or SessionId(session).in_room:
        return False
    if tenant.reads_everything(reader.person):
        return True
    if not (tenant.has_customers and await guest_in(gateway, tenant, session)):
        return False
    # Not even its later lines, in which the bot may repeat the earlier ones.
    return not await gateway.store.mailboxes.having(tenant.name, [session], INSIDER)


async def is_read_by_some(gateway: "Gateway", tenant: Tenant, session: str) -> bool:
    """Of those who may take it over, as its person is then told."""
    has_whole_console = bool(tenant.console_token) or tenant.owner_console
    reader = Actor(person=CONSOLE, role="owner") if has_whole_console else NOBODY
    return await may_read(gateway, tenant, reader, session)


def beside(handover: Handover, transcript: list[TranscriptLine]) -> list[TranscriptLine]:
    """The lines that the hand-over itself lacks: earlier ones, and the bot's while it was kept."""
    return [
        line
        for line in transcript
        if not (line.is_withheld or line.id == handover.reference)
        if line.at < handover.asked_at or (handover.is_kept and line.answers)
    ]
