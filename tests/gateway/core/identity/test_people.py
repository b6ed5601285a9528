import json

import pytest

from gateway.store.keys import ROSTER
from tests.admin import TOKENS, fetch
from tests.gateway.core.identity.knowing import (
    EVERYWHERE,
    KIM,
    NEW,
    SAM,
    confide,
    finds,
    person,
    reload,
    restart,
)
from tests.gateway.features.memory.remembering import forget, holders, in_redis, use
from tests.gateway.features.schedules.scheduling import job_where
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
async def people(site):
    """Kim and Sam have each confided a secret, and Ada is the operator."""
    people = site.tenant["people"]
    people |= {"kim": person(site, KIM), "sam": person(site, SAM)}
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    await site.start()
    await confide(site, KIM, "kiwi-41")
    await confide(site, SAM, "sage-77")
    return people


async def test_a_newcomer_with_an_old_name_inherits_nothing(site, people, telegram, apply):
    del people["sam"]
    await apply(site)
    people["sam"] = person(site, NEW)
    await apply(site)

    assert await finds(site, NEW, "sage-77") == set()
    notice = await until(lambda: telegram.replies(telegram.user(ADA)))
    assert "pulsegate people move sam sam --tenant acme" in notice[0]
    assert "sage-77" not in (await site.run("export", "sam", "--json")).out
    assert "sage-77" in (await site.run("export", "sam.former", "--json")).out

    people["samuel"] = person(site, SAM)
    del people["sam"]
    await apply(site)
    assert await finds(site, SAM, "sage-77") == EVERYWHERE


async def test_everything_follows_a_rename_and_is_erased_under_the_new_name(
    site, people, telegram, redis, clock, apply
):
    assert "fern" in await use(site, KIM, "schedule", text="water the fern", delay="2h")
    people["kim_park"] = people.pop("kim")
    site.tenant["budget"] = {"people": {"kim_park": {"daily_tokens": 10**9}}}
    await apply(site)

    assert await finds(site, KIM, "kiwi-41") == EVERYWHERE
    assert "has that already" in (await site.run("people", "move", "kim", "kim_park")).err
    (job,) = json.loads((await site.run("schedules", "--json")).out)
    rows = json.loads((await site.run("usage", "--by", "person", "--json")).out)
    assert (job["person"], {row["person"] for row in rows}) == ("kim_park", {"kim_park", "sam"})
    clock.advance(7300)
    await until(lambda: "water the fern" in telegram.replies(telegram.user(KIM))[-1])

    await forget(site, KIM)
    assert in_redis(redis.client, "kiwi-41") == holders(site.data_dir, "kiwi-41") == []


async def test_the_old_name_of_someone_renamed_is_free_for_a_newcomer(site, people):
    people["kim_park"] = people.pop("kim")
    await reload(site)
    people["kim"] = person(site, NEW, role="owner")
    site.tenant["api_tokens"] = {"kim": TOKENS["max"]}
    site.settings["operator"]["to"] = "kim"
    await reload(site)

    assert await finds(site, NEW, "kiwi-41") == set()
    assert await finds(site, KIM, "kiwi-41") == EVERYWHERE
    body = {"model": "acme", "messages": [{"role": "user", "content": "Hi"}]}
    status, _ = await fetch(
        f"{site.admin_url}/v1/chat/completions", TOKENS["max"], "POST", json=body
    )
    assert (status, "kiwi-41" in json.dumps(site.model.requests[-1])) == (200, False)
    await site.gateway.operator.tell("test", "for the operator")
    await until(lambda: "for the operator" in site.platform.replies(site.platform.user(NEW)))


async def test_two_who_swap_names_get_nothing_until_the_operator_says(site, people):
    people["kim"], people["sam"] = people["sam"], people["kim"]
    await reload(site)
    for who in (KIM, SAM):
        assert await finds(site, who, "kiwi-41") == await finds(site, who, "sage-77") == set()

    assert (await site.run("people", "move", "kim", "sam")).status == 0
    assert (await site.run("people", "move", "sam.former", "kim")).status == 0

    await until(lambda: site.gateway.config.tenants["acme"].key_of("kim") == "sam")
    assert await finds(site, KIM, "kiwi-41") == await finds(site, SAM, "sage-77") == EVERYWHERE
    assert await finds(site, KIM, "sage-77") == set()


async def test_an_id_that_passes_to_another_brings_nothing_even_once_the_name_is_gone(site, people):
    people |= {"sam": person(site, NEW), "bob": person(site, SAM)}
    await reload(site)
    assert await finds(site, SAM, "sage-77") == set()

    del people["sam"]
    people["robert"] = people.pop("bob")
    await reload(site)

    assert await finds(site, SAM, "sage-77") == set()
    exported = (await site.run("export", "robert", "--json")).out
    assert ("Hello" in exported, "sage-77" in exported) == (True, False)


