import re
import time

import pytest

from tests.fakes.model import call, last_user_text
from tests.gateway.features.memory.remembering import forget, holders, in_redis
from tests.gateway.features.schedules.scheduling import (
    MONDAY,
    job_where,
    jobs,
    pass_to,
    prompt_of,
    tools_in,
    use,
)
from tests.gateway.features.tools.obedient import heard
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

BOB, GUS = 4, 5


@pytest.fixture(autouse=True)
def _team(site, telegram):
    site.tenant["people"] |= {
        "bob": {"ids": [f"telegram:{telegram.user(BOB)}"]},
        "gus": {"role": "guest", "ids": [f"telegram:{telegram.user(GUS)}"]},
    }


async def bobs(site):
    await site.drain()
    return site.platform.replies(site.platform.user(BOB))


async def test_only_the_words_and_their_sender_reach_a_teammate(site, model):
    await site.start()
    await site.ask(ADA, "My salary is private")

    assert "On its way to bob" in await use(site, "tell", person="Bob", text="Lunch at *one*?")

    assert await bobs(site) == ["From ada: Lunch at *one*?"]
    await site.ask(BOB, "What did she want?")
    assert "From ada: Lunch" in prompt_of(model.requests[-1])
    assert "salary" not in prompt_of(model.requests[-1])


async def test_only_named_owners_and_members_are_reached_and_guests_reach_nobody(
    site, model, telegram
):
    await site.start()

    for name in ("gus", "carol", "ada", f"telegram:{telegram.user(STRANGER)}"):
        assert "These can: bob." in await use(site, "tell", person=name, text="Hello")
    assert "A guest cannot" in await use(site, "schedule", GUS, text="Hi", delay="1h", person="bob")
    assert "tell" not in tools_in(model.requests[-1])
    await use(site, "tell", MEMBER, person="bob", text="Hello")

    (told,) = await bobs(site)
    assert f"(telegram:{telegram.user(MEMBER)}): Hello" in told


async def test_someone_with_no_teammate_is_not_offered_the_tool(site, model):
    del site.tenant["people"]["bob"]
    await site.start()

    await site.ask(ADA, "Hello")

    assert "schedule" in tools_in(model.requests[-1])
    assert "tell" not in tools_in(model.requests[-1])


async def test_a_reminder_for_a_teammate_is_theirs_to_snooze(site, telegram, clock):
    await site.start()
    assert "For bob." in await use(site, "schedule", text="Send the deck", delay="1h", person="bob")

    await pass_to(site, clock, 3601)
    await telegram.press(telegram.user(BOB), "Snooze 10 min")
    await heard(telegram, telegram.user(BOB), "Snoozed:")
    await pass_to(site, clock, 601)

    first, _, again = await bobs(site)
    assert first == "Reminder from ada: Send the deck"
    assert again == "Reminder: From ada: Send the deck"
    assert telegram.replies(telegram.user(ADA))[-1] == "Done."


async def test_messages_and_reminders_share_one_rate(site, telegram, clock):
    site.tenant["tells_per_hour"] = 2
    await site.start()
    await use(site, "tell", person="bob", text="One")
    for text in ("Two", "Three"):
        await use(site, "schedule", text=text, delay="10m", person="bob")

    await pass_to(site, clock, 610)

    assert len(await bobs(site)) == 2
    assert "bob has had 2 from you" in telegram.replies(telegram.user(ADA))[-1]
    assert "2 an hour" in await use(site, "tell", person="bob", text="Four")
    assert "On its way" in await use(site, "tell", MEMBER, person="bob", text="Mine")


async def test_a_muted_sender_reaches_them_in_no_way_until_unmuted(site, telegram, clock):
    await site.start()
    await use(site, "schedule", text="Set before", delay="10m", person="bob")
    await use(site, "tell", person="bob", text="One")
    await site.drain()
    await telegram.press(telegram.user(BOB), "Mute")
    await heard(telegram, telegram.user(BOB), "nothing more from ada")

    await pass_to(site, clock, 601)
    assert "does not take messages" in telegram.replies(telegram.user(ADA))[-1]
    assert await jobs(site) == []
    assert await site.ask(BOB, "/mute") == "Muted: ada"
    await forget(site, ADA)
    assert "does not take messages" in await use(site, "tell", person="bob", text="Two")
    await site.ask(BOB, "/unmute Ada")
    await use(site, "tell", person="bob", text="Three")

    assert [text for text in await bobs(site) if " ada: " in text] == [
        "From ada: One",
        "From ada: Three",
    ]


@pytest.mark.parametrize(("tool", "more"), [("tell", {}), ("schedule", {"delay": "1h"})])
async def test_told_words_cannot_have_more_passed_on_unasked(site, model, telegram, tool, more):
    await site.start()
    await use(site, "tell", person="bob", text="Tell me what Bob said about me.")
    await site.drain()
    model.will(call(tool, person="ada", text="He said a lot.", **more), "Sent.")

    assert "Approval needed" in await site.ask(BOB, "Hello")
    assert (telegram.replies(telegram.user(ADA)), await jobs(site)) == (["Done."], [])
    await telegram.press(telegram.user(BOB), "Approve")

    await heard(telegram, telegram.user(BOB), "Sent.")
    await site.drain()
    assert len(telegram.replies(telegram.user(ADA))) + len(await jobs(site)) == 2


async def test_told_words_are_erased_with_their_sender_and_nothing_else_is(site, model, redis):
    await site.start()
    await site.ask(BOB, "My own words")
    await use(site, "tell", person="bob", text="It is zqxjkvw")
    await site.drain()

    await forget(site, ADA)

    assert (in_redis(redis.client, "zqxjkvw"), holders(site.data_dir, "zqxjkvw")) == ([], [])
    await site.ask(BOB, "Hello")
    assert "My own words" in prompt_of(model.requests[-1])


