"""A tenant's background tasks: `agent.tasks.TaskStore` on Redis.

task:<tenant>/<id>   the record and its revision
tasks:<tenant>       every id, by when it was made
open-tasks:<tenant>  the ids of those that have not ended
due                  "task <tenant>/<id>": when it is dropped, a week after its last change
                     "task-access <tenant>/<id>": when its creator's access is next checked
"""

import asyncio
import time
from collections.abc import Iterable, Sequence

from agent.tasks import Task, TaskError
from gateway.ids import reference
from gateway.records import Entry, EntryKind
from gateway.store.change import Change, Lease
from gateway.store.child_ledgers import KEPT_SECONDS, drop_child
from gateway.store.clients import StoreError
from gateway.store.keys import key, milliseconds
from gateway.store.leases import LeaseLost
from gateway.store.store import Store

KIND = "task"
TASK = EntryKind[str](KIND, str, str)
"""Wakes the task with this id."""
ACCESS_TIMER = "task-access"
ACCESS_SECONDS = 60


class ChatTask(Task):
    origin: Entry
    """Who started it, in which session, and where it reports."""
    erased: bool = False

    @property
    def child(self) -> str:
        """The session that it runs in."""
        return self.origin.session.child(self.session)


class TaskRecords:
    """With a `lease`, for the task's own turn. Anyone else's write wakes the task as well."""

    def __init__(
        self, store: Store, tenant: str, *, lease: Lease | None = None, most_open: int = 0
    ) -> None:
        self._store, self._tenant, self._lease, self._most_open = store, tenant, lease, most_open
        self._all, self._open = key("tasks", tenant), key("open-tasks", tenant)

    async def get(self, task_id: str) -> ChatTask | None:
        deadline = time.monotonic() + self._store.leases.seconds
        while True:
            try:
                return next(iter(await self._read([task_id])), None)
            except StoreError as error:
                if self._lease is None:
                    raise
                # A short absence of Redis is no reason for a long task to fail.
                if time.monotonic() > deadline:
                    raise LeaseLost(self._lease.name) from error
                await asyncio.sleep(0.2)

    async def list(self) -> Sequence[ChatTask]:
        return await self._read(await self._store.client.zrange(self._all, 0, -1))

    async def unfinished(self) -> Sequence[ChatTask]:
        tasks = await self._read(await self._store.client.smembers(self._open))
        return sorted(tasks, key=lambda task: task.created_at)

    async def put(self, task: Task) -> bool:
        if not isinstance(task, ChatTask):
            replayed = await self.get(task.replay_of or "")
            assert replayed, "only a replay is made without an origin"
            task = ChatTask(**dict(task), origin=replayed.origin)
        try:
            await self._store.commit_held(self._written(task))
        except LeaseLost as refused:
            if refused.args == ("full",):
                raise TaskError(f"{self._most_open} tasks are unfinished already.") from None
            if refused.args != ("revision",):
                raise
            return False
        return True

    def drop(self, change: Change, task: ChatTask) -> Change:
        """The record and its history. Refused while the task has a turn to take."""
        drop_child(change, self._tenant, task.child)
        change.command("DEL", self._key(task.id)).clear_timer(KIND, f"{self._tenant}/{task.id}")
        return change.command("ZREM", self._all, task.id).command("SREM", self._open, task.id)

    def _written(self, task: ChatTask) -> Change:
        change, place = Change(), self._key(task.id)
        if self._lease:
            change.holding(self._lease)
        before = str(task.revision - 1) if task.revision else ""
        change.require("revision", ("HGET", place, "revision"), equals=before)
        if self._most_open and not task.revision:
            change.require("full", ("SCARD", self._open), below=self._most_open)
        change.command("HSET", place, "revision", task.revision, "record", task.model_dump_json())
        change.command("ZADD", self._all, milliseconds(task.created_at), task.id)
        change.command("SREM" if task.ended else "SADD", self._open, task.id)
        timer = f"{self._tenant}/{task.id}"
        change.set_timer(KIND, timer, time.time() + KEPT_SECONDS)
        if task.ended:
            change.clear_timer(ACCESS_TIMER, timer)
        elif not task.revision:
            change.set_timer(ACCESS_TIMER, timer, time.time() + ACCESS_SECONDS)
        if self._lease is None:
            wake = TASK.entry(
                task.id,
                id=reference(KIND, self._tenant, task.id, str(task.revision)),
                tenant=self._tenant,
                session=task.child,
                actor=task.origin.actor,
                address=task.origin.address,
            )
            change.first_arrival(wake).post(wake)
        return change

    async def _read(self, ids: Iterable[str]) -> Sequence[ChatTask]:
        pipeline = self._store.client.pipeline(transaction=False)
        for task_id in ids:
            pipeline.hget(self._key(task_id), "record")
        return [ChatTask.model_validate_json(row) for row in await pipeline.execute() if row]

    def _key(self, task_id: str) -> str:
        return key("task", f"{self._tenant}/{task_id}")
