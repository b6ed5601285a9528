"""The daemon as a real process: signals, kills, and what it says when it cannot run."""

import asyncio
import json
import socket

import pytest

from gateway.core.intake.acts import MOMENT_SECONDS
from tests.fakes.telegram import FakeTelegram
from tests.redis_server import durable
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until


@pytest.fixture
def site(site):
    site.use_private_redis()
    site.settings["lease"] = SHORT_LEASE
    return site


async def test_after_sigkill_of_the_daemon_and_its_redis_a_restart_finishes_everything(
    site, telegram, model
):
    daemon = await site.spawn()
    ada, member = telegram.user(ADA), telegram.user(MEMBER)
    telegram.fail(502)
    await telegram.say(member, "Answered but not sent")
    await until(lambda: telegram.attempts)
    model.hold()
    await telegram.say(ada, "Running")
    await until(lambda: len(model.requests) == 2)
    await asyncio.sleep(MOMENT_SECONDS)
    await telegram.say(ada, "Waiting")
    await until(lambda: not telegram.pending)

    await daemon.kill()
    await telegram.say(member, "Sent while it was down")
    telegram.recover()
    model.release()
    await site.spawn()

    await until(lambda: len({*telegram.replies(ada), *telegram.replies(member)}) == 4)
    assert telegram.replies(ada) == ["echo: Running", "echo: Waiting"]
    # The kill may have met a try at the first, which is then of unknown outcome.
    assert telegram.replies(member)[-2:] == [
        "echo: Answered but not sent",
        "echo: Sent while it was down",
    ]


async def test_a_message_that_keeps_killing_its_worker_gets_an_apology(site, telegram, model):
    site.settings["lease"] = SHORT_LEASE
    ada = telegram.user(ADA)
    model.hold()
    await telegram.say(ada, "Poison")
    for attempt in (1, 2, 3):
        daemon = await site.spawn()
        await until(lambda attempt=attempt: len(model.requests) == attempt)
        if attempt == 1:
            await asyncio.sleep(MOMENT_SECONDS)
            await telegram.say(ada, "Innocent")
            await until(lambda: not telegram.pending)
        orphan = daemon.redis()
        await daemon.kill(children=False)
    model.release()

    await site.spawn()

    await until(lambda: len(telegram.sent) == 2)
    assert "Reference:" in telegram.replies(ada)[0]
    assert telegram.replies(ada)[1] == "echo: Innocent"
    assert "Innocent" not in json.dumps(model.requests[:3])
    assert not orphan.is_running() or orphan.status() == "zombie"


async def test_sigterm_finishes_running_turns_and_stops_the_private_redis(site, telegram, model):
    daemon = await site.spawn()
    redis = daemon.redis()
    model.hold()
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.requests)

    daemon.process.terminate()
    await until(lambda: "draining" in daemon.output)
    model.release()

    assert await daemon.process.wait() == 0
    assert telegram.replies(telegram.user(ADA)) == ["echo: Hello"]
    assert not redis.is_running()
    lines = [json.loads(line) for line in daemon.output.splitlines()]
    assert {line["level"] for line in lines} == {"info"}
    assert telegram.token not in daemon.output


async def test_a_turn_that_outlasts_the_drain_is_finished_after_the_restart(site, telegram, model):
    site.settings |= {"drain": "1s", "lease": "60s"}
    daemon = await site.spawn()
    model.hold()
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.requests)

    assert await daemon.terminate() == 0
    model.release()
    await site.spawn()

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["echo: Hello"])


async def test_a_private_redis_that_dies_is_started_again(site, telegram, model):
    daemon = await site.spawn()
    await site.ask(ADA, "The word is quince.")

    daemon.redis().kill()

    assert await site.ask(ADA, "Still there?") in (
        "echo: Still there?",
        "echo: The word is quince.",
    )
    await until(lambda: "echo: Still there?" in telegram.replies(telegram.user(ADA)))
    assert "quince" in json.dumps(model.requests[-1])
    assert "the private Redis exited" in daemon.output


