"""List, resume or cancel background tasks."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.store.tasks import ChatTask

_ACTIONS = ["list", "show", "wait", "pause", "resume", "cancel"]
_LISTED = {"id", "state", "reason", "input", "output", "error", "created_at", "ended_at", "usage"}


@click.command()
@click.argument("action", type=click.Choice(_ACTIONS), default="list")
@click.argument("task_id", metavar="[ID]", required=False)
@click.option("--say", "follow_up", default="", help="With resume: a message for the task.")
@click.option("--checkpoint", type=int, help="With resume: where to go on from.")
@shared.config_option
@shared.tenant_option
@shared.json_option
def command(
    action: str,
    task_id: str | None,
    follow_up: str,
    checkpoint: int | None,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
) -> None:
    """List the last week's background tasks, or show, wait for, pause, resume or cancel one.

    A task pauses before its next round. An ended task is resumed as a new one, which has its
    history and reports to the same chat.
    """
    from agent.tasks import TaskError
    from gateway.store.tasks import TaskRecords

    if (action == "list") != (task_id is None):
        raise OperatorError(f"`tasks {action}` takes {'no' if task_id else 'a task'} id.")
    config = shared.config_at(path)

    async def list_all(gateway: "Gateway") -> None:
        names = shared.tenant_names(gateway.config, tenant_name)
        tasks = [task for name in names for task in await TaskRecords(gateway.store, name).list()]
        _list([gateway.config.named(task) for task in tasks], as_json)

    async def act(gateway: "Gateway") -> "ChatTask":
        tenant = shared.tenant_named(gateway.config, tenant_name).name
        task = await _act(gateway, tenant, action, str(task_id), follow_up, checkpoint)
        return gateway.config.named(task)

    try:
        if action == "list":
            shared.attached(config, list_all)
        else:
            do = shared.attached if action in ("show", "wait") else shared.changing
            _show(do(config, act), as_json)
    except TaskError as error:
        raise OperatorError(str(error)) from None


async def _act(
    gateway: "Gateway", tenant: str, action: str, task_id: str, say: str, checkpoint: int | None
) -> "ChatTask":
    from gateway.features.tasks.board import board_for, task_in
    from gateway.store.tasks import TaskRecords

    records = TaskRecords(gateway.store, tenant)
    task = await task_in(records, task_id)
    board = board_for(gateway.store, records, task)
    match action:
        case "cancel":
            await board.cancel(task_id)
        case "pause":
            await board.pause(task_id)
        case "wait" if gateway.store.is_ours and not task.ended:
            raise OperatorError(f"Task {task_id} cannot go on, because Pulsegate is not running.")
        case "wait":
            await board.wait(task_id)
        case "resume" if task.state == "yielded":
            await board.resume(task_id, say, checkpoint=checkpoint)
        case "resume":
            _check_resumable(task, say, checkpoint)
            task_id = (await board.replay(task_id, say, checkpoint=checkpoint)).id
    return await task_in(records, task_id)


def _check_resumable(task: "ChatTask", follow_up: str, checkpoint: int | None) -> None:
    if task.waiting and not task.ended:
        raise OperatorError(
            f"Task {task.id} waits for an approval. It goes on once an owner gives it."
        )
    if not task.ended:
        raise OperatorError(
            f"Task {task.id} is {task.state}. It goes on by itself while a worker runs."
        )
    if task.erased:
        raise OperatorError(f"Task {task.id} has been erased.")
    if task.state == "completed" and checkpoint is None and not follow_up.strip():
        raise OperatorError(f"Task {task.id} is completed. Give it more to do with --say.")


def _list(tasks: list["ChatTask"], as_json: bool) -> None:
    from gateway.features.tasks.tools import label

    if as_json:
        shared.print_json([task.model_dump(include=_LISTED | {"origin"}) for task in tasks])
        return
    shared.print_table(
        ["STARTED", "TENANT", "ID", "STATE", "FOR", "TASK"],
        (
            [
                shared.local_time(task.created_at),
                task.origin.tenant,
                task.id,
                task.state,
                task.origin.actor.person,
                label(task),
            ]
            for task in tasks
        ),
    )


def _show(task: "ChatTask", as_json: bool) -> None:
    if as_json:
        shared.print_json(task)
        return
    facts = {
        "Task": task.id,
        "State": f"{task.state} ({task.reason})" if task.reason else task.state,
        "Goes on from": task.replay_of,
        "For": f"{task.origin.actor.person} in {task.origin.session}",
        "Agent": task.agent.name,
        "Started": shared.local_time(task.created_at),
        "Used": f"{task.rounds} rounds, {task.usage.tokens} tokens",
        "Checkpoints": ", ".join(str(checkpoint.seq) for checkpoint in task.checkpoints),
        "Prompt": task.input,
        "Result": task.output,
        "Error": task.error,
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name}: {shared.printable(value)}")
