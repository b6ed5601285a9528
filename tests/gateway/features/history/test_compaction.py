import asyncio
from itertools import pairwise

import pytest

from tests.fakes.model import Failure, Reply, last_user_text, text_of
from tests.gateway.features.memory.remembering import (
    holders,
    in_redis,
    is_summary,
    loaded,
    obedient,
    prompt,
    stored,
    until_summarised,
    use,
)
from tests.site import ADA, SHORT_LEASE
from tests.waiting import until

FILLER = " lorem ipsum" * 40


@pytest.fixture(autouse=True)
def small_history(site, model):
    site.tenant["memory"] = {"history_tokens": 1500}
    site.tenant["instructions"] = "Always answer in Portuguese."
    model.answer_with(lambda body: "They talked of topics." if is_summary(body) else obedient(body))


async def talk(site, turns, first=0):
    for number in range(first, first + turns):
        await site.ask(ADA, f"topic{number}x{FILLER}")


def summaries(model):
    return [body for body in model.requests if is_summary(body)]


async def test_a_long_chat_is_summarised_and_its_originals_move_to_files(site, model, redis):
    await site.start()
    await talk(site, 8)
    await until_summarised(site)
    await until(lambda: not in_redis(redis.client, "topic0x"))

    await site.ask(ADA, "Now the budget, please.")

    last = model.requests[-1]
    assert "They talked of topics." in prompt(last)
    assert "topic0x" not in prompt(last)
    assert last_user_text(last) == "Now the budget, please."
    assert "Always answer in Portuguese." in text_of(last["messages"][0])
    assert len(summaries(model)) == 1
    assert holders(site.data_dir / "tenants/acme", "topic0x")
    assert (await stored(site))[0].startswith("topic0x")
    assert "lorem" in await use(site, ADA, "search-session-memory", query="topic0x")


async def test_a_slow_summary_delays_no_reply_and_loses_no_later_turn(site, model):
    written = asyncio.Event()

    async def slow(body):
        return "Noted." if not is_summary(body) else await written.wait() and "The summary."

    model.answer_with(slow)
    await site.start()
    await talk(site, 8)
    await until(lambda: summaries(model))

    assert await site.ask(ADA, "Meanwhile, one more thing.") == "Noted."

    written.set()
    await until_summarised(site)
    assert "Meanwhile, one more thing." in await loaded(site)


async def test_a_summary_that_a_kill_cut_short_is_written_after_the_restart(site, model):
    never = asyncio.Event()
    model.answer_with(lambda body: never.wait() if is_summary(body) else "Noted.")
    site.settings["lease"] = SHORT_LEASE
    daemon = await site.spawn()
    await talk(site, 8)
    await until(lambda: summaries(model))
    await daemon.kill()

    model.answer_with(lambda body: "The summary.")
    await site.start()

    await until_summarised(site)


@pytest.mark.parametrize("fault", [Failure(400), Reply(""), Reply("Cut sh", finish="length")])
async def test_a_failed_summary_discards_nothing(site, model, fault):
    model.answer_with(lambda body: fault if is_summary(body) else "Noted.")
    await site.start()
    await talk(site, 8)
    await until(lambda: summaries(model))

    assert "Nothing was lost" in await site.ask(ADA, "/compact", fails=True)
    assert await site.ask(ADA, "Still there?") == "Noted."
    assert "topic0x" in prompt(model.requests[-1])


async def test_compact_summarises_on_request(site, model):
    await site.start()
    assert await site.ask(ADA, "/compact") == "There is nothing to summarise yet."
    await talk(site, 3)

    assert "summarised" in await site.ask(ADA, "/compact")

    await site.ask(ADA, "Go on")
    assert "They talked of topics." in prompt(model.requests[-1])
    assert "topic0x" not in prompt(model.requests[-1])


async def test_a_prompt_that_overflows_the_window_neither_fails_the_chat_nor_wipes_it(site, model):
    del site.tenant["memory"]
    await site.start()
    await talk(site, 12)

    def narrow(body):
        if len(prompt(body)) > 5000:
            return Failure(400, "This model's maximum context length is 1200 tokens.")
        return "They talked of topics." if is_summary(body) else "It fits."

    model.answer_with(narrow)

    assert await site.ask(ADA, "And now?") == "It fits."
    assert "They talked of topics." in prompt(model.requests[-1])
    assert await site.ask(ADA, "And then?") == "It fits."
    assert sum(text.startswith("topic") for text in await stored(site)) == 12


async def test_the_limit_follows_a_small_window(site, model):
    del site.tenant["memory"]
    site.tables["models"]["default"]["context_window"] = 3000
    await site.start()

    await talk(site, 8)

    await until_summarised(site)


async def test_recall_and_the_clock_leave_the_cached_prefix_alone(site, model, clock):
    del site.tenant["memory"]
    knowledge = site.data_dir / "tenants/acme/knowledge"
    knowledge.mkdir(parents=True)
    (knowledge / "tea.md").write_text("Tea is served at four.")
    await site.start()
    await use(site, ADA, "memory_save", content="Ada takes oat milk")
    model.requests.clear()

    for question in ("When is tea?", "Which milk?", "Anything else?"):
        await site.ask(ADA, question)
        clock.advance(90)

    assert "served at four" in prompt(model.requests[0])
    assert "Memories that may be relevant" in prompt(model.requests[1])
    for earlier, later in pairwise(model.requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


async def test_new_moves_the_old_conversation_out_of_redis(site, redis):
    await site.start()
    await site.ask(ADA, "An old remark")
    await site.ask(ADA, "/new")
    await site.ask(ADA, "A new remark")

    await until(lambda: not in_redis(redis.client, "An old remark"))

    assert await stored(site) == ["An old remark", "Noted.", "A new remark", "Noted."]
