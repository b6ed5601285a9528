"""A quiet chat leaves Redis, and nobody can tell."""

import zipfile

import pytest

from gateway.records import Actor
from gateway.store.change import Change
from tests.admin import ADMIN
from tests.fakes.slack import FakeSlack
from tests.fakes.whatsapp import FakeWhatsApp
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    loaded,
    obedient,
    prompt,
    stored,
    use,
)
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA, MEMBER
from tests.waiting import until

DAY = 24 * 3600
SECRET = "zqxjkvw"
LEDGER = "pg:ledger:acme/person:ada"


@pytest.fixture
def go_idle(site, redis, model, clock):
    model.answer_with(obedient)

    async def go_idle(seconds=DAY + 1):
        await site.drain()
        clock.advance(seconds)
        kinds = ("pg:ledger:*", "pg:transcript:*", "pg:line:*", "pg:lease:idle*")
        await until(lambda: not any(map(redis.client.keys, kinds)))

    return go_idle


async def test_the_next_message_brings_it_back_as_it_was(site, redis, model, go_idle):
    await site.start()
    for day in range(3):
        await site.ask(ADA, f"Day {day} of {SECRET}")
        before = model.requests[-1]["messages"]
        await go_idle()
        assert not in_redis(redis.client, SECRET)

    await site.ask(ADA, "Back")
    await site.drain()

    assert model.requests[-1]["messages"][: len(before)] == before
    assert f"Day 0 of {SECRET}" in str(redis.client.lrange(LEDGER, 0, -1))
    assert (await stored(site))[::2] == [*(f"Day {n} of {SECRET}" for n in range(3)), "Back"]


async def test_the_wait_is_from_the_last_message(site, redis, clock, go_idle):
    site.settings["idle_after"] = "1h"
    await site.start()
    await site.ask(ADA, "One")
    await site.ask(MEMBER, "One")
    await site.drain()
    clock.advance(3000)
    await site.ask(ADA, "Two")
    await site.drain()

    clock.advance(700)

    await until(lambda: redis.client.keys("pg:ledger:*") == [LEDGER])
    await until(lambda: not redis.client.keys("pg:line:*") + redis.client.keys("pg:lease:idle*"))
    assert redis.client.exists(LEDGER)
    await go_idle(3000)


async def test_someone_known_only_by_an_id_can_still_be_reached(site, redis, telegram, go_idle):
    gateway = await site.start()
    await site.ask(MEMBER, "Hello")
    tenant, member = gateway.config.tenants["acme"], f"telegram:{telegram.user(MEMBER)}"

    async def known():
        targets = await gateway.people.targets(tenant, member)
        return targets, await gateway.chats.latest("acme", "telegram")

    before = await known()
    await go_idle()

    assert not redis.client.exists("pg:table:last-used/acme")
    assert all(before)
    assert await known() == before


