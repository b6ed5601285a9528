"""Kills, stops and runaway loops in the middle of real tools."""

from tests.fakes.model import Reply, call
from tests.fakes.model_server import CONSTRAINTS
from tests.gateway.features.tools.obedient import bash, do, heard, running, transcript, workspace
from tests.site import ADA, SHORT_LEASE
from tests.waiting import until


async def test_killed_in_a_tool_the_daemon_finishes_the_turn_and_does_not_run_it_again(
    sandbox, site, telegram, model, ages
):
    site.settings["lease"] = SHORT_LEASE
    site.tenant["tools"] = {"ask": "bash"}
    daemon = await site.spawn()
    ada = telegram.user(ADA)
    await site.ask(ADA, bash(f"echo once >> count; sleep {ages}"))
    await telegram.press(ada, "Approve")
    await until(lambda: running("sleep", ages))

    await daemon.kill(children=False)
    await until(lambda: not running("sleep", ages))
    await site.start()

    await heard(telegram, ada, "may or may not have taken effect")
    assert (workspace(site) / "count").read_text() == "once\n"
    assert model.rejections == []


async def test_a_lost_lease_kills_the_command_and_the_next_holder_does_not_repeat_it(
    sandbox, site, telegram, redis, ages
):
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    await telegram.say(telegram.user(ADA), bash(f"echo once >> count; sleep {ages}"))
    await until(lambda: running("sleep", ages))

    redis.client.delete("pg:lease:session acme/person:ada")

    await heard(telegram, telegram.user(ADA), "may or may not have taken effect")
    await until(lambda: not running("sleep", ages))
    assert (workspace(site) / "count").read_text() == "once\n"


async def test_a_model_failure_after_a_tool_does_not_start_the_turn_over(sandbox, site, model):
    await site.start()
    model.will_call("bash", command="echo once >> count")
    model.will_fail(503, retry_after=0)

    assert "(no output)" in await site.ask(ADA, "Go")
    assert (workspace(site) / "count").read_text() == "once\n"


async def test_stop_ends_a_command_and_its_children_and_leaves_a_valid_history(
    sandbox, site, telegram, model, ages
):
    await site.start()
    ada = telegram.user(ADA)
    family = f"sleep {ages} & setsid sleep {ages} & (trap '' TERM; sleep {ages}); wait"
    model.will(Reply(calls=[("bash", {"command": family}), ("bash", {"command": "touch next"})]))
    await telegram.say(ada, "Go")
    await until(lambda: len(running("sleep", ages)) == 3)

    await telegram.say(ada, "/stop")

    await until(lambda: not running("sleep", ages))
    await heard(telegram, ada, "I had started: bash")
    await heard(telegram, ada, "Stopped.")
    assert await site.ask(ADA, "Hello") == "echo: Hello"
    assert "was not run" in transcript(model.requests[-1])
    assert not (workspace(site) / "next").exists()


async def test_stop_reaches_a_sub_agents_command(sandbox, site, telegram, ages):
    await site.start()
    ada = telegram.user(ADA)
    await telegram.say(ada, do("task", agent_name="assistant", prompt=bash(f"sleep {ages}")))
    await until(lambda: running("sleep", ages))

    await telegram.say(ada, "/stop")

    await until(lambda: not running("sleep", ages))
    await heard(telegram, ada, "I had started: task, bash")


async def test_a_model_that_calls_tools_for_ever_is_ended_and_says_why(site, model):
    site.tenant["limits"] = {"rounds": 3}
    looping = call("write", path="note", content="again")
    model.answer_with(lambda body: looping if "tools" in body else "I ran out of steps.")
    await site.start()

    assert await site.ask(ADA, "Go") == "I ran out of steps."
    assert len(model.requests) == 4


async def test_a_model_that_repeats_a_refused_call_is_ended(site, model):
    model.answer_with(lambda body: call("read", path="/etc/shadow"))
    await site.start()

    assert "kept failing" in await site.ask(ADA, "Go")
    assert len(model.requests) == 4


async def test_sub_agents_spend_from_their_turns_limit(site, model):
    site.tenant["limits"] = {"tokens": 600}
    delegating = call("task", agent_name="assistant", prompt="Delegate")
    model.answer_with(lambda body: delegating)
    await site.start()

    assert "size limit" in await site.ask(ADA, "Go")
    assert len(model.requests) == 5


async def test_a_worker_that_lost_its_lease_between_two_calls_does_not_make_the_second(
    site, telegram, model, redis, caplog
):
    """Both intents are saved by then, so no write would tell it."""

    def lose_the_lease(body):
        redis.client.delete("pg:lease:session acme/person:ada")
        return "{}"

    site.settings["lease"] = "10m"  # Nor would a renewal.
    site.tenant["constraints"] = "lazy"  # Asks the model just before the first real tool.
    model.attend_to(CONSTRAINTS)
    model.will(Reply(calls=[("no_such", {}), ("write", {"path": "note", "content": "x"})]))
    model.will(lose_the_lease)
    gateway = await site.start()

    await telegram.say(ada := telegram.user(ADA), "Go")
    await until(lambda: "turn left for another try: LeaseLost" in caplog.text)
    assert not (workspace(site) / "note").exists()

    redis.move_clock(601)
    await gateway.store.tick()
    await heard(telegram, ada, "may or may not have taken effect")
