import asyncio
import json
import random
import re
import time
from collections import defaultdict
from itertools import pairwise

import pytest
from redis.asyncio import Redis

from tests.site import SHORT_LEASE
from tests.waiting import until

HOUR = 3600


async def test_the_first_tick_comes_after_one_interval_and_the_next_keep_time(site, watch, model):
    await site.start()
    first = (await watch.view()).next_at

    assert first == pytest.approx(time.time() + 1800, abs=30)
    assert model.requests == []
    await watch.next_tick(late=100)

    assert len(model.requests) == 1
    assert (await watch.view()).next_at == pytest.approx(first + 1800, abs=0.01)


async def test_ticks_missed_while_down_run_once(site, watch, model, clock):
    await site.start()
    await site.stop()
    clock.advance(10 * HOUR)

    await site.start()
    await until(lambda: model.requests)
    await site.drain()

    assert len(model.requests) == 1
    assert (await watch.view()).next_at == pytest.approx(time.time() + 1800, abs=30)


async def test_heartbeats_that_begin_together_are_spread_and_again_after_an_outage(
    site, watch, clock
):
    async def due_times():
        return sorted(view.next_at for view in await watch.views())

    async def all_have_ticked():
        return (await due_times())[0] > time.time()

    site.tenant["heartbeats"] = {f"h{number}": {"every": "30m"} for number in range(100)}
    await site.start()
    first = await due_times()
    clock.advance(10 * HOUR)
    await until(all_have_ticked)

    for times in (first, await due_times()):
        assert 2 < times[-1] - times[0] < 60


@pytest.mark.parametrize("restart", [False, True])
async def test_a_changed_interval_takes_effect(site, watch, restart):
    async def apply():
        await (site.stop() if restart else site.reload())
        await (site.start() if restart else site.drain())
        return (await watch.view()).next_at

    await site.start()
    began = (await watch.view()).next_at - 1800

    assert await apply() == pytest.approx(began + 1800, abs=0.01)
    watch.settings["every"] = "5m"
    assert await apply() == pytest.approx(began + 300, abs=0.01)
    watch.settings["every"] = "1d"
    assert await apply() == pytest.approx(began + 86400, abs=0.01)


async def test_a_removed_heartbeat_leaves_nothing_behind(site, watch, model, redis):
    model.will("Disk full.")
    await site.start()
    await watch.wake()
    assert watch.heard() == ["Disk full."]
    del site.tenant["heartbeat"]

    await site.reload()

    assert not [name for name in redis.client.zrange("pg:due", 0, -1) if "heartbeat" in name]
    assert redis.client.keys("pg:table:heartbeat*") == []


async def test_a_tick_that_finds_the_last_one_running_is_skipped(site, watch, model, clock):
    async def skipped():
        return [run.skip_reason for run in (await watch.view()).runs] == ["busy"]

    await site.start()
    model.hold()
    assert await watch.post_tick()
    await until(lambda: model.requests)

    assert not await watch.post_tick()
    clock.advance(1800)
    await until(skipped)
    model.release()
    await site.drain()

    assert len(model.requests) == 1


async def test_it_sleeps_outside_its_hours_in_the_tenants_zone(site, watch, model, clock):
    clock.move_to("2027-01-08 21:45:00+00:00")
    site.tenant["timezone"] = "America/New_York"
    watch.settings["active_hours"] = "mon-fri 09:00-17:00"
    await site.start()

    assert (await watch.wake()).kind == "ack"
    assert (await watch.next_tick()).skip_reason == "outside_hours"
    assert (await watch.wake()).skip_reason == "outside_hours"
    assert len(model.requests) == 1


async def test_a_kill_does_not_repeat_a_heartbeats_side_effect(site, watch, model):
    never = asyncio.Event()
    site.settings["lease"] = SHORT_LEASE
    model.will_call("bash", command="echo paged >> pages")
    model.will(lambda body: never.wait(), "I paged the on-call engineer.")
    daemon = await site.spawn()
    assert (await site.run("heartbeats", "--wake")).status == 0
    await until(lambda: len(model.requests) == 2)

    await daemon.kill()
    await site.start()
    await until(watch.heard)

    assert [m["role"] for m in model.requests[2]["messages"]].count("tool") == 1
    assert [path.read_text() for path in site.data_dir.rglob("pages")] == ["paged\n"]
    assert watch.heard() == ["I paged the on-call engineer."]


async def test_each_due_tick_makes_one_entry_among_three_processes_that_are_killed(
    bare_site, redis
):
    site, every, names = bare_site, 3, [f"h{number}" for number in range(30)]
    site.settings["lease"] = SHORT_LEASE
    site.tenant["heartbeats"] = {name: {"every": f"{every}s", "target": "none"} for name in names}
    posted, planned = defaultdict(list), defaultdict(list)

    async def listen(monitor):
        """Redis itself is the witness of what was written."""
        async for seen in monitor.listen():
            if found := re.match(r"RPUSH pg:mailbox:acme/heartbeat:(\w+) (.*)", seen["command"]):
                posted[found[1]].append(float(json.loads(found[2])["text"]))
            if found := re.match(
                r"HSET pg:table:heartbeat-plans/\* acme/(\w+) (.*)", seen["command"]
            ):
                planned[found[1]].append(json.loads(found[2]))

    async with (
        Redis.from_url(redis.url, socket_timeout=None) as client,
        client.monitor() as monitor,
    ):
        listening = asyncio.create_task(listen(monitor))
        workers = list(await asyncio.gather(*(site.spawn("worker", wait=False) for _ in range(3))))
        await until(lambda: all("started" in worker.output for worker in workers), 90)
        for _ in range(4):
            # Just as the ticks fall due.
            await until(lambda: planned["h0"] and planned["h0"][-1]["due"] > time.time(), 60)
            await asyncio.sleep(planned["h0"][-1]["due"] - time.time() + random.uniform(0, 0.05))
            await workers.pop(random.randrange(2)).kill()
            workers.append(await site.spawn("worker", wait=False))
        await until(
            lambda: all(posted[n] and posted[n][-1] > time.time() - every for n in names), 60
        )
        listening.cancel()

    for name in names:
        steps = list(pairwise(planned[name]))
        due = [round(old["due"], 3) for old, new in steps if new["busy"] == old["busy"]]
        assert all(new["due"] - old["due"] >= every - 0.01 for old, new in steps)
        # The listener may have stopped between an entry and its plan.
        assert posted[name] in (due, [*due, round(planned[name][-1]["due"], 3)])
        assert len(steps) >= 2
