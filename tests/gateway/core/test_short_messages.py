from agent.quota import Volume
from gateway.core import shares
from tests.site import ADA, MEMBER
from tests.waiting import until


async def test_one_person_cannot_fill_the_store_with_short_messages(site, telegram, monkeypatch):
    monkeypatch.setattr(Volume, "spare", 60_000)
    monkeypatch.setattr(shares, "_LEAST_SPARE", 0)
    gateway = await site.start()
    await until(lambda: gateway.store_watch.spare_bytes == 60_000)

    for _ in range(5):
        assert await site.ask(MEMBER, "Hello") == "echo: Hello"

    assert "come back tomorrow" in await site.ask(MEMBER, "Hello")
    assert "You today" in await site.ask(MEMBER, "/usage")
    assert await site.ask(ADA, "Hello") == "echo: Hello"
