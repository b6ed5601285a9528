"""The pages that say what happened."""

import csv
import io
from datetime import timedelta

import pytest

from agent.messages import Message
from agent.sessions.session import Session
from gateway.core.budget.accounts import today
from gateway.ids import SessionId
from gateway.records import NOBODY, Entry
from gateway.store.change import Change
from gateway.store.ledger import RedisLedger
from tests.admin import ADMIN, CONSOLE
from tests.fakes.model import Failure
from tests.gateway.features.tools.obedient import do
from tests.gateway.web.console.visitors import bury, spend
from tests.site import ADA, MEMBER


async def test_tenants_in_trouble_come_first_and_all_can_be_paged_and_found(
    site, visitor, telegram
):
    site.tables["tenants"] |= {f"a{number:02}": {} for number in range(60)}
    telegram.revoked = True
    await site.start()
    operator = await visitor(ADMIN)

    first = await operator.get("/")
    second = await operator.follow(first, "Next")

    names = first.texts("td.lead") + second.texts("td.lead")
    assert names == ["acme", *(f"a{number:02}" for number in range(60)), "globex"]
    assert first.texts(".pill.bad") == ["telegram"]
    assert "token" in first.texts(".fault")[0]
    assert (await operator.get("/?q=GLO")).texts("td.lead") == ["globex"]
    assert (await operator.get("/?q=telegram")).texts("td.lead") == ["acme"]


async def test_a_tenant_that_has_spent_its_budget_is_marked_and_comes_first(site, visitor):
    site.tables["tenants"]["globex"]["budget"] = {"daily_tokens": 0}
    await site.start()

    page = await (await visitor(ADMIN)).get("/")

    assert page.texts("td.lead") == ["globex", "acme"]
    assert page.texts(".pill.bad") == ["budget spent"]


async def test_a_messages_path_shows_its_calls_timings_and_cost(site, visitor):
    gateway = await site.start()
    await site.ask(ADA, "Before")
    await site.ask(ADA, do("read", path="plans.txt"))
    await site.ask(ADA, "After")
    await site.drain()
    reference = (await gateway.store.reports.recent("acme", 3))[1].reference

    page = await (await visitor(ADMIN)).get(f"/?q={reference}")

    assert page.texts(".path td.lead") == [
        *("Stored", "Waited for a worker", "Model openai/fake-model", "Tool read error"),
        *("Model openai/fake-model", "Turn saved", "Sent and delivered"),
    ]
    assert "Cost $0.0400 240 tokens" in page.texts(".figure")
    assert all(took.endswith("s") for took in page.texts(".path td:nth-child(3)")[1:])
    assert '{"path": "plans.txt"}' in page.texts("pre")
    assert "Before" not in page.text
    assert "After" not in page.text


async def test_a_path_begins_with_storing_though_the_workers_clock_is_behind(site, visitor, redis):
    gateway = await site.start()
    await site.ask(ADA, "Hello")
    (trace,) = await gateway.store.reports.recent("acme", 1)
    redis.client.hincrby(f"pg:message:{trace.reference}", "started_at", -60_000)

    page = await (await visitor(ADMIN)).get(f"/?q={trace.reference}")

    assert page.texts(".path td.lead")[:2] == ["Stored", "Waited for a worker"]


async def test_a_failed_message_is_found_and_says_why(site, visitor, model):
    await site.start()
    await site.ask(MEMBER, "Hello")
    model.will(Failure(400, "The prompt was refused."))
    await site.ask(ADA, "Hello", fails=True)
    client = await visitor(CONSOLE)

    problems = await client.follow(await client.get("/t/acme/messages"), "Only problems")

    assert problems.texts("td.lead") == ["ada telegram:1001"]
    assert (
        "The prompt was refused."
        in (await client.follow(problems, "ada telegram:1001")).texts(".banner")[0]
    )
    assert len((await client.get("/t/acme/messages?q=ada")).texts("td.lead")) == 1


async def test_conversations_are_newest_first_and_searchable(site, visitor, telegram):
    await site.start()
    await site.ask(ADA, "First")
    await site.ask(ADA, "/help")
    await site.ask(MEMBER, "In the room", room=telegram.room(1), thread=telegram.thread(1))
    client = await visitor(CONSOLE)

    listed = await client.get("/t/acme/conversations")

    assert listed.texts("td .pill") == ["group", "private"]
    assert listed.texts("td.words")[1].startswith("Write to me")
    room = await client.follow(listed, listed.texts("td.lead")[0])
    assert "In the room" in room.text
    assert (await client.get("/t/acme/conversations?q=ADA")).texts("td.lead") == ["ada"]
    assert "Nothing matches" in (await client.get("/t/acme/conversations?q=*[%5C?")).text


async def test_every_conversation_is_on_some_page(site, visitor):
    store = (await site.start()).store
    for number in range(55):
        session = SessionId.of_person(f"telegram:{number}")
        note = Entry(kind="note", tenant="acme", session=session, actor=NOBODY, text="Hello")
        await store.commit(Change().post(note))
    await site.drain()
    client = await visitor(CONSOLE)

    first = await client.get("/t/acme/conversations")
    second = await client.follow(first, "Next")

    assert len({*first.texts("td.lead"), *second.texts("td.lead")}) == 55
    assert second.find("a", "Next") is None