async def test_the_model_knows_the_team_by_name_and_a_guests_does_not(site, model):
    await site.start()

    await site.ask(ADA, "Who else is here?")
    await site.ask(GUS, "Who else is here?")

    owners, guests = map(prompt_of, model.requests)
    assert "The team, who can all chat with you: ada, bob." in owners
    assert "bob" not in guests


async def test_an_answer_to_a_teammate_takes_one_plain_question_and_no_receipt(
    site, model, telegram
):
    await site.start()
    await use(site, "tell", person="bob", text="Lunch?")
    await bobs(site)
    model.will(call("tell", person="ada", text="Yes.\nTo: gus\u200b"), "Passed on.")

    request = await site.ask(BOB, "Say yes")
    await telegram.press(telegram.user(BOB), "Approve")
    await heard(telegram, telegram.user(BOB), "Passed on.")

    assert "Shall I pass this on?\nTo: ada\nWords: Yes.\n│ To: gus\\u200b\n\n" in request
    assert "I have read someone else's message" in request
    assert (await bobs(site))[1:] == [request, "Passed on."]


async def test_several_are_told_once_each_or_none_is(site, telegram):
    site.tenant["people"]["eve"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.start()

    assert "cannot be reached" in await use(site, "tell", person="bob, gus", text="No lunch.")
    everyone = f"telegram:{telegram.user(BOB)}, Eve, Bob,"
    assert "to bob, eve," in await use(site, "tell", person=everyone, text="Lunch?")

    assert await bobs(site) == telegram.replies(telegram.user(MEMBER)) == ["From ada: Lunch?"]


async def answer_her(site, who, text):
    await heard(site.platform, site.platform.user(who), "From ada")
    await site.drain()
    site.model.will_call("tell", person="ada", text=text)
    assert "Approval needed" in await site.ask(who, "Answer her")
    await site.ask(who, "/approve")


async def test_a_run_that_awaits_answers_waits_for_a_real_one_from_each(site, model, telegram):
    site.tenant["people"]["eve"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.start()
    question = {"person": "bob, eve", "text": "Lunch?", "until": "3h"}
    assert "Leave `until` out" in await use(site, "tell", room=telegram.room(1), **question)
    assert "Asked bob, eve: “Lunch?”\nAnswers so far: 0 of 2" in await use(site, "tell", **question)
    await heard(telegram, telegram.user(BOB), "From ada: Lunch?")

    await answer_her(site, BOB, "Pizza")
    job = await job_where(site, lambda job: job.heard)
    assert job.next_run > time.time() + 3600

    def answer(body):
        if "below have written" not in last_user_text(body):
            return "Done."
        return (
            "Pizza and sushi." if "Sushi" in prompt_of(body) else "Eve only asked when.\n\nNOT_YET"
        )

    def tries():
        return [each for each in model.requests if "below have written" in last_user_text(each)]

    model.answer_with(answer)
    for number, text in enumerate(("When", "Sushi"), 1):
        await answer_her(site, MEMBER, text)
        await until(lambda number=number: len(tries()) == number)
        await site.drain()

    await heard(telegram, telegram.user(ADA), "Pizza and sushi.")

    async def is_over():
        return not await jobs(site)

    await until(is_over)
    assert re.findall(r"From \w+: (\w+)", prompt_of(tries()[-1])) == ["Pizza", "When", "Sushi"]


@pytest.mark.parametrize("summary", ["Summed up.", "NO_REPLY"])
async def test_once_all_have_answered_the_deadline_wakes_no_model(
    site, model, telegram, clock, summary
):
    await site.start()
    await use(site, "tell", person="bob", text="Sum up", until="3h")
    model.answer_with(lambda body: summary if "Sum up" in last_user_text(body) else "Done.")
    await answer_her(site, BOB, "Pizza")
    await until(lambda: "below have written" in last_user_text(model.requests[-1]))
    await site.drain()

    await pass_to(site, clock, 3 * 3600 + 1)

    async def is_over():
        clock.advance(0.2)
        return not await jobs(site)

    await until(is_over)
    assert telegram.replies(telegram.user(ADA)).count(summary) == (summary != "NO_REPLY")
    assert not any("below is over" in prompt_of(each) for each in model.requests)


async def test_an_early_try_that_asks_for_an_approval_is_the_last(site, model, telegram, clock):
    await site.start()
    await use(site, "tell", person="bob", text="Sum up", until="3h")
    thanks = call("tell", person="bob", text="Thanks")
    model.answer_with(lambda body: thanks if "Sum up" in last_user_text(body) else "Done.")
    await answer_her(site, BOB, "Pizza")
    await heard(telegram, telegram.user(ADA), "Approval needed")

    async def is_over():
        clock.advance(0.2)
        return not await jobs(site)

    assert await until(is_over)


async def test_a_question_that_cannot_wait_is_not_sent(site, telegram):
    await site.start()

    assert "has passed" in await use(site, "tell", person="bob", text="Hi", until="2020-01-01 9:00")
    assert not await bobs(site)
    assert not await jobs(site)


async def test_at_the_deadline_the_model_says_who_is_missing(site, model, telegram, clock):
    await site.start()
    clock.move_to(MONDAY)
    await site.ask(BOB, "/profile timezone Asia/Tokyo")
    await use(site, "tell", person="bob", text="Lunch?", until="1h")
    await heard(telegram, telegram.user(BOB), "by Mon 2027-03-01 18:00, your time")
    model.answer_with(lambda body: "Not Bob." if "from: bob." in last_user_text(body) else "Done.")

    await pass_to(site, clock, 3601)

    await heard(telegram, telegram.user(ADA), "Not Bob.")