async def test_search_console_and_export_read_it_where_it_is(site, redis, pulsegate, go_idle):
    site.settings["admin_token"] = ADMIN
    await site.start()
    await site.ask(ADA, f"The code is {SECRET}")
    await go_idle()

    async with (operator := Visitor(site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        for page in ("person:ada", "person:ada?history"):
            shown = await operator.get(f"/t/acme/conversations/{page}")
            assert SECRET in str(shown.texts("main"))
    await pulsegate("export", "ada", "--output", "ada.zip", "--config", site.path)

    with zipfile.ZipFile(site.folder / "ada.zip") as exported:
        assert any(SECRET.encode() in exported.read(name) for name in exported.namelist())
    assert not redis.client.exists(LEDGER)
    assert "The code is" in await use(site, ADA, "search-session-memory", query=SECRET)


async def test_erasure_reaches_the_files_and_what_was_brought_back(site, redis, model, go_idle):
    await site.start()
    await site.ask(ADA, f"The code is {SECRET}")
    await site.ask(ADA, "I like figs")
    await go_idle()
    await site.ask(ADA, "Back")

    await forget(site, ADA, SECRET)

    assert not in_redis(redis.client, SECRET)
    assert not holders(site.data_dir / "tenants", SECRET)
    await site.ask(ADA, "And now?")
    assert "I like figs" in prompt(model.requests[-1])


async def test_retention_neither_wakes_it_nor_counts_as_activity(site, redis, clock, go_idle):
    site.tenant["retention"] = {"history": "10d"}
    gateway = await site.start()
    await site.ask(ADA, f"The code is {SECRET}")
    await go_idle(5 * DAY)
    await site.ask(ADA, "I like figs")
    await go_idle()
    active = await gateway.store.reports.sessions("acme")

    clock.advance(6 * DAY)

    await until(lambda: not holders(site.data_dir / "tenants", SECRET))
    await site.drain()
    assert not in_redis(redis.client, "figs")
    assert "I like figs" in await loaded(site)
    assert await gateway.store.reports.sessions("acme") == active


async def test_a_backup_and_a_rename_keep_it(site, redis, model, pulsegate, go_idle):
    await site.start()
    await site.ask(ADA, "I like figs")
    await go_idle()
    await site.stop()
    assert not (await pulsegate("backup", "all.zip", "--config", site.path)).exit_code
    redis.client.flushall()
    site.settings["data_dir"] = str(site.folder / "elsewhere")
    assert not (await pulsegate("restore", "all.zip", "--config", site.write())).exit_code
    await site.start()
    await site.stop()
    site.tables["tenants"] = {"apex": site.tenant}
    await site.start()

    await site.ask(ADA, "Back")

    assert "I like figs" in prompt(model.requests[-1])
    assert holders(site.folder / "elsewhere/tenants/apex", "figs")


@pytest.mark.parametrize("fake", [FakeSlack, FakeWhatsApp])
async def test_no_record_of_where_or_when_they_wrote_stays_in_redis(site, redis, go_idle, fake):
    async with fake() as platform:
        site.add_channel(platform)
        gateway = await site.start()
        await site.ask(MEMBER, "Hello", on=platform)
        tenant, own = gateway.config.tenants["acme"], platform.user(MEMBER)
        member = f"{platform.name}:{own}"
        before = await gateway.people.targets(tenant, member)

        await go_idle(DAY + 3600)

        tables = [f"pg:table:{name}/acme" for name in ("last-used", "last-written", "chats")]
        await until(lambda: not redis.client.exists(*tables, "pg:ledgers:acme"))
        assert await gateway.people.targets(tenant, member) == before
        assert before[0].address in await gateway.chats.latest("acme", platform.name)
        await gateway.people.last_used.erase("acme", member)
        assert not [*site.data_dir.rglob("last-used*")]
        await site.stop()


async def test_someone_who_only_pressed_start_goes_idle_too(site, redis, go_idle):
    await site.start()
    await site.ask(MEMBER, "/start")
    await site.drain()
    kept = ("pg:sessions:acme", "pg:table:last-used/acme")
    assert redis.client.exists(*kept) == 2

    await go_idle()

    await until(lambda: not redis.client.exists(*kept))


async def test_names_are_found_among_many_as_people_type_them(site):
    gateway = await site.start()
    tenant, change = gateway.config.tenants["acme"], Change()
    names = {str(number): f"Person {number}" for number in range(10, 4500)}
    names |= {"a": "JOSÉ Ñu", "b": "Ирина", "c": 'Bo "Name" O\\K', "Dee": "Di"}
    for own, name in names.items():
        gateway.names.note(
            change, "acme", Actor(person="x", role="guest", id=f"x:{own}", name=name)
        )
    await gateway.store.commit(change)

    wanted = {"jose n": "a", "ИРИ": "b", "name": "c", '"name" o\\k': "c", "dee": "Dee"}
    for words, own in (wanted | {"son 4499": "4499", "X:DEE": "Dee"}).items():
        assert await gateway.names.find(tenant, words) == {f"x:{own}"}
    assert await gateway.names.find(tenant, "plain") == set()
