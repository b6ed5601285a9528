"""One edited line while a turn or a task works with tools."""

import asyncio
from dataclasses import replace

import pytest

from agent.tools.base import tool
from gateway.core.feature import Feature
from gateway.core.turns import previews
from tests.fakes.model import call, last_user_text
from tests.site import ADA
from tests.waiting import until


class Steps(Feature):
    """A tool that takes until the test lets it end."""

    def __init__(self, gateway):
        super().__init__(gateway)
        self.ends = asyncio.Semaphore(0)
        self._tool = tool(self.dig)

    async def dig(self):
        return await self.ends.acquire()

    async def equip(self, turn, run):
        run.tools = [*run.tools, self._tool]


@pytest.fixture
async def steps(platform, bare_site):
    bare_site.add_channel(platform)
    gateway = await bare_site.start()
    channel = gateway.bots.get("acme", platform.name).channel
    if channel.capabilities.preview_interval:
        channel.capabilities = replace(channel.capabilities, preview_interval=0.02)
    return gateway.add(Steps(gateway))


async def follow(platform, steps, start, shown):
    for step in (1, 2):
        if platform.name != "whatsapp":  # It cannot edit a message.
            await until(lambda line=f"{start} step {step}: dig": line in "".join(shown()))
        assert "".join(platform.replies(platform.user(ADA))).count(start) <= 1
        steps.ends.release()


async def test_a_long_turn_shows_one_line_that_its_answer_replaces(
    platform, steps, model, monkeypatch
):
    monkeypatch.setattr(previews, "PROGRESS_AFTER", 0)
    model.will(call("dig"), call("dig"), "Found it.")
    ada = platform.user(ADA)

    await platform.say(ada, "Dig")
    await follow(
        platform,
        steps,
        "Working,",
        lambda: [*platform.replies(ada), *(p.text for p in platform.previews)],
    )

    await until(lambda: platform.replies(ada) == ["Found it."])


async def test_a_tasks_line_is_a_message_that_gives_way_to_its_report(
    platform, steps, model, monkeypatch
):
    monkeypatch.setattr(previews, "TASK_INTERVAL", 0)
    chat = iter([call("task_start", prompt="Go deep"), "Started."])
    task = iter([call("dig"), call("dig"), "Found it."])
    model.answer_with(lambda body: next(task if last_user_text(body) == "Go deep" else chat))
    ada = platform.user(ADA)

    await platform.say(ada, "Dig")
    await until(lambda: "Started." in platform.replies(ada))
    await follow(platform, steps, "is at", lambda: platform.replies(ada))

    await until(lambda: [reply[-8:] for reply in platform.replies(ada)] == ["Started.", "ound it."])
