"""Pages show what people wrote and were really sent, and not the model's history."""

from agent.messages import Message
from gateway.features.history.compaction import open_session
from tests.admin import ADMIN
from tests.fakes.model import Failure, Reply
from tests.fakes.platform import Upload
from tests.gateway.features.tools.obedient import do, workspace
from tests.gateway.web.console.browsing import banner, chat_in, reply, say, texts, visit
from tests.site import ADA, MEMBER
from tests.waiting import until

WORDS = ".said .text"
BUBBLES = ".bubble:not(#draft)"


def no_boasts(answer, context):
    return "You did not." if "I have sent" in answer else None


async def open_reference(tab, apology):
    page = await tab(ADMIN)
    await page.get_by_role("searchbox").fill(apology)
    await page.keyboard.press("Enter")
    await page.get_by_role("heading", name="What was said").wait_for()
    return page


async def test_a_failed_message_shows_its_question_its_call_and_its_apology(site, tab, model):
    await site.start()
    await site.ask(ADA, "Before")
    model.will(Failure(401, "Incorrect API key."))
    apology = await site.ask(ADA, "What is the plan?", fails=True)
    assert await site.ask(ADA, "Hello again") == "echo: Hello again"

    page = await open_reference(tab, apology)

    assert await texts(page, WORDS) == ["What is the plan?", apology]
    assert "Model calls 1 tool calls: 0" in await texts(page, ".figure")
    assert (await texts(page, ".path td.lead"))[2:] == ["Model openai/fake-model failed", "Failed"]


async def test_a_message_that_the_provider_rejects_keeps_its_words(site, tab, model):
    await site.start()
    model.will(Failure(400, "The prompt was refused."))
    apology = await site.ask(MEMBER, "Something odd", fails=True)

    page = await open_reference(tab, apology)
    assert await texts(page, WORDS) == ["Something odd", apology]

    await page.get_by_role("link", name="Conversations").click()
    await page.get_by_role("link", name="Person 1002 telegram:1002").click()
    await page.get_by_text("Private conversation").wait_for()
    assert await texts(page, WORDS) == ["Something odd", apology]


async def test_a_message_that_a_spent_budget_refuses_is_among_the_problems(site, tab):
    site.tenant["budget"] = {"daily_tokens": 0}
    await site.start()
    refusal = await site.ask(MEMBER, "Hello")
    await site.drain()
    page = await visit(tab, "/t/acme/messages")

    await page.get_by_role("link", name="Only problems").click()
    await page.get_by_role("link", name="Show all").wait_for()
    assert (await texts(page, "td"))[1].startswith("refused A budget is spent")
    await page.get_by_role("link", name="telegram:1002").click()

    await page.get_by_role("heading", name="What was said").wait_for()
    assert (await texts(page, ".figure strong"))[::3] == ["Refused", "0"]
    assert await texts(page, WORDS) == ["Hello", refusal]
    assert "max_budget_usd" not in await page.content()


async def test_a_conversation_is_what_the_platform_carried(site, tab, model, telegram):
    site.tenant["lints"] = [f"{__name__}:no_boasts"]
    await site.start()
    model.will("I have sent the email.", "<think>Oh.</think>I **cannot** send email.")
    await site.ask(ADA, "Email Bob")
    await site.ask(ADA, "/status")
    await site.ask(ADA, "Read this", file=Upload("menu.txt", "text/plain", b"Quince tart"))
    await site.drain()
    telegram.fail(403)
    await telegram.say(telegram.user(ADA), "Blocked")
    await until(lambda: site.gateway.store.outboxes.dead("acme"))

    page = await visit(tab, "/t/acme/conversations/person:ada")

    sent = [" ".join(each.split()) for each in telegram.replies(telegram.user(ADA))]
    assert sent[0] == "I cannot send email."
    assert (await texts(page, ".assistant .text"))[::-1] == [*sent, "echo: Blocked"]
    assert await texts(page, ".user .text") == ["Blocked", "Read this", "/status", "Email Bob"]
    assert await texts(page, ".file") == ["menu.txt"]
    assert "not delivered: " in (await texts(page, ".assistant header"))[0]
    assert "I have sent the email." not in await page.content()
    await page.get_by_role("link", name="The model's history").click()
    await page.get_by_text("I have sent the email.").wait_for()


