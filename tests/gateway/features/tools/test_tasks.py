import asyncio
import json
import re

import pytest
from click.testing import CliRunner

from gateway.cli.tasks import command
from gateway.features.tasks.personal_data import erase_session
from gateway.problem import OperatorError
from gateway.store.tasks import ACCESS_SECONDS, TaskRecords
from tests.fakes.model import Failure, call, last_user_text
from tests.fakes.model_server import CONSTRAINTS
from tests.gateway.features.tools.obedient import (
    bash,
    do,
    heard,
    obey,
    offered,
    running,
    transcript,
    workspace,
)
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

NOTE = do("write", path="note", content="hello")


def start(prompt, **more):
    return do("task_start", prompt=prompt, **more)


@pytest.fixture
def gates(site, model):
    """The model answers "wait for NAME" only once `gates[NAME]` is set."""
    site.settings["drain"] = "1s"
    events = {name: asyncio.Event() for name in ("task", "chat", "ever")}

    async def answer(body):
        if found := re.fullmatch(r"wait for (\w+)", last_user_text(body)):
            await events[found[1]].wait()
        return obey(body)

    model.answer_with(answer)
    return events


async def started(site, prompt, person=ADA):
    await site.platform.say(site.platform.user(person), start(prompt))
    reply = await heard(site.platform, site.platform.user(person), "Started task")
    return re.search(r"Started task (\w+)", reply)[1]


async def test_a_task_works_in_its_chats_folder_and_reports_back(site, telegram):
    gateway = await site.start()

    task = await started(site, NOTE)

    assert "Wrote 5 bytes" in await heard(telegram, telegram.user(ADA), f"Task {task} is done")
    assert (workspace(site) / "note").read_text() == "hello"
    assert f"person:ada~task-{task}" in await gateway.store.reports.sessions("acme")


async def test_a_result_is_not_lost_while_its_chat_is_busy(site, telegram, model, gates):
    await site.start()
    ada = telegram.user(ADA)
    await started(site, "wait for task")
    await telegram.say(ada, "wait for chat")
    await until(lambda: model.in_flight == 2)

    gates["task"].set()
    await heard(telegram, ada, "is done")
    gates["chat"].set()
    await site.drain()

    await site.ask(ADA, "What was that?")
    assert "echo: wait for task" in transcript(model.requests[-1])
    assert sum("is done" in reply for reply in telegram.replies(ada)) == 1


async def test_a_failure_is_reported_without_its_detail(site, telegram, model):
    refusal = Failure(400, "No such thing in /srv/secret")
    model.answer_with(lambda body: refusal if last_user_text(body) == "doomed" else obey(body))
    await site.start()

    await started(site, "doomed")

    assert "/srv" not in await heard(telegram, telegram.user(ADA), "failed")


async def test_a_timeout_is_reported(site, telegram, gates):
    site.tenant["tasks"] = {"time": "1s"}
    await site.start()

    await started(site, "wait for ever")

    await heard(telegram, telegram.user(ADA), "ran out of time")


async def test_a_task_that_loops_ends_at_its_token_limit(site, telegram, model):
    site.tenant["tasks"] = {"tokens": 500}
    looping = call("write", path="note", content="again")
    model.answer_with(lambda body: looping if last_user_text(body) == "loop" else obey(body))
    await site.start()

    await started(site, "loop")

    assert "token limit" in await heard(telegram, telegram.user(ADA), "could not be finished")
    extractions = [*filter(CONSTRAINTS.made, model.aside)]
    assert len(model.requests) + len(extractions) == 2 + 5


async def test_a_task_has_its_creators_rights_and_starts_no_other(sandbox, site, telegram, model):
    site.tenant["grants"] = {"prod": {"auto": ["true"]}}
    await site.start()

    await started(site, bash("true", grant="prod"), MEMBER)

    assert "is not open to this user" in await heard(telegram, telegram.user(MEMBER), "is done")
    own = next(body for body in model.requests if "task_complete" in offered(body))
    assert "task_start" not in offered(own)


