"""What a Slack message holds besides its typed text."""

import pytest

from channels.errors import Unreadable
from tests.fakes.platform import Upload
from tests.fakes.slack_api import BOT

ADA, BO, ROOM = "U00000001", "U00000002", "C00000001"


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


def plain(words):
    return {"type": "plain_text", "text": words}


def raw(words):
    return {"type": "raw_text", "text": words}


LOG = {"type": "link", "url": "https://ci.example/7"}
BOXES = {
    "type": "checkboxes",
    "options": [{"text": plain("Backup")}, {"text": plain("Deploy")}],
    "initial_options": [{"text": plain("Backup")}],
}
EMAIL = {
    "id": "F1",
    "mode": "email",
    "mimetype": "text/html",
    "subject": "Invoice",
    "from": [{"address": "bo@a.example", "original": "Bo <bo@a.example>"}],
    "to": [{"address": "ada@a.example"}],
    "headers": {"date": "Mon, 2 Mar 2026 09:30:00 +0100"},
    "attachments": [{"filename": "may_1.pdf"}],
}
DRIVE = {"id": "F1", "is_external": True, "title": "Plan", "url_private": "https://a.example/1"}
MESSAGES = {
    "empty cells": (
        {"blocks": [{"type": "table", "rows": [[raw("A"), rich(), None, raw(""), raw("E")]]}]},
        "| A |  |  |  | E |",
    ),
    "a link that the summary lacks": (
        {"text": "Failed", "blocks": [rich({"type": "text", "text": "Failed "}, LOG)]},
        "Failed\nFailed https://ci.example/7",
    ),
    "a typed link": ({"text": "<https://ci.example/7>", "blocks": [rich(LOG)]}, LOG["url"]),
    "comparisons": (
        {"blocks": [{"type": "header", "text": plain("free <5% and load >8")}]},
        "free <5% and load >8",
    ),
    "ticked boxes": (
        {"blocks": [{"type": "actions", "elements": [BOXES]}]},
        "Backup\nDeploy\n[Chosen: Backup]",
    ),
    "a chart under a title": (
        {"blocks": [{"type": "data_visualization", "title": "Sales", "chart": {"type": "pie"}}]},
        "Sales\n[Not read: chart]",
    ),
    "half-filled fields": (
        {
            "attachments": [
                {"fields": [{"title": None, "value": "db-3"}, {"title": "N", "value": 0}]}
            ]
        },
        "db-3\nN: 0",
    ),
    "a shared message with no blocks": (
        {"attachments": [{"is_share": True, "text": "Hi", "message_blocks": [{"message": {}}]}]},
        "[Forwarded]\nHi",
    ),
    "an attachment of the future": (
        {"attachments": [{"title": "Bug 7", "orb": {"size": 1}}]},
        "Bug 7\n[Not read: orb]",
    ),
    "a field of the future": ({"text": "See", "orb": {"size": 1}}, "See\n[Not read: orb]"),
    "email": (
        {"files": [EMAIL]},
        "[Email: Invoice, from Bo <bo@a.example>, to ada@a.example, "
        "Mon, 2 Mar 2026 09:30:00 +0100]\n[Not read: may_1.pdf]",
    ),
    "a file kept elsewhere": ({"files": [DRIVE]}, "[Link: Plan (https://a.example/1)]"),
}


@pytest.mark.parametrize(("fields", "words"), MESSAGES.values(), ids=MESSAGES)
async def test_it_is_read_or_named(slack, host, fields, words):
    event = slack.write(ADA, "")
    event.payload["event"] |= fields
    await slack.redeliver(event)

    [message] = host.messages
    assert f"{message.text}\n{message.quoted}".strip() == words


@pytest.mark.parametrize(
    ("subtype", "heading"),
    [("document_comment_root", "[Comment on a canvas]"), ("huddle_thread", "[Huddle]")],
)
async def test_a_thread_has_its_start_and_others_reactions(slack, host, subtype, heading):
    start = slack.write(BO, "Ship on Friday", ROOM, mention=False).payload["event"]
    reactions = [
        {"name": "eyes", "count": 1, "users": [BOT]},
        {"name": "+1", "count": 2, "users": [ADA, BO]},
    ]
    start |= {"subtype": subtype, "reactions": reactions}
    await slack.say(ADA, "Agreed?", ROOM, start["ts"])

    [first] = await host.channel.thread_so_far(host.messages[0])
    assert (first.text, first.quoted) == (f"{heading}\nShip on Friday", "[Reactions: :+1: 2]")
    assert first.sender.is_bot


async def test_a_canvas_is_a_page_but_not_the_sign_in_page(slack, host):
    page = b'<div class="quip-canvas-content"><lnk href="https://a.example">Plan</lnk></div>'
    event = slack.write(ADA, "", file=Upload("Plan", "text/html", page))
    [file] = event.payload["event"]["files"]
    for each in (file, slack.files[file["id"]]):
        each |= {"mimetype": "application/vnd.slack-docs", "mode": "quip", "size": 9}
    await slack.redeliver(event)

    [canvas] = host.messages[0].attachments
    assert canvas.mime == "text/html"
    assert b'<a href="https://a.example">Plan</a>' in await host.channel.download(canvas, 100)
    slack.signed_out = True
    with pytest.raises(Unreadable, match="sign-in"):
        await host.channel.download(canvas, 100)
