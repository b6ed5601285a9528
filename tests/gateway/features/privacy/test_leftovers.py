"""Text must not outlive an erasure in a task, in a waiting report or in a copy of a file."""

import asyncio

import pytest

from tests.fakes.model import call, last_result, last_user_text
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    obedient,
    prompt,
    use,
)
from tests.site import ADA, MEMBER
from tests.waiting import until

SECRET = "zqxjkvw"
DAY = 24 * 3600
SCAN = Upload("scan.txt", "text/plain", SECRET.encode())
MENU = Upload("menu.txt", "text/plain", b"Quince tart")


@pytest.fixture(autouse=True)
def scripted(model):
    model.answer_with(obedient)


def inboxes(site):
    return [path.read_bytes() for path in site.data_dir.glob("tenants/*/workspaces/*/inbox/*")]


async def test_an_old_attachment_leaves_the_workspace_too(site, clock):
    site.tenant["retention"] = "30d"
    await site.start()
    await site.ask(ADA, "My passport", file=SCAN)
    clock.advance(20 * DAY)
    await site.ask(ADA, "Lunch", file=MENU)

    clock.advance(11 * DAY)

    await until(lambda: not holders(site.data_dir, SECRET))
    assert inboxes(site) == [MENU.content]


@pytest.mark.parametrize("in_room", [False, True])
async def test_a_forgotten_attachment_leaves_the_workspace_too(site, telegram, in_room):
    await site.start()
    where = {"room": telegram.room(1)} if in_room else {}
    await site.ask(ADA, "Lunch", file=MENU, **where)
    (theirs,) = site.data_dir.glob("tenants/*/workspaces/*/inbox/*")
    quote = f"[menu.txt is in your workspace as inbox/{theirs.name}]"
    await site.ask(MEMBER, f"My passport, and not {quote}", file=SCAN, **where)

    await forget(site, MEMBER, "" if in_room else "passport")

    assert inboxes(site) == [MENU.content]


@pytest.mark.parametrize("tool", ["task_start", "task"])
async def test_words_that_only_a_task_or_a_sub_agent_holds_are_found(site, model, redis, tool):
    def answer(body):
        if last_result(body):
            return "Done."
        return call("read", path=SECRET) if last_user_text(body) == "Look" else obedient(body)

    model.answer_with(answer)
    await site.start()
    await use(site, ADA, tool, prompt="Look", agent_name="assistant")
    await site.drain()
    assert in_redis(redis.client, SECRET)

    await forget(site, ADA, SECRET)

    assert in_redis(redis.client, SECRET) == []


@pytest.mark.parametrize("words", ["", "ponder"])
async def test_a_report_that_waits_behind_the_erasure_is_dropped(
    site, telegram, model, redis, words
):
    gates = {"Ponder": asyncio.Event(), "Slowly": asyncio.Event()}

    async def answer(body):
        if gate := gates.get(said := last_user_text(body)):
            await gate.wait()
            return SECRET if said == "Ponder" else "At last."
        return "Started." if "Started task" in prompt(body) else obedient(body)

    model.answer_with(answer)
    gateway, ada = await site.start(), telegram.user(ADA)
    await use(site, ADA, "task_start", prompt="Ponder")
    await site.ask(ADA, f"/forget {words}")
    for text in ("Slowly", "/forget yes"):
        await telegram.say(ada, text)

    async def both_wait():
        return await gateway.store.mailboxes.depth("acme", "person:ada") == 2

    await until(both_wait)
    gates["Ponder"].set()
    await until(lambda: SECRET in telegram.replies(ada)[-1])
    gates["Slowly"].set()
    await until(lambda: "Erased" in telegram.replies(ada)[-1])
    await site.drain()

    assert in_redis(redis.client, SECRET) == []


async def test_an_undelivered_report_in_a_room_goes_with_who_asked(site, telegram, model, redis):
    gate = asyncio.Event()

    async def answer(body):
        if last_user_text(body) == "Ponder":
            await gate.wait()
            return SECRET
        return "Started." if "Started task" in prompt(body) else obedient(body)

    model.answer_with(answer)
    await site.start()
    await use(site, MEMBER, "task_start", {"room": telegram.room(1)}, prompt="Ponder")
    telegram.fail(400, times=2)
    gate.set()
    await site.drain()
    telegram.recover()
    assert any("dead" in key for key in in_redis(redis.client, SECRET))

    await forget(site, MEMBER)

    assert in_redis(redis.client, SECRET) == []


@pytest.mark.parametrize("words", ["", SECRET])
async def test_the_file_store_keeps_no_copy_in_its_index_a_pin_or_guidance(site, model, words):
    site.tenant["memory"] = {"store": "file"}
    await site.start()
    await use(site, ADA, "memory_save", content=f"Saved {SECRET}")
    (folder,) = site.data_dir.glob("tenants/acme/memories/*/person/ada")
    for kind in ("standing", "guidance"):
        (folder / f"{kind}.md").write_text(f"---\ntype: {kind}\n---\nAs {kind}, {SECRET}")
    await site.ask(ADA, "Hello")
    assert f"As standing, {SECRET}" in prompt(model.requests[-1])

    await forget(site, ADA, words)

    await site.ask(ADA, "Hello")
    assert SECRET not in prompt(model.requests[-1])
    await until(lambda: not holders(site.folder, SECRET))
