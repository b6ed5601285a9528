"""What a turn is told is stored with it, told once, and erased with whatever it quotes."""

import pytest

from agent.messages import Message
from agent.sessions.erasure import texts_of
from gateway.core.personal_data import having
from gateway.features.memory.indexes import index_path
from tests.fakes.model import Reply, text_of
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    is_summary,
    obedient,
    prompt,
    stored,
    until_summarised,
    use,
)
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

DAY = 24 * 3600
SECRET = "zanzibar"
_HISTORY = ("ledger", "session")


@pytest.fixture(autouse=True)
def obedient_model(model):
    model.answer_with(lambda body: "They talked." if is_summary(body) else obedient(body))


async def remember(site, text, scope="person"):
    """Save a memory that no history quotes, and return its id."""
    saved = await use(site, ADA, "memory_save", content=text, scope=scope)
    await site.drain()
    await site.gateway.store.client.delete(*(f"pg:{kind}:acme/person:ada" for kind in _HISTORY))
    return saved.rstrip(".").split()[-1]


async def told(site, model, person=ADA, **where):
    await site.ask(person, "Where is the holiday?", **where)
    return prompt(model.requests[-1])


def in_ledgers(redis):
    return [key for key in in_redis(redis.client, SECRET) if key.startswith("pg:ledger")]


async def test_each_old_message_keeps_its_date_and_nothing_is_told_twice(site, model, clock):
    clock.move_to("2027-03-01 09:00:00+00:00")
    await site.start()
    await remember(site, f"The holiday is in {SECRET}")
    await told(site, model)
    clock.advance(DAY)

    shown = await told(site, model)

    texts = [text_of(message) for message in model.requests[-1]["messages"]]
    dated = [text for text in texts if "It is" in text or "Where" in text]
    assert [("03-01" in text, "03-02" in text) for text in dated[::2]] == [(1, 0), (0, 1)]
    assert dated[1::2] == ["Where is the holiday?"] * 2
    assert (shown.count(SECRET), shown.count("You are answering")) == (1, 1)


async def test_in_a_room_the_speaker_is_named_at_each_change(site, telegram, model):
    await site.start()

    for person in (ADA, MEMBER, ADA, ADA):
        shown = await told(site, model, person, room=telegram.room(1))

    assert shown.count("You are answering") == 3


async def test_a_corrected_memory_is_told_again(site, model):
    await site.start()
    saved = await remember(site, "The holiday is in Oslo", "team")
    await told(site, model, MEMBER)

    await use(site, ADA, "memory_update", id=saved, content="Off to Rome", scope="team")

    shown = await told(site, model, MEMBER)
    assert shown.index("in Oslo") < shown.index("Off to Rome")


async def test_a_deleted_memory_leaves_this_very_turn_and_the_history(site, model, redis):
    await site.start()
    saved = await remember(site, f"The holiday is in {SECRET}")
    assert SECRET in await told(site, model)

    assert "Deleted" in await use(site, ADA, "memory_delete", id=saved)

    assert SECRET not in prompt(model.requests[-1])
    assert "Where is the holiday?" in prompt(model.requests[-1])
    assert not in_ledgers(redis)


async def test_a_deleted_team_memory_leaves_every_idle_history(site, telegram, model, redis):
    await site.start()
    saved = await remember(site, f"The holiday is in {SECRET}", "team")
    assert SECRET in await told(site, model, MEMBER, room=telegram.room(1))
    assert SECRET in await told(site, model, MEMBER)
    await site.ask(MEMBER, "/new")
    await until(lambda: holders(site.data_dir / "tenants", SECRET))

    await use(site, ADA, "memory_delete", id=saved)
    await site.drain()

    assert not in_ledgers(redis)
    assert not holders(site.data_dir / "tenants", SECRET)
    assert "Where is the holiday?" in await stored(site, f"person:telegram:{telegram.user(MEMBER)}")


async def test_forgetting_words_reaches_notes_and_keeps_what_was_said(site, model, redis):
    await site.start()
    await remember(site, f"The holiday is in {SECRET}")
    await told(site, model)

    await forget(site, ADA, SECRET)

    assert not in_ledgers(redis)
    shown = await told(site, model)
    assert (SECRET in shown, shown.count("Where is the holiday?")) == (False, 2)