async def test_a_history_is_paged_back_into_its_archive(site, visitor):
    ledger = RedisLedger((await site.start()).store, "acme", "person:ada")
    history = Session(ledger, tenant="acme", name="person:ada")
    for number in range(80):
        question = Message(role="user", content=f"Question {number}")
        await history.append([question, Message(role="assistant", content="Answer")])
        if number == 59:
            summary = Message(role="user", origin="summary", content="They asked a lot.")
            await history.commit(history.seal_summary(summary, [question]))
    await ledger.archive()
    assert list(site.data_dir.rglob("*.rows"))
    client = await visitor(CONSOLE)

    pages = [await client.get("/t/acme/conversations/person:ada")]
    while pages[-1].find("a", "Older"):
        pages.append(await client.follow(pages[-1], "Older"))

    asked = [text for page in pages for text in page.texts(".user .text")]
    assert asked == [f"Question {number}" for number in reversed(range(80))]
    assert "They asked a lot." in pages[0].text
    assert (await client.follow(pages[1], "Newer")).text == pages[0].text


async def test_spend_is_charted_by_day_and_summed_by_tenant(site, visitor):
    await site.start()
    await spend(
        site,
        ("acme", 0, "ada", 1),
        ("acme", 3, "max", 2),
        ("globex", 3, "", 2),
        ("acme", 45, "", 9),
    )
    operator = await visitor(ADMIN)

    everyone, acme = await operator.get("/spend"), await operator.get("/t/acme/spend")

    assert everyone.texts("tr:has(td)") == [
        "acme 2 200 40 0% $0.00 $3.00",
        "globex 1 100 20 0% $0.00 $2.00",
    ]
    assert [bar["height"] for bar in everyone.soup.select(".chart rect")] == ["50.0%"] * 2 + [
        "25.0%"
    ]
    assert acme.texts("tr:has(td)")[-2:] == [
        "max 1 100 20 0% $0.00 $2.00",
        "ada 1 100 20 0% $0.00 $1.00",
    ]
    month = today(site.gateway.config.tenants["acme"]) - timedelta(45)
    assert "$9.00" in (await operator.get(f"/t/acme/spend?month={month:%Y-%m}")).text


async def test_a_name_is_no_formula_in_the_csv(site, visitor):
    await site.start()
    await spend(site, ("acme", 0, '=HYPERLINK("x"),\n1', 1.5))

    file = await (await visitor(CONSOLE)).get("/t/acme/spend.csv?by=person")

    (row,) = csv.DictReader(io.StringIO(file.html.removeprefix("\ufeff")))
    assert (row["person"], float(row["usd"])) == ('\'=HYPERLINK("x"),\n1', 1.5)
    assert file.headers["Content-Disposition"].startswith("attachment")


async def test_a_renamed_tenant_and_person_go_by_their_new_names(site, visitor):
    await site.start()
    await site.ask(ADA, "Hello")
    await site.stop()
    for table in (site.tenant["people"], site.tenant["api_tokens"]):
        table["adele"] = table.pop("ada")
    site.tables["tenants"]["zenith"] = site.tables["tenants"].pop("acme")
    await site.start()
    operator = await visitor(ADMIN)

    tenant = await operator.follow(await operator.get("/"), "zenith")
    listed = await operator.get("/t/zenith/conversations?q=adele")
    conversation = await operator.follow(listed, "adele")

    assert tenant.texts("td.lead") == ["adele telegram:1001"]
    assert conversation.texts(".said .text") == ["Hello", "echo: Hello"]
    assert "acme" not in tenant.html + conversation.html
    assert (await operator.get("/t/acme/")).status == 404


async def test_a_transcript_is_paged_with_its_history_and_no_line_is_lost(site, visitor):
    await site.start()
    for number in range(40):
        await site.ask(ADA, f"Question {number}")
    client = await visitor(CONSOLE)

    pages = [await client.get("/t/acme/conversations/person:ada")]
    while pages[-1].find("a", "Older"):
        pages.append(await client.follow(pages[-1], "Older"))

    said = sorted(text for page in pages for text in page.texts(".said .text"))
    assert len(pages) > 1
    assert said == sorted(f"{echo}Question {n}" for n in range(40) for echo in ("", "echo: "))


async def test_a_dead_letter_shows_no_secret(site, visitor, telegram):
    await site.start()
    await bury(site, f"The token is {telegram.token}")

    page = await (await visitor(CONSOLE)).get("/t/acme/dead-letters")

    assert "The token is [masked-secret]" in page.text
    assert telegram.token not in page.html


async def test_every_empty_page_says_what_to_do(site, visitor):
    await site.start()
    client = await visitor(CONSOLE)

    for link in (await client.get("/")).soup.select("aside nav a"):
        page = await client.get(link["href"])
        assert page.texts(".empty p") or page.soup.textarea, link["href"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("messages?page=-1", 200),
        ("conversations?page=99999999999", 200),
        (f"conversations?page={'9' * 5000}", 200),
        ("conversations?q=%ff%00%C3%9F", 200),
        ("spend?month=0001-01&unit=x", 200),
        ("spend?month=9999-12", 400),
        ("spend?month=March", 400),
        ("spend.csv?by=colour", 400),
        ("messages/%ff", 404),
        ("heartbeats/none", 404),
        ("chat/files/none", 404),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_mistyped_address_gets_a_page(site, visitor, path, status):
    await site.start()

    page = await (await visitor(CONSOLE)).get(f"/t/acme/{path}")

    assert (page.status, len(page.texts("h1"))) == (status, 1)
