"""What people on each platform expect of a bot, through the whole daemon."""

import json
import time

import pytest

from channels.messages import Address, Button, Reply
from gateway.records import Letter, Target
from gateway.store.change import Change
from tests.fakes.model import last_user_text
from tests.fakes.platform import Upload
from tests.fakes.slack_api import BOT
from tests.site import ADA, MEMBER
from tests.waiting import until

NOTES = Upload("notes.txt", "text/plain", b"The launch is on Friday.")


@pytest.fixture
def serving(bare_site):
    async def start(platform):
        bare_site.add_channel(platform)
        await bare_site.start()
        return bare_site

    return start


def ts(event):
    return event.payload["event"]["ts"]


async def heard(model, count=1):
    await until(lambda: len(model.requests) >= count)
    return last_user_text(model.requests[count - 1])


async def test_the_model_knows_a_name_from_the_first_message(platform, serving, model):
    site = await serving(platform)

    await site.ask(MEMBER, "Hello")

    assert 'You are answering \\"Person ' in json.dumps(model.requests[0]["messages"])


async def test_a_bare_mention_is_answered(platform, serving, model):
    if not platform.has_rooms:
        pytest.skip("this platform has no group chats")
    site = await serving(platform)

    answer = await site.ask(MEMBER, "", room=platform.room(1), thread=platform.thread(1))

    assert answer.endswith("[Mentions you, and says no more.]")


async def test_a_slack_thread_is_context_and_no_word_of_it_is_given_twice(slack, serving, model):
    site, room, colleague = await serving(slack), slack.room(1), slack.user(7)
    thread = ts(await slack.say(colleague, "Shall we ship?", room, mention=False))
    await site.ask(MEMBER, "Sum up", room=room, thread=thread)
    await slack.say(colleague, "Tests are red.", room, thread, mention=False)

    await site.ask(MEMBER, "And now?", room=room, thread=thread)

    opening = "The thread so far, as context only:\n> Person 07: "
    assert await heard(model, 1) == f"{opening}Shall we ship?\n\nPerson 02: Sum up"
    assert await heard(model, 2) == f"{opening}Tests are red.\n\nPerson 02: And now?"


async def test_a_long_slack_thread_keeps_its_opening_and_its_end(slack, serving, model):
    site, room = await serving(slack), slack.room(1)
    thread = ts(slack.write(slack.user(7), "The subject", room, mention=False))
    for number in range(20):
        slack.write(slack.user(7), f"{'Words ' * 300}{number}", room, thread, mention=False)

    await site.ask(MEMBER, "Sum up", room=room, thread=thread)

    assert "The subject" in await heard(model)
    assert "Words 19\n" in await heard(model)


async def test_a_question_under_a_slack_post_brings_its_file_or_its_alert(slack, serving, model):
    site, room = await serving(slack), slack.room(1)
    post = slack.write(slack.user(7), "", room, mention=False, file=NOTES)
    alert = slack.write(slack.user(8), "", room, mention=False, from_bot=True)
    alert.payload["event"]["attachments"] = [{"fallback": "Disk is full on db1"}]
    model.will("Friday.", "Free some space.")

    await site.ask(MEMBER, "When?", room=room, thread=ts(post))
    await site.ask(MEMBER, "What now?", room=room, thread=ts(alert))

    assert "The launch is on Friday." in await heard(model, 1)
    assert "Disk is full on db1" in await heard(model, 2)


async def test_a_reply_under_an_old_private_slack_message_says_which(slack, serving, model):
    site = await serving(slack)
    model.will("Lunch is at noon.", "Dinner is at eight.")
    await site.ask(MEMBER, "Lunch?")
    await site.ask(MEMBER, "Dinner?")

    await site.ask(MEMBER, "Where?", thread=slack.sent[0].id)

    assert "Lunch is at noon." in await heard(model, 3)
    assert slack.sent[-1].thread == slack.sent[0].id


@pytest.mark.parametrize("turn_away", ["another writes", "another is mentioned"])
async def test_a_slack_follow_up_needs_no_mention_while_only_the_two_talk(
    slack, serving, model, turn_away
):
    site, room, member = await serving(slack), slack.room(1), slack.user(MEMBER)
    thread = ts(await slack.say(member, "When is lunch?", room))
    await until(lambda: slack.sent)

    answer = await site.ask(MEMBER, "And dinner?", room=room, thread=thread, mention=False)
    assert answer == "echo: Person 02: And dinner?"

    aside = slack.write(slack.user(ADA), "Coming!", room, thread, mention=False)
    if turn_away == "another is mentioned":
        aside.payload["event"] |= {"user": member, "text": f"<@{slack.user(ADA)}> coming?"}
    await slack.redeliver(aside)
    await slack.say(member, "See you there", room, thread, mention=False)
    await slack.say(member, "Elsewhere", room, slack.thread(1), mention=False)
    await site.drain()
    assert len(model.requests) == 2


