"""Nobody can use up what all share: each test has a loud tenant, and "acme" beside it."""

import asyncio
import itertools
import os
import socket
import threading
from zipfile import ZipFile

import pytest

from agent.messages import Media
from agent.quota import Held, Volume
from agent.shares import Party, charged_to
from agent.trees import walk
from gateway.app.event_loop import LOOK_UPS, THREADS, EventLoop
from gateway.core import store_watch
from tests.agent.mcp.test_tools import tiny
from tests.fakes.platform import Upload
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.tools.obedient import bash, do, heard, obey, transcript, workspace
from tests.hostile import litter, small_volume
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

GUEST, OPERATOR = 50, 9
NOTE = Upload("note.txt", "text/plain", b"Quince tart")


@pytest.fixture
def volume(tmp_path):
    """List it before `site`, so that it outlives the daemon."""
    with small_volume(tmp_path / "data", 100) as folder:
        yield folder


@pytest.fixture
async def loud(site):
    async with FakeTelegram(bot_id=99) as telegram:
        members = [telegram.user(number) for number in range(2, 40)]
        site.add_channel(telegram, "loud")["allow"] = [*members, "*"]
        site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(OPERATOR)}"}
        site.settings["drain"] = "1s"
        site.model.answer_with(obey)
        yield telegram
        await site.stop()


