"""An idle chat's files are away for a while, or lost for good."""

import pytest

from agent.messages import Message
from agent.sessions import LedgerError
from agent.sessions.rows import SUMMARY
from gateway.features.history.compaction import open_session
from gateway.store.ledger import RedisLedger, sessions_named
from tests.gateway.features.memory.remembering import (
    forget,
    holders,
    in_redis,
    loaded,
    obedient,
    prompt,
    stored,
    use,
)
from tests.site import ADA, MEMBER
from tests.waiting import until


def put_away(site):
    return RedisLedger(site.gateway.store, "acme", "person:ada").archive(whole=True)


@pytest.fixture
async def folder(site, model, telegram):
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    model.answer_with(obedient)
    gateway = await site.start()
    for fruit in ("figs", "plums"):
        await site.ask(ADA, f"I like {fruit}")
        await site.drain()
        await put_away(site)
    return gateway.store.history_dir("acme", "person:ada")


def take_away(folder):
    """The latest file. Return what puts it back."""
    file = max(folder.glob("0*"))
    content = file.read_bytes()
    file.unlink()
    return lambda: file.write_bytes(content)


async def test_both_are_told_why_and_nothing_is_lost_by_waiting(site, model, telegram, folder):
    put_back = take_away(folder)

    assert "missing or damaged" in await site.ask(ADA, "Hello?", fails=True)

    (notice,) = await until(lambda: telegram.replies(telegram.user(MEMBER)))
    assert str(folder) in notice
    assert "pulsegate write-off person:ada --tenant acme" in notice
    put_back()
    await site.ask(ADA, "And now?")
    assert "plums" in prompt(model.requests[-1])


async def test_new_goes_on_and_the_files_still_count_when_they_are_back(site, model, folder):
    put_back = take_away(folder)

    await site.ask(ADA, "/new")

    await site.ask(ADA, "Afresh")
    assert "figs" not in prompt(model.requests[-1])
    assert "missing or damaged" in await site.ask(ADA, "/forget", fails=True)
    with pytest.raises(LedgerError):
        await put_away(site)
    put_back()
    assert (await stored(site))[::2] == ["I like figs", "I like plums", "Afresh"]


async def test_once_written_off_the_rest_can_be_used_and_erased(site, model, pulsegate, folder):
    take_away(folder)

    done = await pulsegate("write-off", "person:ada", "--config", site.path)

    assert "Gave up" in done.output
    await site.ask(ADA, "Back")
    assert "I like figs" in prompt(model.requests[-1])
    assert (await stored(site))[::2] == ["I like figs", "Back"]
    assert "I like figs" in await use(site, ADA, "search-session-memory", query="figs")
    await forget(site, ADA)
    again = await pulsegate("write-off", "person:ada", "--config", site.path)
    assert "Nothing is missing" in again.output
    assert (await pulsegate("write-off", "../nobody", "--config", site.path)).exit_code == 1


async def test_nothing_is_written_or_written_off_where_a_volume_should_be(site, redis, folder):
    await site.ask(MEMBER, "My first message")
    await site.drain()
    store = site.gateway.store
    (session,) = set(await store.reports.sessions("acme")) - {"person:ada"}
    volume = site.data_dir.rename(site.folder / "volume")

    for work in (
        RedisLedger(store, "acme", session).archive(whole=True),
        store.transcripts.archive("acme", session),
        RedisLedger(store, "acme", "person:ada").write_off(),
    ):
        with pytest.raises(LedgerError, match="not the data folder"):
            await work

    assert redis.client.exists(f"pg:ledger:acme/{session}", f"pg:transcript:acme/{session}") == 2
    assert not [*site.data_dir.rglob("*.rows")]
    assert [*volume.rglob("*.rows")]


async def test_what_redis_still_holds_is_not_written_off(site, redis, model, pulsegate, folder):
    await site.ask(ADA, "Back")
    await site.drain()
    take_away(folder)

    await pulsegate("write-off", "person:ada", "--config", site.path)

    assert (await stored(site))[::2] == ["I like figs", "I like plums", "Back"]
    await forget(site, ADA, "plums")
    assert not in_redis(redis.client, "plums")


async def test_what_is_written_off_leaves_the_index(site, pulsegate, folder):
    await use(site, ADA, "search-session-memory", query="nothing")
    await put_away(site)
    min(folder.glob("0*")).unlink()
    assert holders(site.folder / "cache", "I like figs")
    await pulsegate("write-off", "person:ada", "--config", site.path)

    await forget(site, ADA, "figs")

    assert not holders(site.folder, "I like figs")


@pytest.mark.parametrize("words", ["zqxnotes", "zqxkept"])
async def test_words_are_erased_from_what_repeats_lost_rows(
    site, redis, model, pulsegate, folder, words
):
    history = open_session(site.gateway.store, "acme", "person:ada")
    await site.ask(ADA, "I like zqxkept")
    await site.drain()
    kept = (await history.load())[-2:]
    summary = Message(role="user", origin=SUMMARY, content="They like zqxnotes")
    await history.commit(history.seal_summary(summary, kept))
    await history.ledger.archive()
    await site.gateway.store.transcripts.archive("acme", "person:ada")
    for file in folder.glob("*.rows"):
        file.unlink()
    await pulsegate("write-off", "person:ada", "--config", site.path)
    assert in_redis(redis.client, words)

    await forget(site, ADA, words)

    assert not in_redis(redis.client, words)


async def test_a_speaker_is_erased_from_a_summary_of_lost_rows(site, telegram, pulsegate, folder):
    await site.ask(ADA, "I like figs", room=telegram.room(1))
    await site.drain()
    store = site.gateway.store
    (room,) = await sessions_named(store, "acme", "room:")
    await (history := open_session(store, "acme", room)).load()
    summary = Message(role="user", origin=SUMMARY, content="Ada likes figs")
    await history.commit(history.seal_summary(summary, []))
    await history.ledger.archive()
    take_away(store.history_dir("acme", room))
    await pulsegate("write-off", room, "--config", site.path)

    await forget(site, ADA)

    assert not await loaded(site, room)
