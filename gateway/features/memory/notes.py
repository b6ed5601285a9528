"""Erases, in every history, the stored notes that quote a deleted memory or skill."""

import json
from collections.abc import Sequence

from agent.memory import Scope
from agent.memory.telling import sources_of
from agent.sessions import erase
from agent.sessions.erasure import standing
from agent.sessions.withdrawal import quoting
from gateway.core.aof_rewrite import ask_for_scrub
from gateway.core.turns.turn import Turn
from gateway.ids import SessionId
from gateway.records import NOBODY, EntryKind
from gateway.store.change import Change
from gateway.store.ledger import every_session, is_known, sessions_named
from gateway.store.store import Store

WITHDRAW = EntryKind[list[str]]("withdraw", json.dumps, json.loads)
"""The sources that are gone, as notes name them."""

_TEAM_READER = "team_reader"
"""A session's setting, so that a team memory's deletion need not visit every guest's chat."""


async def withdraw_here(turn: Turn) -> None:
    if ids := quoting(await standing(turn.history), WITHDRAW.payload(turn.entry)):
        await erase(turn.history, ids=ids)
    # Its last turn, or a try that died, may have erased them already.
    ask_for_scrub(turn.change, turn.config)


async def mark_as_team_reader(turn: Turn) -> None:
    if _TEAM_READER not in turn.claim.settings:
        store, change = turn.gateway.store, Change().holding(turn.claim.lease)
        await store.commit_held(
            store.mailboxes.set(change, turn.tenant.name, turn.session, _TEAM_READER, "1")
        )


async def withdraw_everywhere(store: Store, scope: Scope, ids: Sequence[str]) -> None:
    await withdraw_sources(store, scope, sorted(sources_of(ids)))


async def withdraw_sources(store: Store, scope: Scope, sources: list[str]) -> None:
    """Each session does it in a turn of its own, so that nothing else is writing meanwhile."""
    change = Change()
    for session in await _readers(store, scope):
        entry = WITHDRAW.entry(sources, tenant=scope.tenant, session=session, actor=NOBODY)
        change.post(entry, is_upkeep=True)
    await store.commit(change)


async def _readers(store: Store, scope: Scope) -> list[str]:
    if scope.kind == "team":
        found = set[str]()
        async for some in every_session(store, scope.tenant):
            found.update(await store.mailboxes.having(scope.tenant, some, _TEAM_READER))
        return sorted(found)
    if scope.kind == "group":
        alike = await sessions_named(store, scope.tenant, scope.owner)
        return [name for name in alike if name.room == scope.owner]
    own = SessionId.of_person(scope.owner)
    children = await sessions_named(store, scope.tenant, own.children_prefix)
    return [own, *children] if await is_known(store, scope.tenant, own) else [*children]
