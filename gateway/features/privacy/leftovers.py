"""What a session or a person leaves outside the ledger and the memories."""

import asyncio
import time
from collections.abc import Callable, Iterable

from agent.messages import Message
from agent.sessions.modes import is_from_a_person
from agent.trees import remove_tree
from gateway.core.intake.addressing import drop_held
from gateway.core.people.people import address_of
from gateway.core.turns.turn import Turn
from gateway.features.approvals.service import Approvals
from gateway.features.handover.service import Handovers
from gateway.features.heartbeats.service import forget_findings
from gateway.features.outside.hosts import set_hosts
from gateway.features.privacy.orders import Order
from gateway.features.privacy.person import Subject
from gateway.features.privacy.words import having
from gateway.features.schedules.personal_data import erase_person
from gateway.features.tasks.personal_data import erase_session
from gateway.features.tools.file_versions import versions_of
from gateway.features.usage.personal_data import anonymise
from gateway.records import Letter, route_of
from gateway.store import personal_data
from gateway.store.archive import HISTORY, session_dir
from gateway.store.change import Change

_TRACE_SECONDS = 72 * 3600
"""A trace lasts two days from its last step."""


def traced(messages: Iterable[Message]) -> list[str]:
    """The references of those messages that may still have a trace."""
    since = time.time() - _TRACE_SECONDS
    return [each.id for each in messages if is_from_a_person(each) and each.created_at > since]


async def end_open_work(turn: Turn, person: str) -> None:
    """First of all, since tasks, approvals and hand-overs write to the history."""
    await erase_session(turn.gateway, turn.tenant.name, turn.session)
    desk = Handovers(turn.gateway)
    for handover in await desk.open_ones([turn.tenant.name]):
        theirs = turn.entry.private and handover.asker.person == person
        if theirs or handover.session == turn.session:
            await desk.withdraw(turn.tenant, handover.code)


async def drop_answers(
    turn: Turn, history: Iterable[Message], ids: set[str], has_words: Callable[[str], bool] | None
) -> None:
    """Letters that answer these messages, or have the words: unsent, dead, or kept for a resend."""
    tenant, address = turn.tenant.name, turn.entry.address
    traces = await turn.gateway.store.reports.traces(traced(history))
    routes = {f"{tenant}/{trace.address}" for trace in traces if trace.address}
    routes |= {route_of(tenant, address)} if address else set()

    def is_doomed(letter: Letter) -> bool:
        quotes = has_words and letter.route in routes and has_words(letter.reply.text)
        return bool(quotes) or not ids.isdisjoint(letter.answers)

    await personal_data.drop_letters(turn.gateway.store, tenant, routes, is_doomed)


async def drop_held_parts(turn: Turn, order: Order) -> None:
    """Messages in a room that no mention has claimed yet, and so are in no history."""
    ids = turn.tenant.ids_of(turn.tenant.holder_of(order.person)) if order.person else ()
    room = turn.identity.group if order.what in ("everything", "words") else None
    await drop_held(turn.gateway.store, turn.tenant.name, ids, room)


async def drop_quotations(turn: Turn, order: Order) -> None:
    """What owners were to be told of this conversation, and have not been sent yet."""
    if order.what not in ("everything", "words"):
        return
    tenant, has = turn.tenant, having(order.words)
    ids = (own for owner in tenant.owners for own in tenant.ids_of(owner))
    routes = {route_of(tenant.name, address_of(own)) for own in ids}

    def is_doomed(letter: Letter) -> bool:
        return letter.quotes == turn.session and (not order.words or has(letter.reply.text))

    await personal_data.drop_letters(turn.gateway.store, tenant.name, routes, is_doomed)


async def withdraw_calls(turn: Turn, ids: set[str]) -> None:
    """An approval holds its request, and would write it back into the history."""
    approvals, tenant = turn.gateway.feature(Approvals), turn.tenant.name
    withdrawal = Change()
    for each in [*await approvals.waiting(tenant), *(await approvals.decided.all(tenant)).values()]:
        if not ids.isdisjoint([each.origin.id, each.waiting.id]):
            approvals.forget(withdrawal, each)
    await turn.gateway.store.commit(withdrawal)


async def erase_of_session(turn: Turn) -> None:
    folder = session_dir(turn.config.tenant_dir(turn.tenant.name), turn.session)
    kept_files = await asyncio.to_thread(lambda: [*folder.glob("*/")])
    for path in [turn.workspace, *(path for path in kept_files if path.name != HISTORY)]:
        await asyncio.to_thread(remove_tree, path)


async def erase_of_person(turn: Turn, person: str) -> None:
    gateway, tenant, change = turn.gateway, turn.tenant, turn.change
    subject = Subject.of(tenant, person) if person in tenant.people else Subject(tenant, (person,))
    await erase_person(gateway, tenant, person)
    await anonymise(gateway, tenant, person)
    for session in await forget_findings(gateway, change, tenant, person):
        workspace = turn.config.workspace(tenant.name, session)
        for folder in (workspace, versions_of(workspace)):
            await asyncio.to_thread(remove_tree, folder)
    routes = await subject.routes(gateway)
    references = {trace.reference for trace in await subject.traces(gateway)}

    def is_theirs(letter: Letter) -> bool:
        return subject.receives(letter) or not references.isdisjoint(letter.answers)

    await personal_data.drop_letters(gateway.store, tenant.name, routes, is_theirs)
    personal_data.blank_traces(change, references)
    set_hosts(gateway.store, change, tenant.name, person, ())
    await gateway.chats.erase(change, tenant.name, subject.ids)
    gateway.people.last_used.delete(change, tenant.name, person)


async def erase_display_names(turn: Turn, person: str) -> None:
    """A pairing has one too, and stays without it."""
    gateway, tenant, paired = turn.gateway, turn.tenant.name, turn.gateway.people.paired
    for own in turn.tenant.ids_of(person):
        gateway.names.latest.delete(turn.change, tenant, own)
        if pairing := await paired.get(tenant, own):
            unchanged = paired.require_unchanged(Change(), tenant, own, pairing)
            nameless = pairing.model_copy(update={"name": ""})
            await gateway.store.commit(paired.put(unchanged, tenant, own, nameless))
