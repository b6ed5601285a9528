"""Old tool results and passages leave the prompt, and can be had again."""

import re

import pytest

from tests.fakes.model import call
from tests.site import ADA, STRANGER

pytestmark = pytest.mark.usefixtures("telegram")


@pytest.fixture(autouse=True)
def shared(site):
    (folder := site.data_dir / "tenants/acme/shared").mkdir(parents=True)
    for name, times in {"long": 1_000, "short": 100}.items():
        (folder / name).write_text(f"{name}-figs " * times)


async def read(site, name, **where):
    site.model.will(call("read", path=f"shared/{name}"), "I have read it.")
    await site.ask(ADA, "Read it", **where)


async def chat(site, times, **where):
    for number in range(times):
        await site.ask(ADA, f"Question {number}", **where)


def prompt(model):
    return str(model.requests[-1]["messages"])


def folded_id(model):
    return re.search(r"Folded\. Query search-session-memory: (\w+)", prompt(model))[1]


async def test_a_result_is_folded_after_three_exchanges_and_opens_again(site, model):
    await site.start()
    await read(site, "long")
    result = model.requests[-1]["messages"][-1]["content"]

    await chat(site, 3)
    assert "long-figs" in prompt(model)
    await chat(site, 1)
    assert "long-figs" not in prompt(model)

    before = model.requests[-1]["messages"]
    model.will(call("search-session-memory", query=folded_id(model)), "Figs.")
    await site.ask(ADA, "What was in it?")
    after = model.requests[-1]["messages"]
    assert (after[: len(before)], after[-1]["content"]) == (before, result)


async def test_a_little_is_folded_only_once_the_cache_has_lapsed(site, model, clock):
    await site.start()
    await read(site, "short")

    await chat(site, 5)
    assert "short-figs" in prompt(model)
    clock.advance(601)
    await chat(site, 1)
    assert "short-figs" not in prompt(model)
    await chat(site, 1)
    assert "short-figs" not in prompt(model)


async def test_nothing_is_folded_that_could_not_be_opened_again(site, model):
    site.tenant["tools"] = {"off": ["search-*"]}
    await site.start()
    await read(site, "long")

    await chat(site, 4)

    assert "long-figs" in prompt(model)


async def test_a_skill_stays_whole(site, model):
    (skill := site.data_dir / "tenants/acme/skills/figs").mkdir(parents=True)
    body = "Count the figs. " * 500
    (skill / "SKILL.md").write_text(f"---\nname: figs\ndescription: Figs.\n---\n{body}")
    await site.start()
    model.will(call("resolve-skill", name="figs"), "Ready.")
    await site.ask(ADA, "Get ready")

    await chat(site, 4)

    assert body.strip() in prompt(model)


async def test_a_folded_passage_is_told_again_when_it_is_asked_for(site, model, clock):
    (knowledge := site.data_dir / "tenants/acme/knowledge").mkdir(parents=True)
    (knowledge / "tea.md").write_text("Tea is served at four. " + "It comes in a pot. " * 30)
    await site.start()
    await site.ask(ADA, "When is tea served?")
    await chat(site, 3)

    clock.advance(601)
    await chat(site, 1)
    assert "at four" not in prompt(model)
    await site.ask(ADA, "When is tea served?")
    assert "at four" in prompt(model)


async def test_a_guest_cannot_open_a_members_result(site, telegram, model):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    room = telegram.room(1)
    await site.start()
    await read(site, "long", room=room)
    await chat(site, 4, room=room)

    model.will(call("search-session-memory", query=folded_id(model)), "Nothing.")
    assert await site.ask(STRANGER, "Open it", room=room) == "Nothing."

    assert "Nothing matches" in prompt(model)
    assert "long-figs" not in prompt(model)
