import json

import pytest

from gateway.core.turns import previews
from tests.fakes.model import Failure, Reply, call, last_user_text, text_of
from tests.fakes.model_server import CONSTRAINTS, LEARNING
from tests.gateway.features.tools.obedient import do, heard, obey, offered, workspace
from tests.site import ADA


def no_prices(answer, context):
    return "Quote no price." if "$" in answer else None


async def test_a_blank_answer_is_sent_back_but_a_short_one_or_a_promise_is_not(site, model):
    await site.start()
    model.will(" ", "4", "I'll look into it.")

    assert await site.ask(ADA, "2+2?") == "4"
    assert await site.ask(ADA, "And more?") == "I'll look into it."
    assert len(model.requests) == 3


async def test_a_preview_that_a_lint_rejects_is_replaced(site, telegram, model, monkeypatch):
    monkeypatch.setattr(previews, "PREVIEW_AFTER", 0.05)
    site.tenant["lints"] = [f"{__name__}:no_prices"]
    await site.start()
    room = telegram.room(1)
    model.will(Reply("$5 " + "or so " * 20, pause=0.03), "Ask sales.")

    assert "$5" in await site.ask(ADA, "How much?", room=room)

    await heard(telegram, room, "Ask sales.")
    await site.drain()
    assert telegram.replies(room) == ["Ask sales."]


async def test_a_request_that_forbids_tools_runs_none(site, model):
    site.tenant["constraints"] = "lazy"
    model.attend_to(CONSTRAINTS)
    await site.start()
    model.will(call("write", path="note", content="x"), '{"forbid_tools": true}', "From memory.")

    assert await site.ask(ADA, "Answer without tools") == "From memory."
    assert not (workspace(site) / "note").exists()
    assert not offered(model.requests[-1])


async def test_a_claimed_file_must_be_written(site, model):
    site.tenant["constraints"] = "lazy"
    model.attend_to(CONSTRAINTS)
    await site.start()
    wanted = {"deliverables": [{"kind": "file", "path": "plan.md", "satisfied_by": "write"}]}
    model.will(call("read", path="."), json.dumps(wanted), "Saved it.")
    model.will(call("write", path="plan.md", content="1. Plan"), "Saved it now.")

    assert await site.ask(ADA, "Save a plan to plan.md") == "Saved it now."
    assert (workspace(site) / "plan.md").exists()


@pytest.fixture
def extracting(site, model):
    """Lazy extraction, with this reply to each call that extracts constraints."""
    site.tenant["constraints"] = "lazy"
    model.attend_to(CONSTRAINTS)
    asked = []

    def extracting(reply, otherwise=obey):
        def answer(body):
            if "forbid_tools" not in text_of(body["messages"][0]):
                return otherwise(body)
            asked.append(body)
            return reply

        model.answer_with(answer)
        return asked

    return extracting


@pytest.mark.parametrize(
    ("reply", "tries"),
    [
        ("Sure! I have saved your note.", 2),
        ('{"deliverables": "the note", "forbid_tools": "maybe"}', 2),
        (call("write", path="other", content="x"), 2),
        (Reply('{"forbid_tools": false, "deliv', finish="length"), 1),
        (Failure(400, "This request is not understood."), 1),
    ],
)
async def test_a_garbled_extraction_costs_a_chat_turn_nothing_else(site, extracting, reply, tries):
    asked = extracting(reply)
    await site.start()

    answer = await site.ask(ADA, do("write", path="note", content="hello"))

    assert answer.split("\n")[-1].strip() == "Wrote 5 bytes to note."
    assert [file.name for file in workspace(site).iterdir()] == ["note"]
    assert len(asked) == tries


@pytest.mark.parametrize(
    "reply",
    [
        'In the form {kind, path}:\n```json\n{"forbid_tools": true}\n```',
        '<think>Not {"forbid_tools": false}.</think>{"forbid_tools": true}',
        '{"constraints": {"forbid_tools": true}}',
        '{"forbid_tools": true, "deliverables": [{"kind": "poem", "path": null}]}',
    ],
)
async def test_a_ban_on_tools_holds_however_loosely_it_is_reported(site, extracting, reply):
    extracting(reply)
    await site.start()

    assert "forbids tools" in await site.ask(ADA, do("write", path="note", content="x"))


async def test_work_handed_to_a_task_is_not_demanded_of_the_chat_turn(site, telegram, extracting):
    def answer(body):
        if last_user_text(body) == "Write report.md in the background":
            starting = call("task_start", prompt=do("write", path="other.md", content="x"))
            return "On its way." if "Started task" in json.dumps(body) else starting
        return obey(body)

    extracting('{"deliverables": [{"kind": "file", "path": "report.md"}]}', answer)
    await site.start()

    await telegram.say(telegram.user(ADA), "Write report.md in the background")
    await site.drain()

    assert "On its way." in telegram.replies(telegram.user(ADA))


@pytest.fixture
async def defaults(site):
    site.model.attend_to(LEARNING, CONSTRAINTS)
    await site.start()
    return site


async def test_by_default_a_turn_with_tools_makes_no_call_of_ours(defaults, model):
    model.will(call("write", path="note", content="x"), "I have saved it.")

    assert await defaults.ask(ADA, "Save x") == "I have saved it."
    assert len(model.requests) == 2


async def test_a_reminder_that_was_only_claimed_is_then_set(defaults, telegram, model):
    claim = "Done, I have set your reminder."
    model.will(claim, call("schedule", text="Tea", delay="1h", at=None, cron=None), claim)

    await defaults.ask(ADA, "Remind me of tea in an hour")
    await defaults.drain()

    assert telegram.replies(telegram.user(ADA)).count(claim) == 1
    assert len(model.requests) == 3
    assert "Tea" in await defaults.ask(ADA, "/schedules")


async def test_an_answer_beside_a_call_arrives(defaults, model):
    saving = [("memory_save", {"content": "Ada likes France."})]
    model.will(Reply("It is Paris.", calls=saving), "Noted.")

    assert await defaults.ask(ADA, "I like France. Its capital?") == "It is Paris.\n\nNoted."


async def test_a_cut_answer_arrives_whole_or_marked(defaults, model):
    model.will(Reply("One two thr", finish="length"), "ee.", *[Reply("La ", finish="length")] * 2)

    assert await defaults.ask(ADA, "Count") == "One two three."
    assert (await defaults.ask(ADA, "Sing")).startswith("La La\n\n[The answer was cut off")


async def test_a_call_written_as_text_runs(defaults, model):
    written = "<function=write><parameter=path>n</parameter><parameter=content>7</parameter>"
    model.will(f"I'll save that.\n{written}</function>", "It is in n.")

    assert await defaults.ask(ADA, "Save 7") == "It is in n."
    assert (workspace(defaults) / "n").read_text() == "7"


@pytest.mark.parametrize("hidden", ["<thinking>Paris.</thinking>", "[THINK]Paris.[/THINK]"])
async def test_an_answer_that_would_show_nothing_is_sent_back(defaults, model, hidden):
    model.will(hidden, "Paris.")

    assert await defaults.ask(ADA, "The capital?") == "Paris."