async def test_a_huge_answer_shows_as_its_start_and_a_file(site, tab, model, telegram):
    await site.start()
    model.will_say("\n\n".join(f"Part {number}: " + "x" * 900 for number in range(60)))
    await site.ask(ADA, "Tell me everything")
    await site.drain()
    (start,) = [each for each in telegram.replies(telegram.user(ADA)) if "Part" in each]

    page = await visit(tab, "/t/acme/conversations/person:ada")

    assert await texts(page, ".assistant .text") == [" ".join(start.split())]
    await page.get_by_text("The whole went as a file").click()
    assert "Part 59" in await page.inner_text("pre")


async def test_a_reply_that_dies_half_way_says_what_is_missing(site, tab, model, telegram):
    await site.start()
    channel = site.gateway.bots.get("acme", "telegram").channel
    send_reply = channel.send_reply

    async def blocked_after_one(*arguments):
        try:
            return await send_reply(*arguments)
        finally:
            telegram.fail(403)

    channel.send_reply = blocked_after_one
    model.will_say(f"Start {'x' * 3000}\n\nEnd {'y' * 3000}")
    assert "End" not in await site.ask(ADA, "Tell me")
    await site.drain()

    page = await visit(tab, "/t/acme/dead-letters")
    await page.get_by_text("Only this is missing").click()
    assert await texts(page, "details[open] pre") == [f"End {'y' * 3000}"]
    await page.get_by_role("button", name="Resend").click()
    await banner(page, "Being sent again")
    await site.drain()

    await page.goto("/t/acme/conversations/person:ada")
    assert "part of it is not delivered: " in (await texts(page, ".assistant header"))[0]


async def test_what_is_older_than_its_transcript_comes_from_the_history(site, tab):
    gateway = await site.start()
    said = [("user", "Old", ""), ("assistant", "Draft", ""), ("user", "Again", "lint")]
    old = [Message(role=role, content=text, origin=origin) for role, text, origin in said]
    old.append(Message(role="assistant", content="Old answer"))
    await open_session(gateway.store, "acme", "person:console").append(old)
    page = await chat_in(tab)
    await say(page, "New")
    await reply(page, "echo: New")

    await page.reload()
    assert await texts(page, BUBBLES) == ["Old", "Old answer", "New", "echo: New"]

    await page.goto("/t/acme/conversations/person:console")
    new, answer, caveat, *older = await texts(page, f"{WORDS}, .divider")
    assert [new, answer, *older] == ["New", "echo: New", "Old", "Old answer"]
    assert "may differ from what was sent" in caveat


async def test_the_chat_is_the_same_after_a_reload(site, tab, model):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    (folder := workspace(site, "person:console")).mkdir(parents=True)
    (folder / "report.txt").write_text("All is well")
    page = await chat_in(tab)
    await say(page, do("send_file", path="report.txt"))
    await reply(page, "is on its way")
    await say(page, do("write", path="note", content="hello"))
    await reply(page, "Approval needed")
    model.will(Failure(400, "The prompt was refused."))
    await say(page, "Something odd")
    await reply(page, "Sorry")
    before = await texts(page, BUBBLES)

    await page.reload()

    assert await texts(page, BUBBLES) == before
    assert len(before) == 7
    async with page.expect_download() as saving:
        await page.get_by_role("link", name="report.txt").click()
    assert (await (await saving.value).path()).read_text() == "All is well"
    await page.get_by_role("button", name="Approve").dblclick()
    await reply(page, "Wrote 5 bytes")
    after = await texts(page, BUBBLES)
    await page.reload()
    assert await texts(page, BUBBLES) == after
    assert len(after) == 9
    assert await page.get_by_role("button", name="Approve").count() == 0


async def test_a_reload_during_a_turn_keeps_the_question_and_the_draft(site, tab, model):
    await site.start()
    page = await chat_in(tab)
    model.hold()
    model.will(Reply("At noon."))
    await say(page, "When is lunch?")
    await until(lambda: model.requests)
    await page.get_by_label("Message", exact=True).fill("And dinner")

    await page.reload()

    await page.locator("#draft").wait_for()
    assert await texts(page, BUBBLES) == ["When is lunch?"]
    assert await page.get_by_label("Message", exact=True).input_value() == "And dinner"
    model.release()
    await reply(page, "At noon.")
    assert await texts(page, BUBBLES) == ["When is lunch?", "At noon."]