async def test_a_person_has_only_so_many_at_once(site, gates):
    site.tenant["tasks"] = {"per_person": 1, "in_all": 2}
    site.tenant["people"]["bob"] = {"ids": [f"telegram:{site.platform.user(4)}"]}
    await site.start()
    await started(site, "wait for ever")

    assert "the most allowed" in await site.ask(ADA, start("wait for ever"))
    await started(site, "wait for ever", MEMBER)
    assert "2 tasks are unfinished" in await site.ask(4, start("wait for ever"))


async def test_the_agent_lists_and_cancels_only_its_own_chats_tasks(site, telegram, gates):
    await site.start()
    task = await started(site, "wait for ever", MEMBER)

    assert "There are none" in await site.ask(ADA, do("task_list"))
    assert "no unfinished task" in await site.ask(ADA, do("task_cancel", task_id=task))
    assert task in await site.ask(MEMBER, do("task_list"))
    await site.ask(MEMBER, do("task_cancel", task_id=task))
    await heard(telegram, telegram.user(MEMBER), f"Task {task} was cancelled")


async def test_whoever_cancels_from_another_channel_is_answered_there(slack, site, model, gates):
    site.add_channel(slack)
    await site.start()
    task = await started(site, "wait for ever")
    await until(lambda: any(last_user_text(r) == "wait for ever" for r in model.requests))
    model.will(call("task_cancel", task_id=task), "OK")

    assert await site.ask(ADA, "Drop it", on=slack) == "OK"


async def test_stop_cancels_a_task_and_ends_its_command(sandbox, site, telegram, ages):
    await site.start()
    await started(site, bash(f"sleep {ages}"))
    await until(lambda: running("sleep", ages))

    await telegram.say(telegram.user(ADA), "/stop")

    await until(lambda: not running("sleep", ages))
    await heard(telegram, telegram.user(ADA), "was cancelled")


@pytest.mark.parametrize(
    ("button", "report"), [("Approve", "Wrote 5 bytes"), ("Deny", "could not be finished")]
)
async def test_a_task_waits_for_an_approval(site, telegram, button, report):
    site.tenant["tools"] = {"ask": "write"}
    await site.start()
    await started(site, NOTE, MEMBER)
    await heard(telegram, telegram.user(ADA), "Approval needed")
    await site.drain()

    await telegram.press(telegram.user(ADA), button)

    await heard(telegram, telegram.user(MEMBER), report)
    assert (workspace(site, f"person:telegram:{telegram.user(MEMBER)}")).exists() == (
        button == "Approve"
    )


async def test_stop_ends_a_task_that_waits_and_takes_back_its_request(site, telegram):
    site.tenant["tools"] = {"ask": "write"}
    await site.start()
    ada = telegram.user(ADA)
    await started(site, NOTE)
    await heard(telegram, ada, "Approval needed")

    await telegram.say(ada, "/stop")
    await heard(telegram, ada, "was cancelled")
    await telegram.press(ada, "Approve")

    await heard(telegram, ada, "not waiting")
    assert not workspace(site).exists()


@pytest.mark.parametrize(("prompt", "state"), [("wait for ever", "running"), (NOTE, "waiting")])
async def test_a_task_ends_once_its_creator_is_no_longer_let_in(site, gates, clock, prompt, state):
    site.tenant["tools"] = {"ask": "write"}
    gateway = await site.start()
    records = TaskRecords(gateway.store, "acme")
    kept, left = await started(site, "wait for ever"), await started(site, prompt, MEMBER)

    async def states_are(*states):
        return tuple([(await records.get(task)).state for task in (kept, left)]) == states

    await until(lambda: states_are("running", state))
    site.tenant["channels"]["telegram"]["allow"] = []
    await site.reload()
    clock.advance(ACCESS_SECONDS + 1)

    await until(lambda: states_are("running", "cancelled"))