async def test_ids_may_change_one_at_a_time_but_a_new_name_needs_them_all(site, people):
    people["kim"] = person(site, KIM, NEW)
    await reload(site)
    assert await finds(site, NEW, "kiwi-41") == EVERYWHERE

    people["lee"] = person(site, NEW)
    del people["kim"]
    await reload(site)

    assert await finds(site, NEW, "kiwi-41") == set()


async def test_an_allowed_id_keeps_its_data_when_it_is_named_and_unnamed(site, apply):
    await site.start()
    await confide(site, MEMBER, "moss-12")

    site.tenant["people"]["max"] = person(site, MEMBER)
    await apply(site)
    assert await finds(site, MEMBER, "moss-12") == EVERYWHERE

    del site.tenant["people"]["max"]
    await apply(site)
    assert await finds(site, MEMBER, "moss-12") == EVERYWHERE


async def test_a_named_person_who_is_only_allowed_from_then_on_keeps_their_data(
    site, people, redis
):
    del people["kim"]
    site.tenant["channels"]["telegram"]["allow"].append(site.platform.user(KIM))
    await reload(site)
    assert await finds(site, KIM, "kiwi-41") == EVERYWHERE

    assert (await site.run("erase", f"telegram:{site.platform.user(KIM)}", "--yes")).status == 0
    assert in_redis(redis.client, "kiwi-41") == holders(site.data_dir, "kiwi-41") == []


async def test_the_id_that_someone_first_wrote_from_takes_nothing_with_it(site):
    await site.start()
    await confide(site, MEMBER, "moss-12")
    for ids in ([MEMBER, NEW], [NEW]):
        site.tenant["people"]["max"] = person(site, *ids)
        await reload(site)

    assert await finds(site, NEW, "moss-12") == EVERYWHERE
    assert await finds(site, MEMBER, "moss-12") == set()
    await forget(site, MEMBER)
    assert await finds(site, NEW, "moss-12") == EVERYWHERE


async def test_a_move_hands_all_over_once_and_erasure_reaches_both_histories(site, people, redis):
    people["sam"] = person(site, NEW)
    await reload(site)
    assert await site.ask(NEW, "my new number, plum-90") == "Noted."

    moved, again = [await site.run("people", "move", "sam", "sam") for _ in range(2)]

    assert (moved.status, again.status, "has that already" in again.err) == (0, 1, True)
    await until(lambda: site.gateway.config.tenants["acme"].key_of("sam") == "sam")
    assert await finds(site, NEW, "sage-77") == EVERYWHERE
    assert "earlier history of sam" in (await site.run("people", "list")).out
    await forget(site, NEW)
    assert in_redis(redis.client, "sage-77") == in_redis(redis.client, "plum-90") == []


async def test_a_reminder_that_fell_due_before_the_move_reaches_the_new_id(
    site, people, telegram, clock
):
    assert "fern" in await use(site, SAM, "schedule", text="water the fern", delay="10m")
    people["sam"] = person(site, NEW)
    await reload(site)
    clock.advance(660)
    await job_where(site, lambda job: job.paused)
    before = telegram.replies(telegram.user(SAM))

    assert (await site.run("people", "move", "sam", "sam")).status == 0

    await until(lambda: any("fern" in text for text in telegram.replies(telegram.user(NEW))))
    assert telegram.replies(telegram.user(SAM)) == before


async def test_a_paired_id_is_moved_with_its_pairing(site, telegram):
    gateway = await site.start()
    await site.ask(KIM, "Hello")
    (code,) = await gateway.pairing.waiting("acme")
    assert (await site.run("pair", code, "--role", "member")).status == 0
    await until(lambda: len(telegram.replies(telegram.user(KIM))) == 2)
    await confide(site, KIM, "kiwi-41")
    old, new = (f"telegram:{telegram.user(who)}" for who in (KIM, NEW))

    assert (await site.run("people", "move", old, new)).status == 0

    await until(lambda: gateway.config.tenants["acme"].key_of(new) == old)
    assert await finds(site, NEW, "kiwi-41") == EVERYWHERE
    assert list(await gateway.people.paired.all("acme")) == [new]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("nobody", "kim", "nothing stored"), ("kim", "samm", '"sam"'), ("telegram:x", "kim", "id")],
)
async def test_a_move_that_makes_no_sense_is_refused(site, people, redis, old, new, words):
    before = redis.client.hgetall(ROSTER)
    refused = await site.run("people", "move", old, new)
    assert (refused.status, words in refused.err) == (1, True)
    assert redis.client.hgetall(ROSTER) == before


async def test_an_upgrade_adopts_the_config_and_keeps_those_who_had_left_apart(site, people, redis):
    await site.stop()
    redis.client.delete(ROSTER)
    people["kim"] = person(site, KIM + 10)
    del people["sam"]
    await site.start()
    assert await finds(site, KIM + 10, "kiwi-41") == EVERYWHERE

    people["sam"] = person(site, NEW)
    await restart(site)
    assert await finds(site, NEW, "sage-77") == set()

    assert (await site.run("people", "move", "sam", "sam")).status == 0
    await restart(site)
    assert await finds(site, NEW, "sage-77") == EVERYWHERE
