"""Background tasks that run in this process and outlive it, in SQLite and file ledgers."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import FileLock, Timeout

from agent.facade import Agent
from agent.home import home
from agent.local import stored_session, with_person, workspace_of
from agent.messages import new_id
from agent.profiles import ASSISTANT, Profile
from agent.run import Identity, Run
from agent.shares import Places
from agent.tasks.archives import restore_archive, save_archive
from agent.tasks.board import TaskBoard
from agent.tasks.records import ACTIVE, Checkpoint, State, Task, TaskError
from agent.tasks.runner import POLL_SECONDS, Report, run_task
from agent.tasks.sqlite import SqliteTaskStore
from agent.tasks.store import change

log = logging.getLogger(__name__)


class Tasks(TaskBoard):
    """Use it in `async with`. A task that is still running at the exit becomes resumable."""

    def __init__(self, agent: Agent, *, report: Report | None = None, at_once: int = 8) -> None:
        self._agent, self._report = agent, report
        self._folder = home() / "tasks" / quote(agent.name, safe="")
        self._sqlite = SqliteTaskStore(self._folder / "tasks.sqlite")
        self._slots = Places(at_once, keeps_room=False)
        self._workers: dict[str, set[asyncio.Task[None]]] = {}
        self._held = AsyncExitStack()
        super().__init__(self._sqlite, stored_session, self._start)

    async def __aenter__(self) -> Self:
        self._held.push_async_callback(self._sqlite.close)
        await self._held.enter_async_context(self._agent)
        return self

    async def __aexit__(self, *_: object) -> None:
        workers = [worker for group in self._workers.values() for worker in group]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        await self._held.aclose()

    async def define(self, agent: Profile) -> None:
        """Store a named agent, in place of any of that name."""
        await self._sqlite.put_agent(agent)

    async def undefine(self, name: str) -> bool:
        return await self._sqlite.delete_agent(name)

    async def agents(self) -> dict[str, Profile]:
        return {agent.name: agent for agent in (ASSISTANT, *await self._sqlite.agents())}

    async def submit(
        self,
        prompt: str,
        *,
        agent: str = ASSISTANT.name,
        identity: Identity | None = None,
        archive: bool = False,
    ) -> Task:
        """With `archive`, going back to a checkpoint brings back its files too, in a new folder."""
        if archive and self._agent.workspace:
            raise TaskError("An archived task needs its own folder. Give the agent no workspace.")
        agents = await self.agents()
        if agent not in agents:
            raise TaskError(f"There is no agent {agent!r}. There are: {', '.join(agents)}.")
        own = replace(with_person(identity or self._agent.identity), session=f"task-{new_id()}")
        return await self.add(prompt, agents[agent], own, archive=archive)

    def workspace(self, task: Task) -> Path:
        if task.archive:
            return workspace_of(replace(task.identity, session=task.session))
        return Path(self._agent.workspace or workspace_of(task.identity))

    async def get(self, task_id: str) -> Task:
        return await self._noticing_crash(await super().get(task_id))

    async def list(self, *states: State) -> Sequence[Task]:
        tasks = [await self._noticing_crash(task) for task in await super().list()]
        return [task for task in tasks if not states or task.state in states]

    async def wait(self, task_id: str) -> Task:
        if (await self.get(task_id)).state in ACTIVE and task_id not in self._workers:
            await self._start(task_id)
        while workers := self._workers.get(task_id):
            done, _ = await asyncio.wait(workers)
            if (await self.get(task_id)).state in ACTIVE:
                for worker in done:
                    worker.result()  # A worker that broke down would leave us waiting for ever.
        return await super().wait(task_id)

    async def recover(self) -> Sequence[Task]:
        """Go on with what an earlier process left unfinished or unreported."""
        unfinished = ("queued", "resuming", "resumable")
        left = [task for task in await self.list() if task.state in unfinished or task.unreported]
        for task in left:
            await self._start(task.id)
        return left

    async def _start(self, task_id: str) -> None:
        def finished(worker: asyncio.Task[None]) -> None:
            self._workers[task_id].discard(worker)
            if not self._workers[task_id]:
                del self._workers[task_id]
            if not worker.cancelled() and (error := worker.exception()):
                log.error("task %s is left for recover()", task_id, exc_info=error)

        worker = asyncio.create_task(self._work(task_id))
        self._workers.setdefault(task_id, set()).add(worker)
        worker.add_done_callback(finished)

    async def _work(self, task_id: str) -> None:
        def build_run(task: Task) -> Run:
            workspace = self.workspace(task)
            return self._agent.prepare(task.session, identity=task.identity, workspace=workspace)

        ended = (await super().get(task_id)).ended
        async with nullcontext() if ended else self._slots:
            lock = self._lock(task_id)
            while not _take(lock):
                await asyncio.sleep(POLL_SECONDS / 4)
            try:
                await run_task(
                    self._sqlite, task_id, stored_session, build_run, self._report, self._keep_files
                )
            finally:
                lock.release()

    async def _keep_files(self, task: Task, position: int) -> None:
        folder = self._folder / "archives" / task.session
        await asyncio.to_thread(save_archive, self.workspace(task), folder, position)

    async def _restore_files(self, task: Task, checkpoint: Checkpoint, session: str) -> None:
        if task.archive:
            folder = self._folder / "archives" / checkpoint.session
            workspace = self.workspace(task.but(session=session))
            await asyncio.to_thread(restore_archive, folder, checkpoint.position, workspace)

    async def _noticing_crash(self, task: Task) -> Task:
        """A task only runs under its lock, which the system frees when a process dies."""

        def orphaned(now: Task) -> Task:
            return now.but(state="resumable") if now.state == "running" else now

        if task.state != "running" or not _take(lock := self._lock(task.id)):
            return task
        try:
            return await change(self._sqlite, task.id, orphaned)
        finally:
            lock.release()

    def _lock(self, task_id: str) -> FileLock:
        return FileLock(self._folder / "locks" / quote(task_id, safe=""), blocking=False)


def _take(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire()
    return lock.is_locked
