"""Erases the words that a session has left outside its history."""

import asyncio
import re
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.sessions.erasure import standing, texts_of
from agent.tasks import Task
from agent.tasks.store import change
from gateway.core.personal_data import Erasure
from gateway.features.approvals.service import Approvals
from gateway.features.history.compaction import open_session
from gateway.features.tasks.tools import task_start
from gateway.store.change import Change
from gateway.store.ledger import sessions_named
from gateway.store.tasks import ChatTask, TaskRecords

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

_STOP_SECONDS = 5
_WORD = re.compile(r"[0-9A-Za-z]+")


async def erase_tasks(gateway: "Gateway", approvals: Approvals, erasure: Erasure) -> None:
    """Those of the session, or that its erased messages started, or that hold the words."""
    tenant, session, started = erasure.tenant.name, erasure.session, tasks_started(erasure.messages)
    if erasure.is_whole:
        await erase_session(gateway, approvals, tenant, session)
    elif session.is_chat:
        has_words = erasure.has_words if erasure.order.what == "words" else None
        await _erase_some(gateway, approvals, tenant, session, started, has_words)
    for task in started:
        prefix = session.child(f"task-{task}").children_prefix
        erasure.children.update(await sessions_named(gateway.store, tenant, prefix))


def reports_of(messages: Sequence[Message]) -> Callable[[Message], bool]:
    """Tells the notes in which the tasks that these started were reported."""
    tasks = tasks_started(messages)
    return lambda each: each.origin == "note" and not tasks.isdisjoint(_WORD.findall(each.content))


async def erase_session(
    gateway: "Gateway", approvals: Approvals, tenant: str, session: str
) -> None:
    """End its tasks and the approvals that they may have asked for, telling nobody."""
    records = TaskRecords(gateway.store, tenant)
    for task in await records.list():
        if task.origin.session == session:
            await _erase(gateway, records, task)
    await _withdraw(approvals, tenant, session)


async def _erase_some(
    gateway: "Gateway",
    approvals: Approvals,
    tenant: str,
    session: str,
    ids: Set[str],
    has_words: Callable[[str], bool] | None,
) -> None:
    """As `erase_session`, for those of its tasks that have these ids or hold the words."""
    records = TaskRecords(gateway.store, tenant)
    for task in await records.list() if ids or has_words else ():
        if task.origin.session != session:
            continue
        if task.id in ids or (has_words and any(map(has_words, await _texts(gateway, task)))):
            await _withdraw(approvals, tenant, task.child)
            await _erase(gateway, records, task)


def tasks_started(messages: Sequence[Message]) -> set[str]:
    calls = {c.id for each in messages for c in each.tool_calls if c.name == task_start.__name__}
    results = " ".join(each.content for each in messages if each.tool_call_id in calls)
    return set(re.findall(r"Started task (\w+)", results))


async def _texts(gateway: "Gateway", task: ChatTask) -> list[str]:
    """An unfinished task may yet report anything that it has read."""
    texts = [task.input, task.output, task.error, *(each.text for each in task.checkpoints)]
    messages = [*task.incoming]
    if not task.ended:
        messages += await standing(open_session(gateway.store, task.origin.tenant, task.child))
    return texts + [text for message in messages for text in texts_of(message)]


async def _erase(gateway: "Gateway", records: TaskRecords, task: ChatTask) -> None:
    """A worker that has the task must let go first. With none, the record stays, wordless."""
    store = gateway.store
    await change(records, task.id, _wordless)
    with suppress(TimeoutError):
        async with asyncio.timeout(_STOP_SECONDS if await store.reports.workers() else 0.1):
            while not await store.commit(records.drop(Change(), task)):
                await asyncio.sleep(0.05)


async def _withdraw(approvals: Approvals, tenant: str, session: str) -> None:
    withdrawal = Change()
    await approvals.withdraw(withdrawal, tenant, session)
    await approvals.store.commit(withdrawal)


def _wordless(task: Task) -> Task:
    emptied = dict.fromkeys(("incoming", "waiting", "checkpoints"), ())
    return task.settled("cancelled").but(erased=True, input="", output="", error="", **emptied)
