"""The library's own sessions and workspaces, under `PULSEGATE_HOME`."""

from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from agent.home import home
from agent.journal import Journal, MemoryJournal
from agent.messages import new_id
from agent.run import Identity
from agent.sessions import FileLedger, MemoryLedger, Session
from agent.sessions.storage import session_folder
from agent.subagents import JournalFor

OWNER = "(owner)"
"""The person of a run that names neither a person nor a group."""

_children: WeakKeyDictionary[Journal, dict[str, Journal]] = WeakKeyDictionary()
_names: WeakKeyDictionary[Journal, str] = WeakKeyDictionary()


def stored_session(tenant: str, name: str) -> Session:
    return Session(FileLedger(home() / "sessions", tenant, name), tenant=tenant, name=name)


def fresh_session(identity: Identity) -> Session:
    return Session(tenant=identity.tenant, name=new_id())


def open_history(given: str | Journal | None, identity: Identity) -> tuple[Journal, Identity]:
    """The journal, and whom a run on it acts for.

    Two sessions share a workspace only by name. Memories go by the person, whatever the session.
    """
    journal, identity = _named(given, identity)
    return journal, with_person(identity)


def with_person(identity: Identity) -> Identity:
    return identity if identity.person or identity.group else replace(identity, person=OWNER)


def _named(given: str | Journal | None, identity: Identity) -> tuple[Journal, Identity]:
    if isinstance(given, str):
        return stored_session(identity.tenant, given), replace(identity, session=given)
    journal = fresh_session(identity) if given is None else given
    if isinstance(journal, Session) and journal.name != "default":
        tenant = journal.tenant if identity.tenant == "default" else identity.tenant
        return journal, replace(identity, tenant=tenant, session=journal.name)
    if identity.session == "default":
        identity = replace(identity, session=_names.setdefault(journal, new_id()))
    return journal, identity


def workspace_of(identity: Identity) -> Path:
    return session_folder(home() / "workspaces", identity.tenant, identity.session)


def child_journals(parent: Journal) -> JournalFor:
    """Sub-agents' journals last as long as their parent's: in memory, or on disk."""
    storage = parent.ledger if isinstance(parent, Session) else parent
    if not isinstance(storage, MemoryLedger | MemoryJournal):
        return stored_session
    kept = _children.setdefault(parent, {})
    return lambda tenant, name: kept.setdefault(name, Session(tenant=tenant, name=name))