async def test_forgetting_words_reaches_reasoning(site, model, redis):
    site.tables["models"]["default"]["model"] = "openai/deepseek-reasoner"
    await site.start()
    model.will(Reply("Somewhere warm.", thinking=f"She once said {SECRET}."))
    await told(site, model)
    assert in_ledgers(redis)

    await forget(site, ADA, SECRET)

    assert not in_ledgers(redis)
    assert (await told(site, model)).count("Where is the holiday?") == 2


@pytest.mark.parametrize(
    ("kept", "is_found"),
    [
        ({"layout": [{"type": "thinking", "thinking": SECRET, "signature": "x"}]}, True),
        ({"layout": [{"type": "reasoning", "summary": [{"text": "In"}, {"text": SECRET}]}]}, True),
        ({"message": {"reasoning_details": [{"text": "In zanz"}, {"text": "ibar."}]}}, True),
        ({"layout": [{"type": "reasoning", "encrypted_content": f"a/{SECRET}+b"}]}, False),
    ],
)
def test_words_are_found_in_each_providers_reasoning_but_not_in_a_cipher(kept, is_found):
    texts = texts_of(Message(role="assistant", provider_data=kept))

    assert any(map(having(SECRET), texts)) == is_found


async def test_an_expired_memory_leaves_a_history_that_is_kept_longer(site, model, redis, clock):
    site.tenant["retention"] = {"memories": "10d"}
    await site.start()
    await remember(site, f"The holiday is in {SECRET}")
    await told(site, model)
    assert in_ledgers(redis)

    clock.advance(11 * DAY)

    await until(lambda: not in_ledgers(redis))
    assert "Where is the holiday?" in await stored(site)


async def test_a_summary_has_the_dates_and_no_memory_and_outlives_its_deletion(site, model):
    await site.start()
    saved = await remember(site, f"The holiday is in {SECRET}")
    for _ in range(6):
        await told(site, model)
    await site.ask(ADA, "/compact")
    await until_summarised(site)

    (summarising,) = map(prompt, filter(is_summary, model.requests))
    assert ("It is " in summarising, SECRET in summarising) == (True, False)
    assert SECRET in await told(site, model)
    await use(site, ADA, "memory_delete", id=saved)
    await site.drain()
    assert "They talked." in await told(site, model)


@pytest.fixture
def faq(site):
    site.tenant["knowledge"] = {"path": "faq"}
    (folder := site.data_dir / "tenants/acme/faq").mkdir(parents=True)
    (file := folder / "holiday.md").write_text(f"The holiday is in {SECRET}.")
    return file


@pytest.mark.parametrize("then", ["The holiday is in Oslo.", None])
async def test_a_passage_goes_when_its_file_changes_or_goes(site, model, faq, then):
    await site.start()
    assert SECRET in await told(site, model)

    faq.write_text(then) if then else faq.unlink()

    await until(lambda: not holders(index_path(site.gateway.config, "acme").parent, SECRET))

    assert SECRET not in await told(site, model)
    assert ("Oslo" in prompt(model.requests[-1])) == bool(then)
    assert SECRET not in str(await stored(site, notes=True))


async def test_a_guest_in_a_room_is_not_shown_a_members_notes(site, telegram, model, faq):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    room = telegram.room(1)
    await site.start()
    await remember(site, "The holiday budget is 900", "team")
    members = await told(site, model, MEMBER, room=room)

    guests = await told(site, model, STRANGER, room=room)

    assert (SECRET in members, "is 900" in members) == (True, True)
    assert (SECRET in guests, "is 900" in guests) == (False, False)
    assert guests.count("Where is the holiday?") == 2


async def test_a_secret_in_a_passage_is_neither_sent_nor_stored(site, telegram, model, faq):
    faq.write_text(f"The holiday bot has the token {telegram.token}")
    await site.start()

    shown = await told(site, model) + str(await stored(site, notes=True))

    assert "holiday bot" in shown
    assert telegram.token not in shown
