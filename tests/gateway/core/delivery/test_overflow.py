import re
from dataclasses import replace

import pytest
from aiohttp import ClientSession

from channels.telegram.adapter import Telegram
from gateway.core.delivery import overflow
from tests.gateway.core.budget.spending import GUEST, let_guests_in
from tests.gateway.features.memory.remembering import forget
from tests.site import ADA


def verses(count):
    return "\n\n".join(f"Verse {number}: " + "la " * 330 + "é" for number in range(count))


HUGE = verses(400)


async def answer(site, platform, text=HUGE, person=ADA):
    site.tenant["previews"] = False
    site.model.will_say(text)
    await site.start()
    await site.ask(person, "Sing about Elm Street", on=platform)
    await site.drain()
    return platform.sent


async def whole(sent):
    """The upload, or else what the link leads to."""
    if uploads := [message.file for message in sent if message.file]:
        return uploads[0].content.decode()
    (link,) = re.findall(r"http://[^\s>|)]+", " ".join(message.raw for message in sent))
    async with ClientSession() as http, http.get(link) as response:
        return (await response.read()).decode()


def numbers(sent):
    return [int(n) for message in sent for n in re.findall(r"Verse (\d+)", message.text)]


async def test_a_huge_answer_is_its_start_and_a_file(platform, bare_site):
    bare_site.add_channel(platform)

    start, _, note = sent = await answer(bare_site, platform)

    assert start.text.startswith("Verse 0: la")
    assert await whole(sent) == HUGE
    assert note.text == "That is too long for a chat. The file holds all of it."


async def test_a_guests_file_holds_no_secret_and_no_reasoning(site, telegram):
    let_guests_in(site)

    sent = await answer(site, telegram, f"<think>Hm.</think>{HUGE} {telegram.token}", GUEST)

    assert (await whole(sent)).startswith(HUGE)
    assert telegram.token not in await whole(sent)


@pytest.mark.parametrize(("count", "messages"), [(40, 10), (41, 3)])
async def test_ten_messages_are_still_sent_as_such(site, telegram, count, messages):
    assert len(await answer(site, telegram, verses(count))) == messages


async def test_a_channel_with_no_uploads_gets_a_link(site, telegram, monkeypatch):
    monkeypatch.setattr(Telegram, "capabilities", replace(Telegram.capabilities, max_file_bytes=0))

    _, note = sent = await answer(site, telegram)

    assert "All of it is here, for a week" in note.text
    assert await whole(sent) == HUGE


async def test_a_refused_upload_becomes_a_link(slack, bare_site):
    bare_site.add_channel(slack)
    slack.scopes.remove("files:write")

    sent = await answer(bare_site, slack)

    assert (len(sent), await whole(sent)) == (2, HUGE)
    assert await bare_site.gateway.store.outboxes.dead("acme") == []


@pytest.mark.parametrize("fault", ["no address for a link", "a full disk"])
async def test_where_no_file_can_go_nothing_is_lost(site, telegram, monkeypatch, fault):
    if fault == "a full disk":
        monkeypatch.setattr(overflow, "sent_files", lambda *_: site.path / "not a folder")
    else:
        del site.settings["public_url"]
        telegram.refuse["sendDocument"] = 400, "Bad Request: not enough rights to send documents"

    assert numbers(await answer(site, telegram, verses(50))) == list(range(50))


async def test_the_file_is_erased_with_its_conversation(site, telegram):
    await answer(site, telegram)
    (kept,) = site.data_dir.rglob("answer-*")

    await forget(site, ADA, "elm street")

    assert not kept.exists()
