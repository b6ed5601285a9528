"""A data folder and a backup that the first release made open whole. See format_1/make.py."""

import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gateway.store.migrations import current_format
from tests.admin import ADMIN
from tests.gateway.features.memory.remembering import (
    holders,
    is_summary,
    obedient,
    prompt_for,
    stored,
    use,
)
from tests.gateway.web.console.visitors import Visitor
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

RELEASED = Path(__file__).parent / "format_1"
MADE = datetime(2027, 1, 2, 14, 14, tzinfo=UTC)


async def from_the_folder(site):
    with tarfile.open(RELEASED / "data.tar.xz") as packed:
        packed.extractall(site.data_dir, filter="data")


async def from_the_backup(site):
    restored = await site.run("restore", RELEASED / "backup.zip")
    assert restored.status == 0, restored.err


@pytest.fixture
def upgraded(site, telegram, model, clock):
    async def upgraded(unpack):
        site.use_private_redis()
        site.settings["lease"] = SHORT_LEASE
        site.tenant |= {
            "tools": {"ask": ["edit"]},
            "heartbeat": {"every": "12h", "prompt": "Check the queue."},
            "knowledge": {"path": "faq"},
        }
        # Telegram does not use an update's number twice.
        telegram.numbers = iter(range(1000, 2000))
        model.answer_with(lambda body: "They talked." if is_summary(body) else obedient(body))
        await unpack(site)
        clock.move_to(MADE)
        await site.start()
        await until(lambda: telegram.replies(telegram.user(MEMBER)) == ["Noted."], 60)

    return upgraded


@pytest.mark.parametrize("unpack", [from_the_folder, from_the_backup])
async def test_all_that_people_had_is_there(site, telegram, clock, upgraded, unpack):
    await upgraded(unpack)
    ada = telegram.user(ADA)

    assert await site.gateway.store.client.get("pg:format") == str(current_format())
    assert [text.split()[0] for text in await stored(site) if "lorem" in text] == [
        f"topic{number}x" for number in range(8)
    ]
    shown = await prompt_for(site, ADA, "How long do refunds take?")
    assert "They talked of topics." in shown
    assert "14 days" in shown
    assert "Oat milk and figs" in await prompt_for(site, MEMBER, "What was on it?")
    assert "under the mat" in await prompt_for(site, MEMBER, "The key?", room=telegram.room(1))
    assert "shuts at six" in await use(site, MEMBER, "memory_recall", query="office")
    assert "Miso" in await use(site, ADA, "memory_recall", query="cat")
    assert "lorem" in await use(site, ADA, "search-session-memory", query="topic0x")
    assert "hello" in await use(site, ADA, "read", path="note")
    before = len(telegram.replies(ada))
    clock.advance(3600)
    await until(lambda: "Feed the cat" in str(telegram.replies(ada)[before:]))


async def test_a_call_that_was_waiting_can_be_approved(site, upgraded):
    await upgraded(from_the_backup)

    await site.ask(ADA, "/approve")
    await site.drain()

    assert (site.data_dir / "tenants/acme/workspaces/person:ada/note").read_text() == "goodbye"


async def test_old_rows_can_be_erased_beside_new_ones(site, upgraded):
    await upgraded(from_the_folder)
    await site.ask(ADA, "More on topic3x")

    await site.ask(ADA, "/forget topic3x")
    assert "Erased" in await site.ask(ADA, "/forget yes")

    history = str(await stored(site))
    assert "topic2x" in history
    assert "topic3x" not in history
    assert not holders(site.data_dir / "tenants", "topic3x")


async def test_the_console_shows_an_old_conversation_below_what_is_new(site, upgraded):
    site.settings["admin_token"] = ADMIN
    await upgraded(from_the_folder)
    await site.ask(ADA, "Something new")

    async with (operator := Visitor(site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        page = await operator.get("/t/acme/conversations/person:ada")

    asked = page.texts(".user .text")
    assert asked[0] == "Something new"
    assert [text.split()[0] for text in asked if "lorem" in text] == [
        f"topic{number}x" for number in reversed(range(8))
    ]


async def test_old_chats_become_idle_and_come_back(site, clock, upgraded):
    site.settings["admin_token"] = ADMIN
    await upgraded(from_the_folder)
    await site.drain()
    client, before = site.gateway.store.client, await stored(site)

    async def are_idle():
        return not [name for name in await client.keys("pg:ledger:*/room:*") if "~" not in name]

    assert await client.keys("pg:ledger:*/room:*")
    clock.advance(2 * 24 * 3600)
    await until(are_idle)

    async with (operator := Visitor(site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        listed = await operator.get("/t/acme/conversations?q=room")
    assert "Noted." in str(listed.texts("main"))
    assert (await stored(site))[: len(before)] == before
    assert "under the mat" in await prompt_for(site, MEMBER, "The key?", room=site.platform.room(1))
