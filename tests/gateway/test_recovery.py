"""Faults around the gateway that must cause no duplicate and leave nothing stuck."""

import asyncio

import psutil

from channels.messages import Reply
from gateway.core.delivery import delivery_reports, sender
from gateway.core.delivery.letters import unasked
from gateway.records import NOBODY, Entry
from gateway.store.change import Change
from gateway.store.private_redis import PrivateRedis
from gateway.store.store import Store
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

HOUR = 3600


async def write_to_ada(gateway, *texts):
    targets = await gateway.people.targets(gateway.config.tenants["acme"], "ada")
    change = Change()
    for text in texts:
        change.send(unasked("acme", targets, Reply(text=text)))
    await gateway.store.commit(change)


async def test_a_retry_does_not_wait_for_a_clock_that_was_set_back(site, telegram, clock, redis):
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    telegram.fail(429, times=1, retry_after=3)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: redis.client.keys("pg:progress:*"))

    redis.move_clock(-HOUR)
    clock.advance(-HOUR)

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["echo: Hello"], 40)


async def test_a_dead_workers_turn_does_not_wait_for_a_clock_that_was_set_back(
    site, telegram, model, clock, redis
):
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: model.requests)

    [lease] = redis.client.keys("pg:lease:session *")
    redis.client.set(lease, "a dead worker's", keepttl=True)
    redis.move_clock(-HOUR)
    clock.advance(-HOUR)
    model.release()

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["echo: Hello"], 40)


async def test_turns_that_died_together_twice_do_not_share_their_last_try(redis):
    store, sessions = Store(redis.url), [f"person:{number}" for number in range(50)]
    change = Change()
    for session in sessions:
        change.post(Entry(kind="message", tenant="acme", session=session, actor=NOBODY))
    await store.commit(change)

    for _ in range(2):
        assert all([await store.mailboxes.claim(f"acme/{session}") for session in sessions])
        redis.client.delete("rq:queue:pulsegate", *redis.client.keys("pg:lease:*"))
        redis.move_clock(11)
        await store.tick()
    woken = []
    for seconds in (4, 7):
        redis.move_clock(seconds)
        await store.tick()
        woken.append(redis.client.llen("rq:queue:pulsegate"))
    await store.close()

    assert 0 < woken[0] < woken[1] == len(sessions)


async def test_a_full_redis_still_takes_receipts(site, telegram, redis):
    await site.start()

    class FillsRedis(list):
        def append(self, message):
            super().append(message)
            redis.client.config_set("maxmemory", 1)

    telegram.sent = FillsRedis()
    try:
        await site.ask(ADA, "Hello")
        await until(lambda: not redis.client.exists("pg:outboxes:acme"))
    finally:
        telegram.sent = list(telegram.sent)
        redis.client.config_set("maxmemory", 0)

    assert telegram.replies(telegram.user(ADA)) == ["echo: Hello"]


async def test_a_stop_while_twilios_report_is_awaited_repeats_nothing(
    whatsapp, bare_site, monkeypatch, redis
):
    monkeypatch.setattr(delivery_reports, "REPORT_SECONDS", 60)
    whatsapp.callbacks = "never"
    bare_site.add_channel(whatsapp)
    gateway = await bare_site.start()
    await bare_site.ask(ADA, "Hello")
    await until(lambda: redis.client.keys("pg:flag:sent/*"))

    await gateway.courier.stop(0)
    gateway.courier.start()
    await bare_site.drain()

    assert whatsapp.replies(whatsapp.user(ADA)) == ["echo: Hello"]


async def test_a_stop_amid_a_backlog_cuts_off_no_send(site, telegram, monkeypatch):
    site.settings["lease"] = "60s"
    gateway, send = await site.start(), telegram._send_message

    async def slowly(**parameters):
        shown = send(**parameters)
        await asyncio.sleep(0.3)
        return shown

    monkeypatch.setattr(telegram, "_send_message", slowly)
    texts = [f"Letter {number}" for number in range(20)]
    await write_to_ada(gateway, *texts)

    await gateway.courier.stop(4)
    assert len(telegram.sent) < len(texts)
    monkeypatch.undo()
    gateway.courier.start()
    await site.drain()

    assert telegram.replies(telegram.user(ADA)) == texts


async def test_a_process_that_stood_still_with_a_letter_does_not_send_it_late(
    site, telegram, clock, redis, caplog
):
    store = (gateway := await site.start()).store
    deliver, taken = store.courier, []

    # A sweep that is under way keeps the courier that it began with.
    store.courier = lambda parcel: deliver(parcel) if taken else taken.append(parcel)
    await write_to_ada(gateway, "One", "Two")
    redis.move_clock(11)
    clock.advance(11)
    await site.drain()

    deliver(*taken)

    await until(lambda: "send left for another try" in caplog.text)
    assert telegram.replies(telegram.user(ADA)) == ["One", "Two"]


async def test_a_redis_that_comes_back_empty_still_runs_turns_side_by_side(
    site, telegram, model, redis
):
    await site.start()
    redis.client.flushall()
    model.hold()

    for person in (ADA, MEMBER):
        await telegram.say(telegram.user(person), "Hello")

    await until(lambda: model.in_flight == 2)


async def test_a_receiver_that_fails_leaves_signals_flowing(site):
    signals, heard = (await site.start()).store.signals, asyncio.Event()

    with signals.watching("bad", "", lambda: 1 / 0), signals.watching("good", "", heard.set):
        await signals.send("bad")
        await signals.send("good")

        await until(heard.is_set)


async def test_a_private_redis_that_cannot_be_started_at_once_is_tried_again(
    tmp_path, monkeypatch, caplog
):
    private, others = PrivateRedis(tmp_path), set(psutil.Process().children())
    assert private.take()
    supervisor = asyncio.create_task(private.supervise())
    try:
        await private.wait_until_ready()
        [server] = set(psutil.Process().children()) - others
        with monkeypatch.context() as during_an_upgrade:
            during_an_upgrade.setenv("PATH", str(tmp_path))
            server.kill()
            await until(lambda: "cannot be started yet" in caplog.text)

        await until(lambda: set(psutil.Process().children()) - others - {server})
        await private.wait_until_ready()
    finally:
        supervisor.cancel()
        private.stop()


async def test_each_part_has_an_id_of_its_own_that_a_retry_keeps(site, telegram, monkeypatch):
    send_part, ids = sender.send_part, []

    async def noting(channel, to, part):
        ids.append(part.id)
        return await send_part(channel, to, part)

    monkeypatch.setattr(sender, "send_part", noting)
    gateway = await site.start()
    telegram.fail(502, times=1)

    await write_to_ada(gateway, "Same", "Same")

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["Same", "Same"])
    failed, again, other = ids
    assert failed == again != other