async def test_while_redis_is_away_a_webhook_is_refused_and_nothing_is_lost(
    slack, bare_site, model
):
    site, ada = bare_site, slack.user(ADA)
    site.add_channel(slack)
    with durable() as redis:
        site.settings |= {"redis_url": redis.url, "lease": SHORT_LEASE}
        daemon = await site.spawn()
        await until(lambda: "bot ready" in daemon.output)
        assert await site.get("/readyz") == 200
        model.hold()
        await slack.say(ada, "Before")
        await until(lambda: model.requests)

        redis.kill()
        model.release()
        during = await slack.say(ada, "During")

        assert during.status == 503
        assert (await site.get("/healthz"), await site.get("/readyz")) == (200, 503)
        await until(lambda: "Redis is away" in daemon.output)
        redis.start()
        await until(lambda: "Redis is back" in daemon.output)
        assert (await slack.redeliver(during)).status == 200
        await until(lambda: slack.replies(ada) == ["echo: Before", "echo: During"], 40)


async def test_one_tenants_bad_token_is_named_and_leaves_the_others_running(
    site, telegram, pulsegate
):
    async with FakeTelegram(bot_id=77) as other:
        other.revoked = True
        site.add_channel(other, tenant="globex")
        daemon = await site.spawn()

        assert await site.ask(ADA, "Hello") == "echo: Hello"
        await until(lambda: "bot failing" in daemon.output)
        status = await pulsegate("status", "--json")
        assert await site.get("/readyz") == 200
        await daemon.kill()

    tenants = json.loads(status.output)["tenants"]
    assert tenants["acme"]["bots"] == {"telegram": "ok"}
    assert "token" in tenants["globex"]["bots"]["telegram"]
    assert other.token not in daemon.output + status.output


async def test_chat_status_and_trace_attach_to_a_running_daemon(site, telegram, pulsegate):
    daemon = await site.spawn()
    await site.ask(ADA, "Hello")

    chat, status, second = await asyncio.gather(
        site.run("chat", stdin="From the terminal\n"), pulsegate("status"), site.run("serve")
    )
    listed = await pulsegate("trace", f"telegram:{telegram.user(ADA)}", "--json")
    (trace,) = json.loads(listed.output)
    path = await pulsegate("trace", trace["reference"])

    assert (chat.status, chat.out) == (0, "echo: From the terminal\n")
    assert "person:operator" in daemon.output
    assert "Workers: 1" in status.output
    assert second.status == 1
    assert "already running" in second.err
    assert all(step in path.output for step in ("accepted", "started", "fake-model", "delivered"))
    assert await site.ask(ADA, "Still there?") == "echo: Still there?"


async def test_a_port_in_use_is_named(site):
    host, port = site.settings["listen"].split(":")
    with socket.create_server((host, int(port))):
        failed = await site.run("serve")

    assert failed.status == 1
    assert f"Cannot listen on {host}:{port}" in failed.err
    assert "gateway.listen" in failed.err
    assert "Traceback" not in failed.err


async def test_a_missing_redis_is_named_with_the_command_to_install_it(site):
    failed = await site.run("serve", env={"PATH": "/nowhere"})

    assert failed.status == 1
    assert "apt-get install redis-server" in failed.err
    assert "Traceback" not in failed.err


async def test_an_unreachable_redis_is_named_without_its_password(site, tmp_path):
    site.settings["redis_url"] = f"unix://:hunter2hunter2@{tmp_path}/none"

    failed = await site.run("serve")

    assert failed.status == 1
    assert "gateway.redis_url" in failed.err
    assert "hunter2" not in failed.err
    assert "Traceback" not in failed.err


async def test_with_no_config_and_no_key_chat_answers_with_the_demo_model(site, tmp_path):
    site.path = tmp_path / "elsewhere.toml"
    bare = {"PULSEGATE_CONFIG": "", "HOME": str(tmp_path)}

    chat = await site.run("chat", stdin="\ufeffHello\r\n\r\nSecond line", env=bare)

    assert (chat.status, chat.err) == (0, "")
    assert "not an AI" in chat.out
    assert "You said: Hello\n" in chat.out
    assert "You said: Second line" in chat.out
    assert "API_KEY" in chat.out
