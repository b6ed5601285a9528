"""What a session or a person leaves with the core: letters, traces, folders and names."""

import asyncio
import time
from collections.abc import Iterable

from agent.messages import Message
from agent.sessions.modes import is_from_a_person
from agent.trees import remove_tree
from gateway.core.delivery.overflow import remove_answers
from gateway.core.intake.addressing import drop_held
from gateway.core.people.people import address_of
from gateway.core.personal_data import Erasure, Order, Subject
from gateway.core.turns.turn import Turn
from gateway.features.privacy.person import receives, routes_of, traces_of
from gateway.features.privacy.selection import folders_of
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


async def drop_repetitions(turn: Turn, erasure: Erasure, history: list[Message]) -> None:
    """What repeats the messages that go. Before the history, by which a second try finds it."""
    if not erasure.is_retention:
        await _drop_held_parts(turn, erasure.order)
        await _drop_answers(turn, erasure, history)
        await _drop_quotations(turn, erasure)
    if erasure.messages:
        where = turn.config, turn.tenant.name, turn.session
        await asyncio.to_thread(remove_answers, *where, erasure.order.before)


async def erase_the_rest(turn: Turn, erasure: Erasure) -> None:
    """When all of a person or group goes."""
    folder = session_dir(turn.config.tenant_dir(turn.tenant.name), turn.session)
    kept_files = await asyncio.to_thread(lambda: [*folder.glob("*/")])
    own = (path for path in kept_files if path.name != HISTORY)
    for path in [*folders_of(turn.gateway, erasure), *own]:
        await asyncio.to_thread(remove_tree, path)
    if person := erasure.owner:
        await _erase_of_person(turn, person)
        await _erase_display_names(turn, person)


async def _drop_answers(turn: Turn, erasure: Erasure, history: Iterable[Message]) -> None:
    """Letters that answer these messages, or have the words: unsent, dead, or kept for a resend."""
    tenant, address = turn.tenant.name, turn.entry.address
    ids = {message.id for message in erasure.messages}
    has_words = erasure.has_words if erasure.order.what == "words" else None
    traces = await turn.gateway.store.reports.traces(traced(history))
    routes = {f"{tenant}/{trace.address}" for trace in traces if trace.address}
    routes |= {route_of(tenant, address)} if address else set()

    def is_doomed(letter: Letter) -> bool:
        quotes = has_words and letter.route in routes and has_words(letter.reply.text)
        return bool(quotes) or not ids.isdisjoint(letter.answers)

    await personal_data.drop_letters(turn.gateway.store, tenant, routes, is_doomed)


async def _drop_held_parts(turn: Turn, order: Order) -> None:
    """Messages in a room that no mention has claimed yet, and so are in no history."""
    ids = turn.tenant.ids_of(turn.tenant.holder_of(order.person)) if order.person else ()
    room = turn.identity.group if order.what in ("everything", "words") else None
    await drop_held(turn.gateway.store, turn.tenant.name, ids, room)


async def _drop_quotations(turn: Turn, erasure: Erasure) -> None:
    """What staff were to be told of this conversation, and have not been sent yet."""
    if erasure.order.what not in ("everything", "words"):
        return
    tenant = turn.tenant
    ids = (own for staff in tenant.all_staff for own in tenant.ids_of(staff))
    routes = {route_of(tenant.name, address_of(own)) for own in ids}

    def is_doomed(letter: Letter) -> bool:
        return letter.quotes == turn.session and erasure.takes(letter.reply.text)

    await personal_data.drop_letters(turn.gateway.store, tenant.name, routes, is_doomed)


async def _erase_of_person(turn: Turn, person: str) -> None:
    gateway, tenant, change = turn.gateway, turn.tenant, turn.change
    subject = Subject.of(tenant, person) if person in tenant.people else Subject(tenant, (person,))
    routes = await routes_of(gateway, subject)
    references = {trace.reference for trace in await traces_of(gateway, subject)}

    def is_theirs(letter: Letter) -> bool:
        return receives(subject, letter) or not references.isdisjoint(letter.answers)

    await personal_data.drop_letters(gateway.store, tenant.name, routes, is_theirs)
    personal_data.blank_traces(change, references)
    await gateway.chats.erase(change, tenant.name, subject.ids)
    await gateway.people.last_used.erase(tenant.name, person)


async def _erase_display_names(turn: Turn, person: str) -> None:
    """A pairing has one too, and stays without it."""
    gateway, tenant, paired = turn.gateway, turn.tenant.name, turn.gateway.people.paired
    for own in turn.tenant.ids_of(person):
        gateway.names.latest.delete(turn.change, tenant, own)
        if pairing := await paired.get(tenant, own):
            unchanged = paired.require_unchanged(Change(), tenant, own, pairing)
            nameless = pairing.model_copy(update={"name": ""})
            await gateway.store.commit(paired.put(unchanged, tenant, own, nameless))
