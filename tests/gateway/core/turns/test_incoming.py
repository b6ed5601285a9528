"""Whatever a person sends reaches the model, or is named to it."""

import pytest

from tests.fakes.model import last_user_text
from tests.fakes.zoom import FakeZoom
from tests.site import ADA, MEMBER
from tests.waiting import until

MARCH_1 = 1772357400
WRITTEN = "written 2026-03-01 09:30 UTC"
BO = {"id": 7, "first_name": "Bo", "last_name": "Li"}


@pytest.fixture
def shown(bare_site, model):
    """Deliver an event, and return what the model was shown of it."""

    async def deliver(platform, event):
        bare_site.add_channel(platform)
        await bare_site.start()
        await platform.redeliver(event)
        await until(lambda: model.requests)
        await bare_site.drain()
        return last_user_text(model.requests[0])

    return deliver


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def forward(**origin):
    return {"text": "/new", "forward_origin": origin | {"date": MARCH_1}}


TELEGRAM = {
    "forward": (forward(sender_user=BO), f"[Forwarded from Bo Li, {WRITTEN}]\n/new"),
    "hidden author": (forward(sender_user_name="Cy"), f"[Forwarded from Cy, {WRITTEN}]\n/new"),
    "channel post": (
        forward(chat={"title": "News"}, author_signature="Di"),
        f"[Forwarded from News (Di), {WRITTEN}]\n/new",
    ),
    "rich text": (
        rich(
            {"type": "heading", "text": "Plan", "size": 2},
            paragraph(
                {"type": "strikethrough", "text": "Monday"},
                {"type": "bold", "text": [" 10", {"type": "superscript", "text": "3"}]},
                {"type": "url", "text": " here", "url": "https://a.example"},
                {"type": "custom_emoji", "alternative_text": "👍"},
                {"type": "hologram"},
            ),
            {"type": "pre", "text": "ls", "language": "sh"},
            {"type": "mathematical_expression", "expression": "x^2"},
        ),
        "## Plan\n~~Monday~~ 10^(3) here (https://a.example)👍[Not read: hologram]\n"
        "```sh\nls\n```\nx^2",
    ),
    "rich blocks": (
        rich(
            {
                "type": "list",
                "items": [{"label": "1.", "has_checkbox": True, "blocks": [paragraph("Milk")]}],
            },
            {"type": "blockquote", "blocks": [paragraph("Less")], "credit": "Mies"},
            {"type": "details", "summary": "More", "blocks": [paragraph("Hidden")]},
            {"type": "map", "location": {"latitude": 1, "longitude": 2}, "caption": {"text": "Us"}},
            {"type": "hologram"},
        ),
        "1. [ ] Milk\n> Less\nMies\nMore\nHidden\n[Location: 1, 2]\nUs\n[Not read: hologram]",
    ),
    "merged cells": (
        rich(
            {
                "type": "table",
                "cells": [[{"text": "A", "rowspan": 2}, {"text": "B"}], [{"text": "C"}]],
            }
        ),
        "| A | B |\n|  | C |",
    ),
    "struck link": (
        {
            "text": "😀 old new",
            "entities": [
                {"type": "strikethrough", "offset": 3, "length": 3},
                {"type": "text_link", "offset": 3, "length": 7, "url": "https://a.example"},
            ],
        },
        "😀 ~~old~~ new (https://a.example)",
    ),
    "poll": (
        {"poll": {"question": "Lunch?", "options": [{"text": "Soup", "voter_count": 2}]}},
        "[Poll: Lunch?]\n- Soup (votes: 2)",
    ),
    "checklist": (
        {
            "checklist": {
                "title": "Shop",
                "tasks": [
                    {"text": "Tea", "completion_date": 1},
                    {"text": "Jam", "completion_date": 0},
                ],
            }
        },
        "[Checklist: Shop]\n- [x] Tea\n- [ ] Jam",
    ),
    "buttons": (
        {
            "text": "Sale",
            "reply_markup": {"inline_keyboard": [[{"text": "Buy", "url": "https://a.example"}]]},
        },
        "Sale\n[Buttons: Buy (https://a.example)]",
    ),
    "reply to another chat": (
        {
            "text": "True?",
            "quote": {"text": "It rains"},
            "external_reply": {"origin": {"sender_user": BO, "date": MARCH_1}},
        },
        f"> [Quoted from Bo Li, {WRITTEN}]\n> It rains\n\nTrue?",
    ),
    "reply to a rich message": (
        {"text": "Why?", "reply_to_message": {"from": BO} | rich(paragraph("No"))},
        "> [Quoted from Bo Li]\n> No\n\nWhy?",
    ),
    "reply to a story": (
        {"text": "Nice", "reply_to_story": {"id": 1}},
        "> [Not read: a story]\n\nNice",
    ),
    "a field of the future": ({"text": "See", "hologram": {"id": 1}}, "See\n[Not read: hologram]"),
    "nothing but that": ({"hologram": {"id": 1}, "is_shiny": True}, "[Not read: hologram]"),
}


@pytest.mark.parametrize(("fields", "expected"), TELEGRAM.values(), ids=TELEGRAM)
async def test_telegram(telegram, shown, fields, expected):
    event = telegram.write(telegram.user(ADA), "")
    event.payload["message"] |= fields

    assert await shown(telegram, event) == expected