@pytest.fixture
def alert(monkeypatch):
    monkeypatch.setattr(store_watch, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(store_watch, "GRACE_SECONDS", 0.2)


def kept_files(site):
    found = site.data_dir.glob("tenants/*/sessions/*/assets/*")
    return [path.read_bytes() for path in found if "." not in path.name]


async def is_served(site):
    await site.ask(MEMBER, "See this", file=NOTE)
    return "Quince tart" in transcript(site.model.requests[-1])


async def test_a_command_cannot_fill_a_small_volume_and_its_files_can_be_erased(volume, site, loud):
    site.use_private_redis()
    daemon = await site.spawn()
    fill = bash("for f in a b c d e f; do head -c 100M /dev/zero >$f; done")

    for person in (ADA, MEMBER, ADA):
        await site.ask(person, fill, on=loud)

    assert "its share of the disk" in loud.replies(loud.user(ADA))[0]
    assert Volume.of(volume).spare > 40 << 20
    assert await is_served(site)
    erased = await site.run("erase", "ada", "--tenant", "loud", "--yes")
    assert erased.status == 0, erased.err
    assert not list((volume / "tenants/loud/workspaces").glob("*ada*"))
    assert "Redis exited" not in daemon.output


async def test_a_guests_files_stop_at_their_share(volume, site, loud):
    await site.start()
    for number in range(7):
        file = Upload(f"{number}.txt", "text/plain", (f"{number} " + "word " * 20).encode() * 30000)
        reply = await site.ask(GUEST, "", on=loud, file=file)
        await site.drain()

    assert "no room left" in reply
    assert 24 << 20 < Held.by(walk(volume / "tenants/loud")).bytes < 31 << 20
    assert await is_served(site)


async def test_what_the_agent_copies_or_indexes_stays_within_a_share(volume, site, loud):
    await site.start()
    await site.ask(ADA, bash("yes word | head -c 4M >big.txt"))
    assert "Added big.txt" in await site.ask(ADA, do("rag_ingest", path="big.txt"))
    with (volume / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, int(Volume.of(volume).spare) - (5 << 20))

    for call in ("rag_ingest", "send_file"):
        assert "its share of the disk" in await site.ask(ADA, do(call, path="big.txt"))
    assert "its share" in await site.ask(ADA, do("edit", path="big.txt", old_text="a", new_text=""))


async def test_knowledge_waits_for_room(volume, site, loud, telegram, monkeypatch):
    monkeypatch.setattr("gateway.features.memory.knowledge.LOOK_SECONDS", 0.1)
    (folder := volume / "tenants/acme/knowledge").mkdir(parents=True)
    (folder / "menu.txt").write_text("Dessert is quince tart.")
    with (volume / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, int(Volume.of(volume).spare))
    await site.start()
    await heard(telegram, telegram.user(OPERATOR), "menu.txt and the rest wait")

    (volume / "filler").unlink()

    async def is_found():
        return "quince" in await site.ask(ADA, do("rag_query", query="dessert"))

    await until(is_found)


@pytest.mark.parametrize("name", ["unknown.bin", "damaged.xlsx"])
async def test_a_refused_file_is_not_kept(site, loud, name):
    await site.start()
    file = Upload(name, "application/octet-stream", os.urandom(100_000))

    assert f"I could not read {name}" in await site.ask(GUEST, "", on=loud, file=file)
    await site.drain()
    kept = [path for path in site.data_dir.glob("tenants/loud/**/[!.]*") if path.is_file()]
    assert kept == []


async def test_a_file_is_not_kept_if_the_provider_refuses_its_message(site, model):
    await site.start()
    await site.ask(MEMBER, "Read this", file=NOTE)
    model.will_fail(400, "That is not allowed.")

    assert "Reference" in await site.ask(
        MEMBER, "And this", file=Upload("b.txt", "", b"Refused"), fails=True
    )
    await site.drain()
    assert kept_files(site) == [b"Quince tart"]


async def test_retention_finds_a_refused_file_that_an_earlier_version_kept(site, clock):
    site.tenant["retention"] = {"history": "30d"}
    gateway = await site.start()
    await site.ask(ADA, "Hello")
    assets = gateway.files.assets(gateway.config, "acme")
    await assets.keep("acme", "person:ada", Media(mime="", name="a.bin", data=b"Refused"))
    assert kept_files(site) == [b"Refused"]

    clock.advance(32 * 24 * 3600)

    await until(lambda: not list(site.data_dir.glob("tenants/*/sessions/*/assets/[!.]*")))


async def test_export_and_erasure_take_whatever_is_in_a_workspace(site, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").touch()
    await site.start()
    await site.ask(ADA, "Hello")
    litter(workspace(site), outside)

    exported = await site.run("export", "ada", "--output", "ada.zip")
    erased = await site.run("erase", "ada", "--yes")

    assert exported.status == 0, exported.err
    with ZipFile(tmp_path / "ada.zip") as archive:
        assert sum(name.endswith("bottom") for name in archive.namelist()) == 2
        assert sum(member.file_size for member in archive.infolist()) < 2 << 20
        assert archive.read(f"workspace/sparse/from byte {500 << 20}").rstrip(b"\0") == b"middle"
        assert archive.read("workspace/twins/7") == b"../twin"
        assert len(archive.read("workspace/twin")) == 1 << 20
    assert erased.status == 0, erased.err
    assert (workspace(site).exists(), (outside / "mine").exists()) == (False, True)


async def test_the_store_outlasts_a_full_volume_and_then_all_are_told_the_truth(
    volume, site, loud, telegram, alert
):
    site.use_private_redis()
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    operator = telegram.user(OPERATOR)
    await until(lambda: Held.by(walk(volume / "redis")).bytes > 1 << 20)
    with (volume / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, Volume.of(volume).free_bytes)

    await heard(telegram, operator, "only the store may use that")
    assert await site.ask(ADA, "/help")
    assert "4096 characters at most" in await site.ask(MEMBER, "long " * 1000)
    assert await site.get("/healthz") == 200

    with pytest.raises(Exception, match=r"[Cc]onnection|MISCONF"):
        await site.gateway.store.client.set("pg:flag:large", "x" * (5 << 20))
    await heard(telegram, operator, "The store is failing")
    assert await site.get("/healthz") == 503

    (volume / "filler").unlink()
    await heard(telegram, operator, "The store works again")
    assert await site.get("/healthz") == 200
    assert await is_served(site)


async def test_a_store_that_refuses_writes_is_reported_once(site, loud, telegram, redis, alert):
    await site.start()
    redis.client.config_set("maxmemory", 1)
    try:
        notice = await heard(telegram, telegram.user(OPERATOR), "The store is failing")
        statuses = await site.get("/healthz"), await site.get("/readyz")
    finally:
        redis.client.config_set("maxmemory", 0)

    await heard(telegram, telegram.user(OPERATOR), "The store works again")
    assert "maxmemory" in notice
    assert statuses == (503, 503)
    assert len(telegram.replies(telegram.user(OPERATOR))) == 2


async def test_one_tenants_hanging_server_leaves_places_for_anothers(site, loud):
    site.tables["tenant_defaults"] |= {"mcp": {"t": tiny()}, "tools": {"auto": ["mcp_*"]}}
    await site.start()
    for platform in (loud, site.platform):
        await site.ask(ADA, "Hello", on=platform)
    before = len(site.model.requests)
    for person in range(2, 38):
        await loud.say(loud.user(person), do("mcp_t_life", nap=600))
    await until(lambda: len(site.model.requests) == before + 36, 60)

    assert "result:" in (reply := await site.ask(ADA, do("mcp_t_life")))
    assert "life " in reply
    assert all(not loud.replies(loud.user(person)) for person in range(2, 38))


async def test_slow_files_leave_a_reader_for_another_tenant_and_another_person(site, loud):
    gateway, reading = await site.start(), []

    async def never(data, charset):
        reading.append(data)
        await asyncio.Event().wait()

    gateway.files.processors.register("application/x-slow", never)
    for room in range(6):
        file = Upload("slow", "application/x-slow", b"%d" % room)
        await loud.say(loud.user(MEMBER), "Read", file=file, room=loud.room(room))
    await until(lambda: len(reading) > 1)

    assert await is_served(site)
    await site.ask(GUEST, "And mine", on=loud, file=NOTE)
    assert "Quince tart" in transcript(site.model.requests[-1])


async def test_tenants_that_together_could_fill_the_slots_leave_some(site, loud, model):
    site.settings |= {"slots": 20, "tenant_slots": 10, "lease": SHORT_LEASE}
    async with FakeTelegram(bot_id=98) as other:
        site.add_channel(other, "other")["allow"] = ["*"]
        await site.start()
        release = asyncio.Event()

        async def answer(body):
            if "Take your time" in transcript(body):
                await release.wait()
            return "Done."

        model.answer_with(answer)
        chats = list(itertools.product((loud, other), range(20, 30)))
        for platform, person in chats:
            await platform.say(platform.user(person), "Take your time")
        await until(lambda: len(model.requests) >= 18)

        assert await site.ask(ADA, "Hello") == "Done."
        release.set()
        await until(lambda: all(each.replies(each.user(n)) == ["Done."] for each, n in chats))
        await site.drain()
        await site.stop()


async def test_one_members_busy_rooms_leave_slots_for_the_tenants_other_people(site, model):
    site.settings["tenant_slots"] = 20
    gateway, telegram, release = await site.start(), site.platform, asyncio.Event()

    async def answer(body):
        if "Take your time" in transcript(body):
            await release.wait()
        return "Done."

    model.answer_with(answer)
    rooms = [telegram.room(number) for number in range(30)]
    for room in rooms:
        await telegram.say(telegram.user(MEMBER), "Take your time", room=room)

    async def all_have_come():
        load = (await gateway.store.reports.loads(["acme"]))["acme"]
        return (load.running, load.waiting) == (18, 12)

    await until(all_have_come)
    assert await site.ask(ADA, "Hello") == "Done."
    release.set()
    await until(lambda: all(telegram.replies(room) == ["Done."] for room in rooms), 60)
    await site.drain()
    assert not await gateway.store.client.exists("pg:holders:acme", "pg:passed:acme")


async def test_one_members_long_messages_leave_the_store_room_for_others(volume, site, loud):
    site.use_private_redis()
    await site.start()
    site.model.answer_with(lambda body: "Done.")

    for number in range(100):
        text = os.urandom(45_000).hex()
        await loud.say(loud.user(MEMBER), text, room=loud.room(number % 4))
    await heard(loud, loud.room(3), "4096 characters at most")
    await site.drain()

    assert Volume.of(volume).spare > 55 << 20
    assert await site.ask(ADA, "long " * 1000, on=loud) == "Done."
    assert await site.ask(ADA, "long " * 1000) == "Done."


def test_stuck_threads_and_look_ups_leave_some_for_another_tenant(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("sys.setswitchinterval", lambda seconds: None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: host == "ok" or release.wait())

    async def scenario():
        loop = asyncio.get_running_loop()
        with charged_to(Party("loud", "ann")):
            stuck = asyncio.gather(
                *(asyncio.to_thread(release.wait) for _ in range(2 * THREADS)),
                *(loop.getaddrinfo("slow", 80) for _ in range(2 * LOOK_UPS)),
            )
        try:
            await asyncio.sleep(0)
            with charged_to(Party("acme", "ada")):
                async with asyncio.timeout(30):
                    return await asyncio.to_thread(len, "ab"), await loop.getaddrinfo("ok", 80)
        finally:
            release.set()
            await stuck

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        assert runner.run(scenario()) == (2, True)


@pytest.mark.parametrize(
    ("host", "is_handed_on"), [("10.0.0.1", False), ("::1", False), ("a.test", True)]
)
def test_only_a_name_is_looked_up_in_a_thread(monkeypatch, host, is_handed_on):
    monkeypatch.setattr("sys.setswitchinterval", lambda seconds: None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: threading.current_thread())
    with asyncio.Runner(loop_factory=EventLoop) as runner:
        thread = runner.run(runner.get_loop().getaddrinfo(host, 80))
    assert (thread is not threading.current_thread()) == is_handed_on
