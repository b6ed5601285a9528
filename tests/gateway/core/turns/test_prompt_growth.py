"""Within a conversation, each request begins with the whole of the one before it."""

from itertools import pairwise

import pytest

from tests.admin import TOKENS, fetch, give_tokens
from tests.fakes.model import Reply, call
from tests.fakes.platform import Upload
from tests.fakes.zoom import FakeZoom
from tests.gateway.features.schedules.scheduling import MONDAY, pass_to, use
from tests.site import ADA, MEMBER
from tests.waiting import until


@pytest.fixture
async def zoom():
    async with FakeZoom() as fake:
        yield fake


@pytest.fixture(autouse=True)
def zoom_outlives_the_daemon(zoom, site):
    """Fixtures end in the reverse of this order."""


def assert_growing(requests, at_least):
    assert len(requests) >= at_least
    for earlier, later in pairwise(requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


async def test_through_tools_files_memories_faults_and_a_restart(site, telegram, model, clock):
    (knowledge := site.data_dir / "tenants/acme/knowledge").mkdir(parents=True)
    (knowledge / "tea.md").write_text("Tea is served at four.")
    await site.start()

    await site.ask(ADA, "When is tea?")
    await use(site, "memory_save", content="Ada takes oat milk")
    clock.advance(90)
    for number in range(5):
        file = Upload(f"{number}.txt", "text/plain", b"Figs " * (number + 1))
        await site.ask(ADA, f"Which milk goes with list {number}?", file=file)
    model.will(Reply("Half a", finish="length"), " thought.", "I have saved it.", "I have not.")
    await site.ask(ADA, "Think")
    await site.ask(ADA, "Save it")
    model.will_fail(401)
    await site.ask(ADA, "Are you there?", fails=True)
    await site.stop()
    await site.start()
    model.hold()
    await telegram.say(telegram.user(ADA), "A long one")
    await until(lambda: model.in_flight)
    await site.ask(ADA, "/stop")
    model.release()
    await site.drain()
    await site.ask(ADA, "And tea again?")

    assert_growing(model.requests, 15)


async def test_through_an_approval_and_a_scheduled_run(site, telegram, model, clock):
    site.tenant |= {"tools": {"ask": ["write"]}, "handover": True}
    clock.move_to(MONDAY)
    await site.start()

    await use(site, "schedule", MEMBER, text="Brief me.", every="1h", run=True)
    for ask in (lambda: site.ask(MEMBER, "Write it"), lambda: pass_to(site, clock, 3601)):
        model.will(call("write", path="note", content="x"), f"Written {len(model.requests)}")
        answer = f"Written {len(model.requests)}"
        await ask()
        await site.drain()
        await site.ask(ADA, "/approve")
        await until(lambda answer=answer: any(answer in each.text for each in telegram.sent))
    await site.ask(MEMBER, "Thanks")

    assert_growing(model.requests, 7)


async def test_across_a_persons_channels(zoom, site, model):
    site.add_channel(zoom)
    give_tokens(site)
    await site.start()
    asked = {"model": "acme", "messages": [{"role": "user", "content": "By the API"}]}

    await site.ask(ADA, "On Telegram")
    await site.ask(ADA, "On Zoom", on=zoom)
    model.will(call("send_file", path="note"), "Not here.")
    await fetch(f"{site.admin_url}/v1/chat/completions", TOKENS["ada"], "POST", json=asked)
    await site.ask(ADA, "Back again")

    assert "cannot carry files" in model.requests[3]["messages"][-1]["content"]
    assert_growing(model.requests, 5)