async def test_a_task_goes_on_after_a_shutdown(site, telegram, model, gates):
    await site.start()
    await started(site, "wait for task")
    await until(lambda: model.in_flight)

    await site.stop()
    gates["task"].set()
    await site.start()

    assert "echo: wait for task" in await heard(telegram, telegram.user(ADA), "is done")


async def test_a_task_survives_a_kill_and_repeats_nothing(sandbox, site, telegram, ages):
    site.settings["lease"] = SHORT_LEASE
    daemon = await site.spawn()
    await started(site, bash(f"echo once >> count; sleep {ages}"))
    await until(lambda: running("sleep", ages))

    await daemon.kill(children=False)
    await site.start()

    assert "may or may not" in await heard(telegram, telegram.user(ADA), "is done")
    assert (workspace(site) / "count").read_text() == "once\n"


async def test_the_operator_lists_cancels_and_resumes(site, telegram, gates, model):
    await site.start()
    task = await started(site, "wait for ever")

    async def cli(*arguments):
        line = [*arguments, "--config", str(site.path)]
        return await asyncio.to_thread(CliRunner().invoke, command, line, catch_exceptions=False)

    listed = json.loads((await site.run("tasks", "--json")).out)
    assert [(each["id"], each["state"]) for each in listed] == [(task, "running")]
    assert "cancelled" in (await cli("cancel", task)).stdout
    await heard(telegram, telegram.user(ADA), "was cancelled")

    resumed = await cli("resume", task, "--say", "Finish now")
    assert f"Goes on from: {task}" in resumed.stdout
    assert "Finish now" in await heard(telegram, telegram.user(ADA), "is done")
    assert "wait for ever" in transcript(model.requests[-1])
    with pytest.raises(OperatorError, match="no task 'nope'"):
        await cli("show", "nope")


async def test_the_operator_pauses_a_task_waits_for_that_and_resumes_it(site, telegram, model):
    go_on = asyncio.Event()

    async def answer(body):
        if last_user_text(body) == NOTE:
            await go_on.wait()
        return obey(body)

    async def cli(*words):
        arguments = [*words, "--json", "--config", str(site.path)]
        return json.loads((await asyncio.to_thread(CliRunner().invoke, command, arguments)).stdout)

    model.answer_with(answer)
    await site.start()
    task = await started(site, NOTE)
    await until(lambda: model.in_flight)

    await cli("pause", task)
    go_on.set()

    assert (await cli("wait", task))["state"] == "yielded"
    assert len(telegram.sent) == 1
    await cli("resume", task)
    assert "Wrote 5 bytes" in await heard(telegram, telegram.user(ADA), f"Task {task} is done")


async def test_erasing_a_session_ends_its_task_in_silence(site, telegram, model, gates, redis):
    gateway = await site.start()
    await started(site, "wait for ever")
    await until(lambda: model.in_flight)

    await erase_session(gateway, gateway.services.approvals, "acme", "person:ada")
    await site.drain()

    assert await TaskRecords(gateway.store, "acme").list() == []
    assert list(await gateway.store.reports.sessions("acme")) == ["person:ada"]
    assert len(telegram.replies(telegram.user(ADA))) == 1


async def test_tasks_and_sub_agents_leave_nothing_after_a_week(site, telegram, clock):
    gateway = await site.start()
    await started(site, do("task", agent_name="assistant", prompt="Hello"))
    await heard(telegram, telegram.user(ADA), "is done")
    await site.drain()
    assert len(await gateway.store.reports.sessions("acme")) == 3

    clock.advance(7 * 24 * 3600 + 60)

    async def only_the_chat_is_left():
        return list(await gateway.store.reports.sessions("acme")) == ["person:ada"]

    await until(only_the_chat_is_left)
    assert await TaskRecords(gateway.store, "acme").list() == []
