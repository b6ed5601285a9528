"""The worker against the pinned RQ, and its leases."""

import asyncio
import math
import sys

import redis as redis_py
from rq import Queue, Worker
from rq.job import Job
from rq.serializers import JSONSerializer

from gateway.core.turns import rq_worker
from tests.fakes.telegram import FakeTelegram
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until


def queue_at(url):
    return Queue("pulsegate", connection=redis_py.Redis.from_url(url), serializer=JSONSerializer)


async def test_rq_info_shows_the_worker_and_its_running_turns(site, telegram, model, redis):
    await site.start()
    queue = queue_at(redis.url)
    model.hold()
    for person in (ADA, MEMBER):
        await telegram.say(telegram.user(person), "Hello")
    await until(lambda: queue.started_job_registry.count == 2)

    info = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "rq.cli", "info", "--url", redis.url),
        stdout=asyncio.subprocess.PIPE,
    )
    printed = (await info.communicate())[0].decode()

    assert "2 executing" in printed
    assert "1 workers, 1 queues" in printed
    jobs = [queue.fetch_job(job) for job in queue.started_job_registry.get_job_ids()]
    assert ["acme/person:ada"] in [job.args for job in jobs]
    model.release()
    await until(lambda: Worker.all(queue=queue)[0].successful_job_count == 2)
    assert redis.client.keys("rq:job:*") == redis.client.keys("rq:execution*") == []
    await site.stop()
    assert Worker.all(queue=queue) == []


async def test_one_worker_runs_many_turns_at_once(site, telegram, model):
    site.tenant["channels"]["telegram"]["allow"] = [telegram.user(n) for n in range(100, 160)]
    await site.start()
    model.hold()

    for number in range(100, 160):
        await telegram.say(telegram.user(number), f"I am {number}")
    await until(lambda: model.in_flight == 60)
    model.release()

    await until(lambda: len(telegram.sent) == 60)
    assert all(telegram.replies(telegram.user(n)) == [f"echo: I am {n}"] for n in range(100, 160))


async def test_a_flooding_tenant_leaves_a_slot_for_another(site, telegram, model):
    site.settings |= {"slots": 4, "tenant_slots": 3}
    site.tenant["channels"]["telegram"]["allow"] = [telegram.user(n) for n in range(100, 110)]
    calm = asyncio.Event()

    async def answer(body):
        if "flood" in model.last_user_text(body):
            await calm.wait()
        return "Done."

    model.answer_with(answer)
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.start()
        for number in range(100, 110):
            await telegram.say(telegram.user(number), "flood")
        await until(lambda: model.in_flight == 3)

        assert await site.ask(ADA, "Hello", on=other) == "Done."
        calm.set()
        await until(lambda: len(telegram.sent) == 10)
        await site.stop()


async def test_a_worker_that_lost_its_lease_writes_nothing(site, telegram, model, redis):
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    thawed = asyncio.Event()

    async def late(body):
        await thawed.wait()
        return "From the stale worker."

    model.will(late)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.requests)

    redis.client.delete("pg:lease:session acme/person:ada")
    thawed.set()
    await until(lambda: telegram.sent)
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == ["echo: Hello"]


async def test_a_turn_outlasts_its_lease_time(site, telegram, model):
    site.settings["lease"] = SHORT_LEASE
    model.will(lambda body: asyncio.sleep(4, "Worth the wait."))
    await site.start()

    assert await site.ask(ADA, "Hello") == "Worth the wait."
    assert len(model.requests) == 1


async def test_a_lost_wake_up_is_made_again(site, telegram, model, redis):
    site.settings |= {"lease": SHORT_LEASE, "slots": 1}
    await site.start()
    queue = queue_at(redis.url)
    model.hold()
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.reload()
        await telegram.say(telegram.user(ADA), "This takes the only slot")
        await until(lambda: model.requests)
        await other.say(other.user(ADA), "Hello")
        await until(lambda: queue.count == 1)

        redis.client.delete(queue.key)
        model.release()

        await until(lambda: other.replies(other.user(ADA)) == ["echo: Hello"])
        await site.stop()


async def test_a_job_that_rq_runs_again_repeats_no_turn(site, telegram, model, redis):
    """RQ can take a running or finished job for abandoned, and someone may then requeue it."""
    await site.start()
    queue, ada = queue_at(redis.url), telegram.user(ADA)
    model.hold()
    await telegram.say(ada, "Hello")
    await until(lambda: model.requests)

    for _ in ("running", "finished"):
        again = queue.enqueue("gateway.turns.wake", "acme/person:ada", result_ttl=0)
        await until(lambda again=again: not redis.client.exists(again.key))
        model.release()
        await site.drain()

    assert (len(model.requests), telegram.replies(ada)) == (1, ["echo: Hello"])


async def test_a_job_that_is_not_a_wake_up_is_dropped_unopened(site, redis, tmp_path):
    await site.start()
    pickling = Queue("pulsegate", connection=redis_py.Redis.from_url(redis.url))

    job = pickling.enqueue("os.mkdir", str(tmp_path / "ran"))

    assert await site.ask(ADA, "Hello") == "echo: Hello"
    await until(lambda: not redis.client.exists(job.key))
    assert not (tmp_path / "ran").exists()


async def test_jobs_that_a_failover_hands_out_twice_do_not_end_the_worker(
    site, telegram, model, redis, caplog
):
    """A new primary that missed their dequeuing has them in its queue again."""
    people = [telegram.user(number) for number in range(100, 105)]
    site.tenant["channels"]["telegram"]["allow"] = people
    await site.start()
    queue = queue_at(redis.url)
    model.hold()
    for person in people:
        await telegram.say(person, "Hello")
    await until(lambda: model.in_flight == len(people))
    jobs = redis.client.keys("rq:job:*")

    redis.client.rpush(queue.key, *(name.removeprefix("rq:job:") for name in jobs))
    await until(lambda: queue.count == 0)
    model.release()
    await until(lambda: len(telegram.sent) == len(people))
    await until(lambda: not redis.client.exists(*jobs))

    assert await site.ask(ADA, "Still there?") == "echo: Still there?"
    assert "unhandled exception" not in caplog.text


async def test_a_batch_of_jobs_that_redis_breaks_off_loses_no_turn_and_no_slot(
    site, telegram, model, monkeypatch
):
    people = [telegram.user(number) for number in range(100, 110)]
    site.settings |= {"lease": SHORT_LEASE, "slots": 11, "tenant_slots": 10}
    site.tenant["channels"]["telegram"]["allow"] = people
    fetch_many, broken = Job.fetch_many, []

    def break_off(ids, *more):
        if ids and not broken:
            broken.extend(ids)
            raise redis_py.ConnectionError
        return fetch_many(ids, *more)

    monkeypatch.setattr(Job, "fetch_many", break_off)
    monkeypatch.setattr(rq_worker, "_RUSH_SECONDS", math.inf)
    for person in people:
        await telegram.say(person, "Hello")
    model.hold()
    await site.start()

    await until(lambda: model.in_flight == len(people))
    model.release()
    await site.drain()

    assert broken
    assert [telegram.replies(person) for person in people] == [["echo: Hello"]] * len(people)
