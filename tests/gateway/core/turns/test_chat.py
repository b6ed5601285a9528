import asyncio
import gc
import json
import weakref

import pytest

from gateway.core.turns.turn import StopRequest
from tests.fakes.telegram import FakeTelegram
from tests.site import ADA, MEMBER
from tests.waiting import until


async def test_a_message_is_answered_and_remembered(site, model):
    await site.start()

    assert await site.ask(ADA, "My cat is called Miso.") == "echo: My cat is called Miso."
    await site.ask(ADA, "What is she called?")

    assert "My cat is called Miso." in json.dumps(model.requests[-1]["messages"])


async def test_a_turns_history_is_freed_without_the_garbage_collector(site, monkeypatch):
    histories, cancels = [], StopRequest.cancels

    def note(stop, run):
        histories.append(weakref.ref(run.journal))
        cancels(stop, run)

    monkeypatch.setattr(StopRequest, "cancels", note)
    await site.start()
    gc.disable()
    try:
        await site.ask(ADA, "Hello")
        (history,) = histories
        await until(lambda: history() is None)
    finally:
        gc.enable()


async def test_a_redelivered_message_is_answered_once(site, telegram, model):
    await site.start()
    question = await telegram.say(telegram.user(ADA), "When is lunch?")
    await until(lambda: telegram.sent)

    await telegram.redeliver(question)
    await site.ask(ADA, "Thanks.")

    assert telegram.replies(telegram.user(ADA)) == ["echo: When is lunch?", "echo: Thanks."]
    assert len(model.requests) == 2


async def test_one_persons_words_never_reach_anothers_or_a_rooms_prompt(site, telegram, model):
    await site.start()
    await site.ask(ADA, "My salary is 91234.")

    await site.ask(MEMBER, "What does Ada earn?")
    await site.ask(ADA, "What do I earn?", room=telegram.room(1))

    assert len(model.requests) == 3
    assert "91234" not in json.dumps(model.requests[1:])


async def test_tenants_share_no_history(site, model):
    async with FakeTelegram(bot_id=77) as other:
        site.add_channel(other, tenant="globex")
        await site.start()
        await site.ask(ADA, "The vault code is 5512.")

        assert await site.ask(ADA, "What is the code?", on=other) == "echo: What is the code?"
        await site.stop()

    assert "5512" not in json.dumps(model.requests[-1])


async def test_the_model_knows_who_writes_from_where_and_when(site, model, clock):
    clock.move_to("2027-07-01 08:30:00+00:00")
    site.tenant["timezone"] = "Europe/Lisbon"
    await site.start()

    await site.ask(ADA, "Hello")

    prompt = json.dumps(model.requests[0]["messages"])
    assert "Thursday 2027-07-01 09:30 in Europe/Lisbon" in prompt
    assert "private chat on telegram" in prompt


async def test_a_stuck_turn_blocks_no_other_chat(site, telegram, model):
    never = asyncio.Event()
    model.will(lambda body: never.wait())
    site.settings["drain"] = "1s"
    await site.start()
    await telegram.say(telegram.user(ADA), "This one hangs.")
    await until(lambda: model.requests)

    assert await site.ask(MEMBER, "Hello") == "echo: Hello"


async def test_a_passing_provider_fault_is_retried(site, model):
    model.will_fail(503, retry_after=0)
    await site.start()

    assert await site.ask(ADA, "Hello") == "echo: Hello"


async def test_a_bad_model_key_gives_a_plain_sentence_and_a_reference(site, model, caplog):
    site.tables["models"]["default"]["api_key"] = "sk-wrong-key-123456"
    gateway = await site.start()

    reply = await site.ask(ADA, "Hello", fails=True)

    assert "refused this bot's account" in reply
    (trace,) = await gateway.store.reports.traces([reply.split()[-1]])
    assert trace.state == "failed"
    assert "Incorrect API key" in trace.detail
    assert "Check its api_key" in caplog.text
    assert "sk-wrong-key-123456" not in reply + trace.detail + caplog.text


async def test_a_message_that_the_provider_refuses_does_not_spoil_the_chat(site, model):
    model.will_fail(400, "That content is not allowed.")
    await site.start()

    assert "Reference:" in await site.ask(ADA, "Something forbidden", fails=True)
    assert await site.ask(ADA, "Hello") == "echo: Hello"
    assert "forbidden" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("answer", ["", "<think>Nothing to say.</think>"])
async def test_a_blank_answer_does_not_end_in_silence(site, model, answer):
    model.answer_with(lambda body: answer)
    await site.start()

    reply = await site.ask(ADA, "Hello")

    assert reply
    assert "Nothing to say" not in reply


async def test_a_secret_in_an_answer_is_masked(site, telegram, model):
    token = telegram.settings["token"]
    model.will_say(f"The token is {token}.")
    await site.start()

    answer = await site.ask(ADA, "Tell me")

    assert (answer.startswith("The token is "), token in answer) == (True, False)


async def test_a_tenant_can_replace_a_sentence(site):
    site.tenant["sentences"] = {"new_done": "Conversa nova. Use ${prefix}help."}
    await site.start()

    assert await site.ask(ADA, "/new") == "Conversa nova. Use /help."
