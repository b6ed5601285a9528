"""Old tool results and passages leave the prompt, and can be had again."""

import re

import pytest

from agent.messages import Message
from agent.models.base import Request
from agent.models.scripted import ScriptedModel
from agent.run import Run
from agent.sessions.folding import REOPENER, Folding
from agent.tools.base import tool
from gateway.features.memory.indexes import index_path
from tests.agent.documents.samples import png
from tests.fakes.model import call, last_result
from tests.gateway.features.memory.remembering import forget, holders, stored
from tests.site import ADA, STRANGER
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("telegram")


@pytest.fixture(autouse=True)
def shared(site):
    (folder := site.data_dir / "tenants/acme/shared").mkdir(parents=True)
    for name, times in {"long": 1_000, "middling": 250, "short": 100}.items():
        (folder / name).write_text(f"{name}-figs " * times)


async def read(site, name, **where):
    site.model.will(call("read", path=f"shared/{name}"), "I have read it.")
    await site.ask(ADA, "Read it", **where)


async def chat(site, times, **where):
    for number in range(times):
        await site.ask(ADA, f"Question {number}", **where)


def prompt(model):
    return str(model.requests[-1]["messages"])


def folded_ids(model):
    return re.findall(r"To see it again, query search-session-memory: (\w+)", prompt(model))


def folded_id(model):
    return folded_ids(model)[0]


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


async def test_several_results_open_in_one_call(site, model):
    await site.start()
    await read(site, "middling")
    await read(site, "long")
    await chat(site, 4)
    first, second = folded_ids(model)

    model.will(call("search-session-memory", query=f"{second}, {first}"), "Figs.")
    await site.ask(ADA, "Compare them")

    opened = last_result(model.requests[-1])
    assert re.findall(r"\[id (\w+)\] 1\t(\w+)", opened) == [(first, "middling"), (second, "long")]


@pytest.mark.parametrize("asker", [ADA, STRANGER])
async def test_a_result_that_is_no_longer_loaded_opens_for_those_who_may_see_it(
    site, telegram, model, asker
):
    site.tenant["channels"]["telegram"]["allow"] = ["*"]
    room = telegram.room(1)
    await site.start()
    await read(site, "long", room=room)
    await chat(site, 4, room=room)
    opening = call("search-session-memory", query=folded_id(model))
    await site.ask(ADA, "/new", room=room)

    model.will(opening, "So.")
    await site.ask(asker, "Open it", room=room)

    assert last_result(model.requests[-1]).count("long-figs") == (1_000 if asker == ADA else 0)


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


@pytest.fixture
def tea(site):
    (knowledge := site.data_dir / "tenants/acme/knowledge").mkdir(parents=True)
    (knowledge / "tea.md").write_text("Tea is served at four. " + "It comes in a pot. " * 30)
    return knowledge / "tea.md"


async def fold_the_tea(site, clock):
    await site.start()
    await site.ask(ADA, "When is tea served?")
    await chat(site, 3)
    clock.advance(601)
    await chat(site, 1)


async def test_a_folded_passage_is_told_again_when_it_is_asked_for(site, model, clock, tea):
    await fold_the_tea(site, clock)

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


async def test_little_is_not_folded_at_the_price_of_sending_much_afresh(site, model):
    await site.start()
    await read(site, "middling")
    await chat(site, 2)
    await read(site, "long")

    await chat(site, 1)
    assert "middling-figs" in prompt(model)
    await chat(site, 3)
    assert "-figs" not in prompt(model)


async def test_a_folded_passage_opens_again_and_is_erased_when_its_file_goes(
    site, model, clock, tea
):
    await fold_the_tea(site, clock)
    assert "at four" in str(await stored(site, notes=True))

    model.will(call("search-session-memory", query=folded_id(model)), "Yes.")
    await site.ask(ADA, "Are you sure?")
    assert "at four" in model.requests[-1]["messages"][-1]["content"]
    await site.ask(ADA, "/undo")

    tea.unlink()
    await until(lambda: not holders(index_path(site.gateway.config, "acme").parent, "at four"))
    assert await site.ask(ADA, "Thanks") == "echo: Thanks"
    assert "at four" not in str(await stored(site, notes=True))


async def test_a_picture_that_a_tool_showed_is_folded_and_opens_again(site, model):
    (site.data_dir / "tenants/acme/shared/figs.png").write_bytes(png())
    await site.start()
    await read(site, "figs.png")

    await chat(site, 3)
    assert "image_url" in prompt(model)
    await chat(site, 1)
    assert "image_url" not in prompt(model)
    model.will(call("search-session-memory", query=f"id '{folded_id(model)}'"), "Purple.")
    await site.ask(ADA, "What colour were they?")
    assert "image_url" in str(model.requests[-1]["messages"][-1])


@pytest.mark.parametrize("is_outside", [False, True])
async def test_opening_a_result_again_neither_adds_outside_content_nor_hides_it(
    site, model, is_outside
):
    await site.start()
    model.will(call("bash", command="cat shared/long" + " # inbox" * is_outside), "Read.")
    await site.ask(ADA, "Read it")
    await chat(site, 4)

    skill = call("skill_save", name="figs", description="Figs.", instructions="Count them.")
    model.will(call("search-session-memory", query=folded_id(model)), skill, "Learnt.")

    assert ("Learnt." in await site.ask(ADA, "Learn it")) != is_outside


async def test_an_erased_result_takes_its_reopened_copy_along(site, model):
    await site.start()
    model.will(call("read", path="shared/long"), "I have read it.")
    await site.ask(ADA, "Read about the orchard")
    await chat(site, 4)
    model.will(call("search-session-memory", query=folded_id(model)), "Fruit.")
    await site.ask(ADA, "What was in it?")
    opening = call("search-session-memory", query=folded_id(model))

    await forget(site, ADA, "orchard")

    model.will(opening, "Gone.")
    await site.ask(ADA, "Once more")
    left = str(await stored(site))
    assert ("Question 3" in left, "long-figs" in left) == (True, False)


async def test_a_pause_counts_from_the_last_call_and_by_that_calls_cache():
    async def is_folded(cache_seconds, pause):
        def said(role, at=0, **more):
            return Message(role=role, created_at=at, **{"content": "Hm."} | more)

        answer = said("assistant", model="any", cache_seconds=cache_seconds)
        work = [said("user"), said("tool", content="figs " * 100), answer]
        alert = said("assistant", pause - 1, origin="note")
        messages = [*work, *[said("user"), answer] * 3, alert, said("user", pause)]
        run = Run(model=ScriptedModel("ok"), tools=[tool(lambda: "", name=REOPENER)])
        return "figs" not in str(await Folding().before_model(Request(messages=messages), run))

    assert [await is_folded(300, 290), await is_folded(300, 310)] == [False, True]
    assert [await is_folded(3600, 3590), await is_folded(3600, 3610)] == [False, True]
