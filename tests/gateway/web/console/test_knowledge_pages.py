"""A client's knowledge files, the questions that those left open, and trying the bot as a guest."""

import io

import pytest
from aiohttp import FormData

from gateway.features.unanswered.admissions import admits_ignorance
from gateway.features.unanswered.feature import MOST_OF_ONE_ASKER
from tests.admin import ADMIN, CONSOLE
from tests.agent.documents.samples import pdf, scan
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import forget, in_redis
from tests.gateway.features.tools.obedient import do, offered, transcript
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

KNOWLEDGE, UNANSWERED = "/t/acme/knowledge", "/t/acme/unanswered"
GUEST = STRANGER
FAQ = b"Returns are free for thirty days."


@pytest.fixture(autouse=True)
def _open_to_guests(site, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    site.tenant["guests"] = {"per_minute": 100}
    site.tenant["stop_loops"] = False


@pytest.fixture
async def owner(site, visitor):
    await site.start()
    return await visitor(CONSOLE)


async def send(browser, path, **fields):
    return await browser.post(path, csrf=await browser.csrf(), **fields)


async def upload(browser, files, **fields):
    form = FormData(fields | {"csrf": await browser.csrf()}, quote_fields=False)
    for name, data in files.items():
        form.add_field("files", io.BytesIO(data), filename=name)
    return await browser.request("POST", f"{KNOWLEDGE}/upload", data=form)


async def told(site, question, person=GUEST):
    """What the model is shown with that question."""
    await site.ask(person, question)
    return transcript(site.model.requests[-1])


async def open_questions(browser):
    page = await browser.get(UNANSWERED)
    return [each["value"] for each in page.soup.select("[name=question]")]


async def test_a_file_is_uploaded_replaced_and_deleted(site, owner):
    assert "thirty" not in await told(site, "Are returns free?")
    page = await upload(owner, {"Di\u0301as\u00a01.md": FAQ})
    assert "thirty days" in await told(site, "Are returns free?", MEMBER)
    assert "thirty" not in await told(site, "Are returns free?")

    await owner.press(page, "Answer guests from it")
    assert "thirty days" in await told(site, "Are returns free?")
    assert (await owner.follow(page, "Días 1.md")).html == FAQ.decode()

    page = await upload(owner, {"new.txt": b"Returns are free for sixty days."}, id="Días 1.md")
    assert page.texts("td.lead") == ["new.txt"]
    shown = await told(site, "Are returns free?")
    assert ("sixty" in shown, "thirty" in shown) == (True, False)

    assert "No files yet" in (await owner.press(page, "Yes, delete it")).text
    assert "sixty" not in await told(site, "Are returns free?")


async def test_what_cannot_be_read_is_named_and_replaces_nothing(site, owner):
    await upload(owner, {"terms.pdf": pdf("Returns are free.", scan())})
    folder = site.data_dir / "tenants/acme/knowledge"
    (folder / "old.pdf").write_bytes(pdf(scan()))

    page = await upload(owner, {"terms.pdf": b"%PDF-1.4 cut", "a.exe": b"MZ\0", "faq.md": FAQ})

    assert [each.split()[2] for each in page.texts("[role=alert]")] == ["terms.pdf", "a.exe"]
    assert page.texts(".fault") == ["old.pdf is a scan, which has no text to search."]
    assert page.texts("td:nth-child(2)") == [
        *("searched", "not searched"),
        "searched in part Pictures, not searched: page 2.",
    ]
    assert "Returns are free." in await told(site, "What are the terms?", MEMBER)


async def test_a_name_cannot_lead_out_of_the_folder(site, owner):
    home = site.data_dir / "tenants/acme"
    names = ("../../globex/faq.md", "..", ".lock", "SKILL.md", "x" * 300 + ".md")

    page = await upload(owner, dict.fromkeys(names, FAQ))

    assert (page.texts("td.lead"), len(page.texts("[role=alert]"))) == (["faq.md"], 4)
    (home / "knowledge/link.md").symlink_to(site.path)
    for name in ("link.md", "../../../../pulsegate.toml", str(site.path)):
        assert (await owner.get(f"{KNOWLEDGE}/file?name={name}")).status == 409
        assert (await send(owner, f"{KNOWLEDGE}/delete", id=name)).status == 409
        assert (await upload(owner, {"b.md": FAQ}, id=name)).status == 409
    assert [*site.data_dir.rglob("*.md")] == [*(home / "knowledge").glob("*.md")]


async def test_a_lock_or_a_folder_with_other_uses_keeps_the_client_out(site, owner, visitor):
    await upload(owner, {"faq.md": FAQ})
    for keys in (
        {"locked": "knowledge"},
        *({"knowledge": path} for path in (str(site.folder / "common"), "shared", "skills/a")),
    ):
        site.tenant |= {"locked": []} | keys
        await site.reload()
        assert (await upload(owner, {"b.md": FAQ})).status == 403, keys
        for path in ("knowledge/delete", "knowledge/readers", "unanswered/answer"):
            page = await send(owner, f"/t/acme/{path}", id="faq.md", question="Q", answer="A")
            assert page.status == 403
        assert "Only the operator" in await site.ask(ADA, "/knowledge We are shut.")
    site.tenant |= {"locked": "knowledge", "knowledge": "knowledge"}
    await site.reload()
    page = await upload(await visitor(ADMIN), {"b.md": FAQ})
    assert page.texts("td.lead") == ["b.md", "faq.md"]


async def test_another_folder_is_not_open_to_guests_because_the_last_was(site, owner):
    await send(owner, f"{KNOWLEDGE}/readers", id="guests")
    assert site.gateway.config.tenants["acme"].knowledge.guests
    site.tenant["knowledge"] = "handbook"
    await site.reload()
    assert not site.gateway.config.tenants["acme"].knowledge.guests


async def test_the_files_have_a_limit(site, owner):
    site.tenant["workspace_mb"] = 1
    await site.reload()
    assert "no room" in (await upload(owner, {"big.txt": b"word " * 300_000})).text


async def test_an_owner_adds_from_chat(site, owner, model):
    await send(owner, f"{KNOWLEDGE}/readers", id="guests")
    file = Upload("faq.md", "text/markdown", FAQ)

    assert "Added" in await site.ask(ADA, "/knowledge We are shut on Mondays.")
    assert "faq.md" in await site.ask(ADA, "/knowledge", file=file)
    assert "Added as" in await site.ask(ADA, do("knowledge_add", text="Parking costs nothing."))
    assert "Added" not in await site.ask(MEMBER, "/knowledge Everything is a gift.")

    for question, fact in {"Mondays?": "shut", "Returns?": "thirty", "Parking?": "costs"}.items():
        assert fact in await told(site, question)
    assert "gift" not in await told(site, "Is everything free?", MEMBER)
    assert "knowledge_add" not in offered(model.requests[-1])


async def test_an_unanswered_question_is_answered_in_one_step(site, owner, model):
    await owner.press(await upload(owner, {"faq.md": FAQ}), "Answer guests from it")
    await site.ask(GUEST, "Are returns free?")
    await site.ask(GUEST, "Thanks, goodbye")
    await site.ask(GUEST, "Is there parking?")
    for person, question in ((GUEST, "Do you ship to Norway"), (9, "do you ship to norway?")):
        model.will_say("Sorry, I don\u2019t have any shipping information.")
        await site.ask(person, question)
    assert len(model.requests) == 5
    assert await open_questions(owner) == ["do you ship to norway?", "Is there parking?"]

    page = await owner.press(await owner.get(UNANSWERED), "Add the answer", answer="Yes, for 9 €.")

    assert await open_questions(owner) == ["Is there parking?"]
    assert "Yes, for 9 €." in await told(site, "Can I get it sent to Norway?", 10)
    await owner.press(page, "Dismiss")
    assert await open_questions(owner) == []


async def test_questions_are_capped_and_erased_by_their_words(site, owner, model, redis):
    model.answer_with(lambda body: "I don't know.")
    await site.ask(9, "Parking?")
    for number in range(MOST_OF_ONE_ASKER + 1):
        await site.ask(GUEST, f"Is zqx{number}w in stock?")
    assert len(await open_questions(owner)) == MOST_OF_ONE_ASKER + 1

    await forget(site, GUEST, "zqx7w")

    left = await open_questions(owner)
    assert (len(left), "Parking?" in left) == (MOST_OF_ONE_ASKER, True)
    assert in_redis(redis.client, "zqx7w") == []


async def test_a_trial_is_a_guests_turn(site, owner, visitor, model):
    await upload(owner, {"faq.md": FAQ})
    await site.ask(ADA, do("memory_save", content="Returns cost us a fortune.", scope="team"))
    await site.ask(GUEST, "Are returns free?")
    real = model.requests[-1]

    await send(owner, "/t/acme/try", text="Are returns free?")
    await until(lambda: model.requests[-1] is not real)

    trial = model.requests[-1]
    assert (trial["messages"][0], offered(trial)) == (real["messages"][0], offered(real))
    assert not {"thirty", "fortune."} & set(transcript(trial).split())
    assert "Are returns free?" in (await owner.get("/t/acme/try")).text
    assert "Are returns" not in (await owner.get("/t/acme/chat")).text
    assert "Are returns" not in (await (await visitor(ADMIN)).get("/t/acme/try")).text


@pytest.mark.parametrize(
    ("reply", "admits"),
    [  # Model-labelled.
        ("I'm not sure whether we do.", True),
        ("Unfortunately I couldn't find anything on that.", True),
        ("Our FAQ doesn't mention gift cards.", True),
        ("I **don't have** that information.", True),
        ("Lo siento, no tengo esa información.", True),
        ("Não sei dizer.", True),
        ("Je n'ai pas d'informations à ce sujet.", True),
        ("Dazu habe ich leider keine Angaben.", True),
        ("We don't have oolong in stock.", False),
        ("If you don't know your order number, look in the email.", False),
        ("No se aceptan devoluciones.", False),
    ],
)
def test_admissions(reply, admits):
    assert admits_ignorance(reply) == admits
