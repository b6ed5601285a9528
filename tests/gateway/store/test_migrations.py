import asyncio

import pytest

from agent.messages import Record
from gateway.problem import OperatorError
from gateway.store import migrations
from gateway.store.change import Change
from gateway.store.store import Store

NOW = migrations.current_format()


@pytest.fixture
async def opened(redis, tmp_path):
    stores = []

    async def opened():
        stores.append(store := Store(redis.url, 2, data_dir=tmp_path))
        await store.open()
        return store

    yield opened
    for store in stores:
        await store.close()


def counting(name, seconds=0):
    async def step(store):
        await asyncio.sleep(seconds)
        await store.client.rpush("steps", name)

    return step


async def test_data_of_a_newer_format_is_refused_untouched(site, redis):
    redis.client.set("pg:format", NOW + 1)

    with pytest.raises(OperatorError, match=rf"format {NOW + 1}.*Upgrade"):
        await site.start()

    assert redis.client.keys() == ["pg:format"]


async def test_a_new_installation_runs_no_step(opened, redis, monkeypatch):
    monkeypatch.setitem(migrations.STEPS, NOW + 1, (counting("a"),))

    await opened()

    assert redis.client.get("pg:format") == str(NOW + 1)
    assert not redis.client.exists("steps")


async def test_processes_that_start_together_run_each_step_once_in_order(
    opened, redis, monkeypatch
):
    redis.client.set("pg:format", NOW)
    monkeypatch.setitem(migrations.STEPS, NOW + 1, (counting("a", 0.05), counting("b")))
    monkeypatch.setitem(migrations.STEPS, NOW + 2, (counting("c"),))

    async def seen_at_start():
        return await (await opened()).client.lrange("steps", 0, -1)

    assert await asyncio.gather(seen_at_start(), seen_at_start()) == [["a", "b", "c"]] * 2
    assert redis.client.get("pg:format") == str(NOW + 2)


async def test_a_migration_that_was_cut_short_goes_on_from_its_last_format(
    opened, redis, monkeypatch
):
    async def crash(store):
        raise OSError("the disk is away")

    redis.client.set("pg:format", NOW)
    monkeypatch.setitem(migrations.STEPS, NOW + 1, (counting("a"),))
    monkeypatch.setitem(migrations.STEPS, NOW + 2, (crash,))
    with pytest.raises(OSError, match="away"):
        await opened()
    monkeypatch.setitem(migrations.STEPS, NOW + 2, (counting("b"),))

    await opened()

    assert redis.client.lrange("steps", 0, -1) == ["a", "b"]


class OldPlace(Record):
    city: str


class Old(Record):
    count: int
    place: OldPlace


class NewPlace(OldPlace):
    country: str = ""


class New(Record):
    colour: str = "red"
    count: int
    place: NewPlace


async def test_a_row_from_before_its_record_gained_a_field_counts_as_unchanged(opened):
    store = await opened()
    old, new = store.table("things", Old), store.table("things", New)
    await store.commit(old.put(Change(), "acme", "a", Old(count=1, place=OldPlace(city="Faro"))))
    read = await new.get("acme", "a")

    assert await store.commit(new.require_unchanged(Change(), "acme", "a", read))

    painted = read.model_copy(update={"colour": "blue"})
    await store.commit(new.put(Change(), "acme", "a", painted))
    assert not await store.commit(new.require_unchanged(Change(), "acme", "a", read))
    assert await store.commit(new.require_unchanged(Change(), "acme", "a", painted))
