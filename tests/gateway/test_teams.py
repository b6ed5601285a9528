"""Teams through the whole daemon."""

import re

import pytest

from channels.teams.settings import Settings
from gateway.store.clock import NOTED_EVERY
from tests.fakes.platform import Upload
from tests.fakes.teams import FakeTeams
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until


@pytest.fixture
async def teams():
    async with FakeTeams() as fake:
        yield fake


@pytest.fixture
async def site(teams, bare_site):
    bare_site.add_channel(teams)
    yield bare_site
    await bare_site.close()


async def test_a_stranger_is_paired_and_doctor_is_content(site, teams, model):
    await site.start()

    code = re.search(r"\b[A-Z2-9]{8}\b", await site.ask(STRANGER, "Hello"))[0]
    await site.ask(ADA, f"!pair {code} member")
    await until(lambda: len(teams.replies(teams.user(STRANGER))) == 2)

    assert await site.ask(STRANGER, "Again") == "echo: Again"
    assert len(model.requests) == 1
    assert await site.gateway.bots.get("acme", "teams").channel.diagnose() == []


async def test_a_document_and_a_channels_other_posts_reach_the_model(site, teams, model):
    await site.start()
    room = teams.room(1)

    await site.ask(ADA, "Read it", file=Upload("notes.txt", "text/plain", b"Launch on Friday."))
    await teams.say(teams.user(MEMBER), "Lunch is at noon.", room=room, mention=False)
    await site.ask(ADA, "When is lunch?", room=room)

    assert "Launch on Friday." in str(model.requests[0])
    assert "Lunch is at noon." in str(model.requests[-1])


async def test_an_alert_finds_the_stored_conversation_after_a_restart(site, teams, model):
    await site.start()
    await site.ask(ADA, "Hello")
    await site.drain()
    await site.stop()
    site.tenant["heartbeat"] = {"every": "1s", "prompt": "Check the disk."}
    model.answer_with(lambda request: "The disk is full.")

    await site.start()

    await until(lambda: "The disk is full." in teams.replies(teams.user(ADA))[-1])
    assert set(teams.regions) == {"emea"}


def test_the_time_between_two_readings_of_the_clock_is_no_outage(teams):
    assert Settings(**teams.settings).longest_outage > 1.5 * NOTED_EVERY
