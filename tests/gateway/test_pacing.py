import asyncio
import time
from contextlib import asynccontextmanager
from itertools import pairwise

from gateway.core.intake import fairness
from gateway.core.intake.fairness import A_SECOND, AT_ONCE, Pacer, WaitingLine
from tests.site import MEMBER
from tests.waiting import until


@asynccontextmanager
async def busy_loop():
    async def spin():
        while True:
            done_at = time.thread_time() + 0.002
            while time.thread_time() < done_at:
                pass
            await asyncio.sleep(0)

    spinning = asyncio.create_task(spin())
    yield
    spinning.cancel()


def flood(pacer, tenant, begun, count=200, longest=None):
    async def work(number):
        await pacer.wait(WaitingLine(tenant, "turns"), longest)
        begun.append((tenant, number))

    return asyncio.gather(*map(work, range(count)))


async def shared(pacer):
    await pacer.wait(WaitingLine("another", "turns"))
    return pacer


async def test_on_a_busy_loop_a_flood_waits_and_another_tenant_does_not():
    pacer, begun = Pacer(lambda: False), []
    async with busy_loop():
        loud = flood(pacer, "loud", begun)
        await flood(pacer, "quiet", begun, count=1)
        await asyncio.sleep(0.1)

        assert ("quiet", 0) in begun
        assert AT_ONCE < len(begun) < 100
    await loud

    assert [number for tenant, number in begun if tenant == "loud"] == list(range(200))


async def test_a_flood_waits_for_no_tenant_that_has_long_been_silent(monkeypatch):
    monkeypatch.setattr(fairness, "ABOUT_SECONDS", 0)
    pacer, begun, counts = await shared(Pacer(lambda: True)), [], []

    loud = flood(pacer, "loud", begun)
    for _ in range(400):
        await asyncio.sleep(0)
        counts.append(len(begun))

    assert loud.done()
    assert max(after - before for before, after in pairwise(counts)) <= AT_ONCE


async def test_two_floods_take_turns():
    pacer, begun = Pacer(lambda: False), []

    await asyncio.gather(flood(pacer, "first", begun), flood(pacer, "second", begun))

    assert begun.index(("second", 100)) < begun.index(("first", 150))


async def test_while_redis_is_busy_a_flood_still_gets_the_everyday_rate():
    begun, began = [], time.monotonic()
    pacer = await shared(Pacer(lambda: True))

    await asyncio.wait_for(flood(pacer, "loud", begun, AT_ONCE + 3), 20)

    assert time.monotonic() - began > 2 / A_SECOND


async def test_work_with_a_deadline_begins_by_then_and_in_order():
    begun, pacer = [], await shared(Pacer(lambda: True))

    await asyncio.wait_for(flood(pacer, "loud", begun, 1000, longest=0.05), 20)

    assert begun == [("loud", number) for number in range(1000)]


async def test_new_work_does_not_pass_the_last_in_line_as_that_begins(monkeypatch):
    monkeypatch.setattr(fairness, "AT_ONCE", 0)
    for passes in range(6):
        pacer, begun = Pacer(lambda: False), []

        async def work(name, pacer=pacer, begun=begun):
            await pacer.wait(WaitingLine("loud", "events"))
            begun.append(name)

        with monkeypatch.context() as later:
            first = asyncio.create_task(work("first"))
            for _ in range(1 + passes):
                await asyncio.sleep(0)
            later.setattr(fairness, "AT_ONCE", AT_ONCE)
            await work("second")
            await first

        assert begun == ["first", "second"]


async def test_a_backlog_of_messages_in_one_chat_is_answered_in_order(site, telegram):
    member, texts = telegram.user(MEMBER), [f"n{number}" for number in range(120)]
    for text in texts:
        await telegram.say(member, text)

    site.tables["tenants"]["other"] = {}
    await site.start()

    await until(lambda: "n119" in "".join(telegram.replies(member)), 60)
    said = (m["content"] for m in site.model.requests[-1]["messages"] if m["role"] == "user")
    assert [word for word in " ".join(said).split() if word in texts] == texts