async def test_an_edit_on_slack_is_answered_once_as_an_edit(slack, serving, model):
    site, room = await serving(slack), slack.room(1)
    asked = await slack.say(slack.user(MEMBER), "Lnuch?", room)
    await until(lambda: slack.sent)

    await slack.push(edit := slack.edit_payload(asked, f"<@{BOT}> Lunch?"))
    await slack.push(slack.twin(edit))

    assert await heard(model, 2) == "Person 02: (edited) Lunch?"
    await site.drain()
    assert len(slack.replies(room, ts(asked))) == 2


async def test_slacks_twin_events_and_a_broadcast_are_each_answered_once_in_their_thread(
    slack, serving
):
    site, room, member = await serving(slack), slack.room(1), slack.user(MEMBER)
    first = slack.write(member, "One", room)
    await slack.push(slack.twin(first.payload))
    await slack.redeliver(first)
    await until(lambda: slack.sent)
    await site.stop()
    await site.start()

    await slack.redeliver(first)
    second = slack.write(member, "Two", room, ts(first))
    second.payload["event"]["subtype"] = "thread_broadcast"
    await slack.redeliver(second)
    await site.drain()

    assert slack.replies(room, ts(first)) == ["echo: Person 02: One", "echo: Person 02: Two"]


async def test_a_quote_an_edit_and_a_location_reach_the_model_from_telegram(
    telegram, serving, model
):
    await serving(telegram)
    ada = telegram.user(ADA)
    offer = telegram.write(ada, "Shall I restart db1?").payload["message"] | {"from": telegram.bot}

    await telegram.say_with(ada, "Yes", reply_to_message=offer)
    assert await heard(model, 1) == "> Shall I restart db1?\n\nYes"
    await telegram.say_with(ada, "No", kind="edited_message", edit_date=int(time.time()))
    assert await heard(model, 2) == "(edited) No"
    await telegram.say_with(ada, location={"latitude": 38.7, "longitude": -9.1})
    assert await heard(model, 3) == "[Location: 38.7, -9.1]"


@pytest.mark.usefixtures("unhurried")
async def test_a_groups_files_are_taken_whole_when_the_last_mentions_the_bot(
    telegram, serving, model
):
    site, room = await serving(telegram), telegram.room(1)
    for album, word, mention in [("a", "alpha", False), ("b", "beta", False), ("a", "gamma", True)]:
        file = Upload("notes.txt", "text/plain", word.encode())
        event = telegram.write(telegram.user(ADA), "Compare" * mention, room, None, mention, file)
        event.payload["message"]["media_group_id"] = album
        await telegram.redeliver(event)
        await until(lambda: not telegram.pending)

    await until(lambda: telegram.sent)
    await site.drain()

    (prompt,) = map(json.dumps, model.requests)
    assert ["alpha" in prompt, "beta" in prompt, "gamma" in prompt] == [True, False, True]


async def test_a_quote_and_a_location_reach_the_model_from_whatsapp(whatsapp, serving, model):
    site = await serving(whatsapp)
    model.will_say("Where are you?")
    await site.ask(ADA, "Find me a cafe")
    event = whatsapp.write(whatsapp.user(ADA), "")
    event.payload |= {"Latitude": "38.7", "Longitude": "-9.1"}
    event.payload["OriginalRepliedMessageSid"] = whatsapp.sent[0].id

    await whatsapp.redeliver(event)

    assert await heard(model, 2) == "> Where are you?\n\n[Location: 38.7, -9.1]"


async def test_a_whatsapp_press_during_downtime_is_not_taken_to_have_worked(
    whatsapp, serving, model
):
    site, ada = await serving(whatsapp), whatsapp.user(ADA)
    await site.ask(ADA, "Hello")
    offer = Reply(text="Start afresh?", buttons=(Button(label="Approve", command="/new"),))
    to = Target(address=Address(channel="whatsapp", chat=ada))
    await site.gateway.store.commit(Change().send(Letter(tenant="acme", to=to, reply=offer)))
    await until(lambda: whatsapp.sent[-1].buttons and whatsapp.listings)
    await site.drain()
    await site.stop()

    assert (await whatsapp.press(ada, "Approve")).status == 0
    await site.start()

    assert (await heard(model, 2)).startswith("Approve\n")
    assert "had no effect" in await heard(model, 2)
    await until(lambda: "Press it again" in str(whatsapp.replies(ada)))


async def test_the_sender_of_a_whatsapp_location_during_downtime_is_told(whatsapp, serving):
    site, ada = await serving(whatsapp), whatsapp.user(ADA)
    await site.ask(ADA, "Hello")
    await until(lambda: whatsapp.listings)
    await site.stop()

    location = whatsapp.write(ada, "")
    location.payload |= {"Latitude": "38.7", "Longitude": "-9.1"}
    assert (await whatsapp.redeliver(location)).status == 0
    await site.start()

    await until(lambda: "a location is not kept. Send it again" in str(whatsapp.replies(ada)))