def section(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


def text(words):
    return {"type": "text", "text": words}


def mrkdwn(words):
    return {"type": "mrkdwn", "text": words}


TABLE = {
    "type": "table",
    "rows": [
        [{"type": "raw_text", "text": "Owner"}, section(text("Due"))],
        [section({"type": "user", "user_id": "U7"}), {"type": "raw_number", "value": 4}],
    ],
}
SLACK = {
    "typed": ({"text": "Hi *you*", "blocks": [section(text("Hi "), text("you"))]}, "Hi *you*"),
    "pasted table": (
        {"text": "Sum", "attachments": [{"fallback": "[no preview]", "blocks": [TABLE]}]},
        "Sum\n| Owner | Due |\n| @U7 | 4 |",
    ),
    "table alone": ({"blocks": [TABLE]}, "| Owner | Due |\n| @U7 | 4 |"),
    "shared message": (
        {
            "text": "See",
            "attachments": [
                {"is_share": True, "author_name": "Bo", "ts": f"{MARCH_1}.1", "text": "!new"}
            ],
        },
        f"> [Forwarded from Bo, {WRITTEN}]\n> !new\n\nSee",
    ),
    "unfurled link": (
        {"text": "See", "attachments": [{"from_url": "x", "title": "Bug 7", "image_url": "x"}]},
        "> Bug 7\n> [Not read: an image]\n\nSee",
    ),
    "a block of the future": ({"text": "See", "blocks": [{"type": "orb"}]}, "See\n[Not read: orb]"),
}


@pytest.mark.parametrize(("fields", "expected"), SLACK.values(), ids=SLACK)
async def test_slack(slack, shown, fields, expected):
    event = slack.write(slack.user(ADA), "")
    event.payload["event"] |= fields

    assert await shown(slack, event) == expected


def post_alert(slack, thread=None, **fields):
    alert = slack.write(slack.user(9), "", slack.room(1), thread, mention=False, from_bot=True)
    alert.payload["event"].update(fields, username="Monitor")
    return alert.payload["event"]["ts"]


async def test_a_question_under_a_slack_alert_comes_with_all_of_it(slack, shown):
    button = {"type": "button", "text": mrkdwn("Runbook"), "url": "https://a.example"}
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
        {"type": "section", "fields": [mrkdwn("*Host* db-3")], "accessory": button},
        {
            "type": "context",
            "elements": [mrkdwn("eu-west"), {"type": "image", "alt_text": "Graph"}],
        },
    ]
    legacy = {"pretext": "P1", "fields": [{"title": "Used", "value": "97%"}], "footer": "v2"}
    thread = post_alert(slack, text="Alert", blocks=blocks, attachments=[legacy])

    asked = await shown(slack, slack.write(slack.user(ADA), "Why?", slack.room(1), thread))

    assert (
        "> Monitor: Alert\n> Disk full\n> *Host* db-3\n> [Button: Runbook (https://a.example)]\n"
        "> eu-west\n> [Not read: image, Graph] P1\n> Used: 97%\n> v2\n"
    ) in asked


async def test_a_later_alert_in_the_thread_is_read_too(slack, shown, bare_site):
    room, thread = slack.room(1), post_alert(slack, text="Disk full")
    await shown(slack, slack.write(slack.user(ADA), "Why?", room, thread))
    post_alert(slack, thread, text="Resolved")

    answer = await bare_site.ask(ADA, "And now?", room=room, thread=thread)

    assert "Monitor: Resolved" in answer
    assert "Disk full" not in answer


async def test_what_is_left_out_of_a_long_thread_is_named(slack, shown):
    room, thread = slack.room(1), post_alert(slack, text="Start")
    for _ in range(60):
        slack.write(slack.user(MEMBER), "word " * 100, room, thread, mention=False)

    asked = await shown(slack, slack.write(slack.user(ADA), "Sum up", room, thread))

    assert "Start\n> [Not read: the next 10 messages]\n> [Not read: 13," in asked


async def test_a_thread_that_cannot_be_fetched_is_named(slack, shown):
    slack.scopes.remove("channels:history")
    event = slack.write(slack.user(ADA), "Why?", slack.room(1), slack.thread(1))

    assert (await shown(slack, event)).startswith("[Not read: the thread so far]")


WHATSAPP = {
    "forward": ({"Body": "STOP", "Forwarded": "true"}, "[Forwarded]\nSTOP"),
    "advert": (
        {"Body": "Price?", "ReferralHeadline": "Red shoes", "ReferralSourceId": "1"},
        "> [Advert: Red shoes]\n\nPrice?",
    ),
    "list": ({"Body": "r2", "ListId": "r2", "ListTitle": "Friday"}, "> [Chosen: Friday]\n\nr2"),
    "form": ({"InteractiveData": '{"size": 4}'}, '[Form: {"size": 4}]'),
    "reaction": ({"Body": "👍", "MessageType": "reaction"}, "[Reaction]\n👍"),
    "order": ({"MessageType": "order"}, "[Not read: order message]"),
    "lost quote": (
        {"Body": "This", "OriginalRepliedMessageSid": "SM0"},
        "> [Not read: the message that this replies to]\n\nThis",
    ),
    "a field of the future": ({"Body": "Hi", "Orb": "x", "WaId": "1"}, "Hi\n[Not read: Orb]"),
}


@pytest.mark.parametrize(("fields", "expected"), WHATSAPP.values(), ids=WHATSAPP)
async def test_whatsapp(whatsapp, shown, fields, expected):
    event = whatsapp.write(whatsapp.user(ADA), "")
    event.payload |= fields

    assert await shown(whatsapp, event) == expected


@pytest.fixture
async def zoom():
    async with FakeZoom() as fake:
        yield fake


async def test_zoom(zoom, shown):
    event = zoom.write(zoom.user(ADA), "See", zoom.room(1), zoom.thread(1))
    event.payload["payload"]["object"]["interactive_cards"] = [{"card_id": "1"}]

    assert await shown(zoom, event) == "ada: See\n[Not read: interactive cards]"
