"""Runs a background task as a turn of its own session, and reports back to its chat."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from agent.messages import Message
from agent.outcome import Stop, Waiting
from agent.run import Limits, Run
from agent.tasks import run_task
from agent.tasks.store import change
from channels.markup import visible
from channels.messages import Reply
from gateway.core import run_kinds
from gateway.core.feature import Ability, EntryHandler, Feature, TimerHandler
from gateway.core.gateway import Gateway
from gateway.core.people.library_words import with_notice_translated
from gateway.core.personal_data import Erasure
from gateway.core.turns.agent_run import equip, new_run
from gateway.core.turns.previews import Presence
from gateway.core.turns.turn import Turn
from gateway.core.turns.withheld_tools import NOT_UNASKED, withheld
from gateway.features.approvals.service import Approvals
from gateway.features.tasks.board import board_for, task_in
from gateway.features.tasks.personal_data import erase_tasks, reports_of
from gateway.features.tasks.tools import label, task_tools
from gateway.ids import tenant_and_name
from gateway.records import NOBODY, Entry
from gateway.store.change import Change, Timer
from gateway.store.tasks import ACCESS_SECONDS, ACCESS_TIMER, KIND, TASK, ChatTask, TaskRecords

_REPORT = "task-report"


class BackgroundTasks(Feature):
    tools = ("task_start", "task_list", "task_cancel")

    def __init__(self, gateway: Gateway, approvals: Approvals) -> None:
        super().__init__(gateway)
        self._approvals = approvals

    def entries(self) -> Mapping[str, EntryHandler]:
        return {KIND: self._work, _REPORT: self._note}

    def timers(self) -> Mapping[str, TimerHandler]:
        return {KIND: self._drop, ACCESS_TIMER: self._check_access}

    def abilities(self, turn: Turn) -> Iterable[Ability]:
        advice = "Use task_start for work of many minutes."
        yield Ability(name="background tasks", tool="task_start", advice=advice)

    async def equip(self, turn: Turn, run: Run) -> None:
        """Only a person in a chat starts tasks, so none is started by another or by a clock."""
        if turn.actor.role != "guest":
            is_asked = run.purpose == run_kinds.CHAT.name and turn.entry.address
            tools = task_tools() if is_asked else withheld(turn, task_tools(), NOT_UNASKED)
            run.tools = [*run.tools, *tools]

    async def abandon(self, turn: Turn) -> None:
        records = TaskRecords(self.store, turn.tenant.name)
        for task in await records.unfinished():
            if task.origin.session == turn.session:
                await board_for(self.store, records, task).cancel(task.id)

    async def give_up(self, turn: Turn) -> None:
        records = self._records(turn)
        if turn.entry.kind not in (KIND, "decision"):
            return
        if (task := await records.get(TASK.payload(turn.entry))) and task.child == turn.session:
            ending = {"reason": "error_during_execution", "error": turn.ending.detail}
            await change(records, task.id, lambda now: now.settled("failed", **ending))
            await self._report(turn, await task_in(records, task.id))

    async def go_on(
        self, turn: Turn, call: Waiting, approved: Sequence[Message], refusal: str
    ) -> None:
        """Make the call that a task was waiting on. With a `refusal`, end the task instead."""
        records = self._records(turn)
        task = await records.get(TASK.payload(turn.entry))
        if task and any(each.id == call.id for each in task.waiting):
            if refusal:
                await self._block(records, task, refusal)
            else:
                await board_for(self.store, records, task).resume(task.id, approved)
        await self._work(turn)

    async def pending(self, turn: Turn, erasure: Erasure) -> None:
        if not erasure.is_retention:
            await erase_tasks(self.gateway, self._approvals, erasure)

    def sequels(self, messages: Sequence[Message]) -> Callable[[Message], bool]:
        return reports_of(messages)

    def _records(self, turn: Turn) -> TaskRecords:
        return TaskRecords(self.store, turn.tenant.name, lease=turn.claim.lease)

    async def _work(self, turn: Turn) -> None:
        records = self._records(turn)
        if (task := await records.get(TASK.payload(turn.entry))) is None:
            return
        run = _run_for(turn, task)
        try:
            await equip(turn, run)
        except Stop as cap:
            await self._block(records, task, cap.text)
        async with Presence(turn, run, task.id):
            await run_task(records, task.id, lambda tenant, name: turn.history, lambda task: run)
        task = await task_in(records, task.id)
        if task.waiting and _is_news(turn, task.waiting[0].id):
            if await self._approvals.ask(turn, run, task.waiting):
                return
            task = await self._block(records, task, turn.sentence("approval_too_many"))
        await self._report(turn, task)

    async def _block(self, records: TaskRecords, task: ChatTask, why: str) -> ChatTask:
        await change(records, task.id, lambda now: now.settled("blocked", output=why, waiting=()))
        return await task_in(records, task.id)

    async def _report(self, turn: Turn, task: ChatTask) -> None:
        """Straight to the outbox, so a busy chat does not hold it up. Its history hears later."""
        if not task.ended or task.erased or not _is_news(turn, "ended"):
            return
        await self._approvals.withdraw(turn.change, turn.tenant.name, turn.session)
        if task.state == "failed":
            turn.ending.state, turn.ending.detail = "failed", turn.config.masker.mask(task.error)
        how = "timed_out" if task.reason == "max_time" else task.state
        text = turn.sentence(f"task_{how}", id=task.id, task=label(task))
        if how in ("completed", "blocked"):
            output = with_notice_translated(visible(task.output), turn.audience.language)
            text = f"{text}\n\n{output}".strip()
        # A turn that found the task ended has not seen what it read.
        outside = turn.ending.outside or turn.claim.attempt > 1
        turn.reply(Reply(text=text, outside=outside))
        tenant, chat = turn.tenant.name, task.origin.session
        turn.change.post(
            Entry(
                kind=_REPORT,
                tenant=tenant,
                session=chat,
                actor=NOBODY,
                text=text,
                subject=task.id,
                outside=outside,
            )
        )

    async def _note(self, turn: Turn) -> None:
        """The task may have been erased while its report waited in the chat's mailbox."""
        task = await self._records(turn).get(turn.entry.subject)
        if task and not task.erased:
            await self.gateway.entries["note"](turn)

    async def _check_access(self, timer: Timer) -> None:
        """A task acts as its creator, so it ends when they are no longer let in."""
        name, task_id = tenant_and_name(timer.id)
        records, checked = TaskRecords(self.store, name), Change().firing(timer)
        if (task := await records.get(task_id)) and not task.ended:
            tenant = self.gateway.config.tenants.get(name)
            if tenant and await self.gateway.people.readmit(tenant, task.origin):
                checked.set_timer(ACCESS_TIMER, timer.id, time.time() + ACCESS_SECONDS)
            else:
                withdrawal = Change()
                await self._approvals.withdraw(withdrawal, name, task.child)
                await self.store.commit(withdrawal)
                await board_for(self.store, records, task).cancel(task.id)
        await self.store.commit(checked)

    async def _drop(self, timer: Timer) -> None:
        tenant, task_id = tenant_and_name(timer.id)
        records, dropping = TaskRecords(self.store, tenant), Change().firing(timer)
        task = await records.get(task_id)
        await self.store.commit(records.drop(dropping, task) if task else dropping)


def _run_for(turn: Turn, task: ChatTask) -> Run:
    """What it has used before a pause or a crash counts against its limits."""
    run, limits = new_run(turn, run_kinds.TASK), turn.tenant.tasks
    rounds, tokens = limits.rounds - task.rounds, limits.tokens - task.usage.tokens
    # Zero would mean the default.
    run.limits = Limits(rounds=rounds or -1, seconds=limits.time, tokens=tokens)
    run.identity = replace(task.identity, team=task.identity.team and run.identity.team)
    return run


def _is_news(turn: Turn, what: str) -> bool:
    """True once for each thing to tell, since the mark is stored with the turn's letters."""
    if turn.claim.settings.get("reported") == what:
        return False
    turn.set("reported", what)
    return True
