"""Chats that wait to be learnt from cost nothing, and hold up no other tenant."""

import asyncio

from agent.messages import Message
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import signed
from gateway.features.memory.learning import CHATS_A_TENANT, LEARN, LONGEST_WAIT
from gateway.store import background_jobs
from gateway.store.change import Change
from tests.fakes.model_server import LEARNING
from tests.gateway.features.memory.remembering import prompt
from tests.waiting import until

BACKLOG = 5 * CHATS_A_TENANT


async def unlearnt(store, tenant, count):
    change = Change()
    for number in range(count):
        session = f"person:telegram:{number}"
        said = Message(role="user", content=f"I keep {tenant}-hive-{number}.")
        await open_session(store, tenant, session).append([signed(said, "operator")])
        store.mailboxes.set(change, tenant, session, "learnt", "0")
        background_jobs.ask(change, LEARN, f"{tenant}/{session}", LONGEST_WAIT)
    await store.commit(change)


async def test_a_backlog_waits_with_no_timers_and_outlasts_a_restart(site, model, redis, clock):
    model.attend_to(LEARNING)
    site.tables["tenants"]["other"] = {}
    answering, answered = asyncio.Event(), []

    async def answer(body):
        if "acme-hive" in prompt(body):
            await answering.wait()
        answered.append(prompt(body))
        return '{"memories": []}'

    model.answer_with(answer)
    store = (await site.start()).store
    await unlearnt(store, "acme", BACKLOG)
    clock.advance(LONGEST_WAIT)
    await until(lambda: len(model.requests) == CHATS_A_TENANT)
    await until(lambda: redis.client.zcard("pg:line:acme/learn") == BACKLOG - CHATS_A_TENANT)

    timers = [name for name in redis.client.zrange("pg:due", 0, -1) if name.startswith("learn ")]
    assert len(timers) == len(redis.client.keys("pg:lease:learn acme/*")) == CHATS_A_TENANT
    await unlearnt(store, "other", 1)
    clock.advance(LONGEST_WAIT)
    assert "other-hive-0" in (await until(lambda: answered))[0]

    await site.stop()
    redis.client.delete(*redis.client.keys("pg:lease:learn*"))  # As they would lapse.
    answering.set()
    await site.start()

    def is_all_learnt():
        clock.advance(1)
        cursors = (f"pg:session:acme/person:telegram:{number}" for number in range(BACKLOG))
        return all(redis.client.hget(name, "setting:learnt") == "2" for name in cursors)

    await until(is_all_learnt, 60)
