"""Takes stored notes back when what they quote is gone."""

from collections.abc import Collection, Sequence

from agent.messages import Message
from agent.notes import told_by
from agent.run import Run
from agent.sessions.erasure import erase
from agent.sessions.session import Session


def quoting(messages: Sequence[Message], sources: Collection[str]) -> set[str]:
    """The ids of the notes that quote any of these sources."""
    return {each.id for each in messages if any(source in sources for source in told_by(each))}


async def withdraw(run: Run, ids: Collection[str]) -> None:
    """Erase these notes of a run's history. The caller still leaves them out of its request.

    In a group they stay stored, as what is closed to this speaker may be open to the next.
    """
    run.unsaved[:] = [message for message in run.unsaved if message.id not in ids]
    if ids and isinstance(run.journal, Session) and not run.identity.group:
        with run.uninterrupted():
            await erase(run.journal, ids=ids)
