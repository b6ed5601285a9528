"""What a chat and the operator can do to a tenant's background tasks."""

from typing import cast

from agent.sessions import Session
from agent.tasks import TaskBoard
from agent.tasks.store import require
from gateway.store.ledger import RedisLedger
from gateway.store.store import Store
from gateway.store.tasks import ChatTask, TaskRecords


async def task_in(records: TaskRecords, task_id: str) -> ChatTask:
    return cast("ChatTask", await require(records, task_id))


def board_for(store: Store, records: TaskRecords, task: ChatTask) -> TaskBoard:
    """For this task and its replays, whose sessions are children of the same chat."""

    def session_for(tenant: str, name: str) -> Session:
        child = task.origin.session.child(name)
        return Session(RedisLedger(store, tenant, child), tenant=tenant, name=child)

    async def wake(task_id: str) -> None:
        """The records have done so, in the write that changed the task."""

    return TaskBoard(records, session_for, wake)
