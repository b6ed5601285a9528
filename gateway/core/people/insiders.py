"""What a member or one of the staff writes in private stays theirs, should they become a guest."""

from gateway.config.tenant import Tenant
from gateway.records import Actor
from gateway.store.change import Change
from gateway.store.mailboxes import Mailboxes

INSIDER = "insider"
"""A setting of the private conversation in which one has written."""


def note_if_insider(change: Change, tenant: Tenant, writer: Actor) -> None:
    if writer.role != "guest" or tenant.is_staff(writer):
        Mailboxes.set(change, tenant.name, writer.session, INSIDER, "1")
