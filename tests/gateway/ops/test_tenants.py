"""A tenant's life: added beside a daemon, exported, restored elsewhere, and deleted."""

import json
import re
import tomllib
from zipfile import ZipFile

import asyncpg
import pytest
from redis import Redis

from agent.memory import Scope
from agent.search import PgVectors
from agent.sessions.history import read_history
from gateway.config.load import load_config
from gateway.features.history.compaction import open_session
from gateway.ops import tenant_deletion, toml_text
from gateway.problem import OperatorError
from gateway.store import snapshots
from gateway.store.ledger import RedisLedger, every_session
from gateway.store.tenant_data import part_of
from tests.admin import CONSOLE, fetch
from tests.fakes.memory_servers import cortex_server
from tests.fakes.postgres import postgres
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.gateway.features.memory.remembering import holders, in_redis, use
from tests.gateway.features.privacy import test_every_feature as every
from tests.gateway.features.privacy.test_every_feature import _settings  # noqa: F401
from tests.gateway.features.site.conftest import guest  # noqa: F401
from tests.gateway.features.site.visiting import add_site, signed
from tests.site import ADA, MEMBER, Site
from tests.terminal import Terminal
from tests.waiting import until

NOTES = "# Ana's notes: keep these.\n\n"


@pytest.fixture
async def other_bot():
    async with FakeTelegram(bot_id=777) as fake:
        yield fake


@pytest.fixture
async def elsewhere(tmp_path_factory, model):
    """Another installation, with a private Redis."""
    other = Site(tmp_path_factory.mktemp("b"), model)
    other.tables["tenants"] = {"home": {}}
    yield other
    await other.close()


@pytest.fixture
def tenant(pulsegate, site):
    async def run(*words, at=site, fails=False):
        done = await pulsegate("tenant", *words, "--config", at.path)
        assert bool(done.exit_code) == fails, done.output
        return done.output

    return run


async def usage(pulsegate, site):
    done = await pulsegate("usage", "--json", "--by=person", "--config", site.path)
    calls = {}
    for row in json.loads(done.output):
        calls[row["tenant"]] = calls.get(row["tenant"], 0) + row["calls"]
    return calls


def flags(platform):
    return [f"--channel={platform.name}", *(f"--set={k}={v}" for k, v in platform.settings.items())]


async def chats_of(gateway, tenant):
    found = {each async for some in every_session(gateway.store, tenant) for each in some}
    return [each for each in found if each.is_with_people]


async def test_deletion_leaves_only_the_usage_totals(site, tenant, pulsegate, other_bot, telegram):
    site.use_private_redis()
    site.add_channel(other_bot, "globex")
    gateway = await site.start()
    client = Redis.from_url(gateway.store.url, decode_responses=True)
    await site.ask(ADA, "Ours is zqxglobex", on=other_bot)
    for name, exercise in every.EXERCISES.items():
        await exercise(site, f"zqxacme{name}")
        await site.drain()
    before = await usage(pulsegate, site)
    assert holders(site.data_dir / "redis", "zqxacme")
    site.model.hold()
    await telegram.say(telegram.user(MEMBER), "Still talking, zqxacme")
    await until(lambda: "Still talking" in json.dumps(site.model.requests[-1]))

    assert "Deleted acme" in await tenant("delete", "acme", "--yes")

    site.model.release()
    assert list(gateway.config.tenants) == list(load_config(site.path).tenants) == ["globex"]
    assert await site.ask(ADA, "And you?", on=other_bot) == "Noted."
    await site.drain()
    assert holders(site.folder, "zqxacme") == in_redis(client, "zqxacme") == []
    assert list(site.folder.rglob("*acme*")) == []
    assert {name.split("/")[0] for name in client.keys("*acme*")} == {"pg:usage:acme"}
    assert sorted(in_redis(client, "acme")) == ["pg:due", "pg:roster"]
    assert all(
        "pg:usage:acme/" in each for each in client.zrange("pg:due", 0, -1) if "acme" in each
    )
    assert not any('"ada"' in str(client.hgetall(name)) for name in client.keys("*acme*"))
    assert "ada" not in client.hget("pg:roster", "acme")
    assert (await usage(pulsegate, site))["acme"] >= before["acme"] > 0
    assert "zqxglobex" in json.dumps(site.model.requests[-1])
    assert "acme" not in await tenant("list")


async def test_a_websites_visitors_and_an_apis_users_go_too(site, tenant, guest, redis):  # noqa: F811
    add_site(site)
    site.tenant |= {"console_token": CONSOLE, "api_users": {"console": "guest"}}
    await site.start()
    ivy = await guest(signed("zqxivy"))
    await ivy.ask("See zqxwords", [("zqxname.txt", b"zqxcontent")])
    await (await guest()).ask("And zqxmine")
    asked = {"model": "acme", "user": "zqxal", "messages": [{"role": "user", "content": "zqxhi"}]}
    url = f"{site.admin_url}/v1/chat/completions"
    assert (await fetch(url, CONSOLE, "POST", json=asked))[0] == 200
    assert await every.traces(site, redis, "zqxcontent")

    await tenant("delete", "acme", "--yes")

    assert await every.traces(site, redis, "zqx") == []
    assert {name.split("/")[0] for name in redis.client.keys("*acme*")} == {"pg:usage:acme"}
    assert (await ivy.send("Anyone?"))[0] == 404


async def test_a_daemon_on_another_host_stops_its_bot_and_drops_its_index(site, tenant, redis):
    cache = site.folder / "its-cache"
    await site.spawn(env={"XDG_CACHE_HOME": str(cache)})
    await use(site, ADA, "memory_save", content="I keep zqxbees")
    assert "zqxbees" in await use(site, ADA, "search-session-memory", query="keep")
    assert holders(cache, "zqxbees")

    await tenant("delete", "acme", "--yes")

    assert holders(site.folder, "zqxbees") == in_redis(redis.client, "zqxbees") == []
    assert redis.client.keys("pg:lease:*acme*") == []
    assert await site.get("/readyz") == 200


async def test_memories_on_another_server_are_deleted_too(site, tenant):
    with cortex_server("token-51c0de") as address:
        options = {"token": "token-51c0de", "tls": False, "timeout": 20}
        site.tenant["memory"] = {"store": "cortex-remote", "dsn": address, "options": options}
        gateway = await site.start()
        await use(site, ADA, "memory_save", content="I keep zqxbees")
        store = gateway.config.tenants["acme"].memory.open_store(site.folder)
        assert await store.all(scope := Scope("acme", "person", "ada"))

        await tenant("delete", "acme", "--yes")

        assert await store.all(scope) == []
        await store.close()


async def test_only_its_own_vectors_leave_postgresql(site, tenant, model):
    with postgres() as address:
        site.tables["models"]["embedder"] = model.settings("openai/embedder")
        site.tenant["memory"] = {"embedder": "embedder", "vectors": address}
        await site.start()
        vectors, scopes = PgVectors(address), ['["history", "acme", "x"]', "memory/acme-2/team"]
        await use(site, ADA, "memory_save", content="I keep zqxbees")
        await vectors.put("space", {(scope, "1"): [1.0] for scope in scopes})
        database, query = await asyncpg.connect(address), "SELECT scope FROM pulsegate_vectors"
        await until(lambda: database.fetchval(f"{query} WHERE scope = 'memory/acme/person/ada'"))

        await tenant("delete", "acme", "--yes")

        assert [row["scope"] for row in await database.fetch(query)] == scopes[1:]
        await database.close()
        await vectors.close()


async def test_a_stale_config_does_not_bring_it_back_and_a_new_one_starts_empty(
    site, tenant, model
):
    gateway = await site.start()
    stale = load_config(site.path)
    await use(site, ADA, "memory_save", content="I keep zqxbees")

    await tenant("delete", "acme", "--yes")
    await gateway.apply(stale)

    assert gateway.config.tenants == load_config(site.path).tenants == {}
    await site.reload()
    assert await site.ask(ADA, "What do I keep?") == "Noted."
    assert "zqxbees" not in json.dumps(model.requests[-1])
    assert "has left the config" in await tenant("move", "acme", "acme", fails=True)


async def test_a_deletion_that_is_cut_short_is_finished_by_the_next(
    site, tenant, redis, monkeypatch
):
    async def refuse(*_):
        raise OperatorError("Cut short.")

    gateway = await site.start()
    await site.ask(ADA, "zqxacme")
    with monkeypatch.context() as patch:
        patch.setattr(tenant_deletion, "_until_idle", refuse)
        await tenant("delete", "acme", "--yes", fails=True)
    await site.reload()
    assert (gateway.config.tenants, "half deleted" in await tenant("list")) == ({}, True)

    await tenant("delete", "acme", "--yes")

    assert (load_config(site.path).tenants, in_redis(redis.client, "zqxacme")) == ({}, [])


@pytest.mark.parametrize("store", ["redis", "file"])
async def test_a_tenant_that_has_left_is_still_exported_erased_and_deleted(
    site, tenant, pulsegate, redis, store
):
    site.tenant["memory"] = {"store": store}
    site.tables["tenants"]["globex"] = {}
    await site.start()
    await use(site, ADA, "memory_save", content="I keep zqxbees")
    await site.ask(MEMBER, "I keep zqxgoats")
    await site.drain()
    del site.tables["tenants"]["acme"]
    await site.reload()
    at = ["--tenant=acme", "--config", site.path]

    assert {"name": "acme", "state": "removed", "channels": [], "owners": []} in json.loads(
        await tenant("list", "--json")
    )
    assert "zqxbees" in (await pulsegate("export", "ada", "--json", *at)).output
    assert "Erased ada" in (await pulsegate("erase", "ada", "--yes", *at)).output
    assert await every.traces(site, redis, "zqxbees") == []
    await tenant("export", "acme", "--output=acme.zip")
    assert b"zqxgoats" in ZipFile(site.folder / "acme.zip").read("redis.jsonl")
    await tenant("delete", "acme", "--yes")
    assert await every.traces(site, redis, "zqxgoats") == []


@pytest.mark.parametrize("listed", ["before", "after"])
async def test_an_export_is_restored_in_another_installation(
    site, elsewhere, tenant, other_bot, telegram, model, clock, listed
):
    del site.tenant["tools"], site.tenant["heartbeat"]
    site.add_channel(other_bot, "globex")
    await site.start()
    await site.ask(ADA, "Ours is zqxglobex", on=other_bot)
    await use(site, ADA, "memory_save", content="I keep zqxbees")
    await use(site, ADA, "write", path="hives.txt", content="Nine hives")
    await use(site, ADA, "schedule", text="Feed the bees", delay="2h")
    await site.drain()
    await tenant("export", "acme", "--output=acme.zip")
    await site.stop()
    with ZipFile(site.folder / "acme.zip") as archive:
        everything = b"".join(map(archive.read, archive.namelist())).decode(errors="replace")
    assert ("globex" in everything, telegram.token in everything) == (False, False)
    elsewhere.platform = telegram
    elsewhere.tables["tenants"] |= {"acme": site.tenant} if listed == "before" else {}
    await elsewhere.start()

    said = await tenant("restore", "acme.zip", at=elsewhere)

    assert ("so it runs" if listed == "before" else "[tenants.acme.channels.telegram]") in said
    elsewhere.tables["tenants"]["acme"] = site.tenant
    await elsewhere.reload()
    assert "Nine hives" in await use(elsewhere, ADA, "read", path="hives.txt")
    assert "zqxbees" in json.dumps(model.requests[-1]["messages"])
    assert "zqxbees" in await use(elsewhere, ADA, "memory_recall", query="keep")
    clock.advance(2 * 3600 + 1)
    await until(lambda: "Feed the bees" in telegram.replies(telegram.user(ADA))[-1])
    assert "Nothing was changed" in await tenant("restore", "acme.zip", at=elsewhere, fails=True)


async def test_a_restored_tenant_is_not_handed_to_a_namesake(
    site, elsewhere, tenant, other_bot, model
):
    await site.start()
    await site.ask(ADA, "I keep zqxbees")
    await tenant("export", "acme", "--output=acme.zip")
    elsewhere.add_channel(other_bot)
    gateway = await elsewhere.start()

    faq = gateway.config.tenant_dir("acme") / "knowledge" / "faq.md"
    faq.parent.mkdir(parents=True, exist_ok=True)
    faq.write_text("Uploaded before its first message")

    said = await tenant("restore", "acme.zip", at=elsewhere)

    assert ("set it aside" in said, faq.exists()) == (True, True)

    await gateway.identities.follow()
    assert await elsewhere.ask(ADA, "What do I keep?") == "Noted."
    assert "zqxbees" not in json.dumps(model.requests[-1])
    await tenant("move", re.search(r"move (\S+)", said)[1], "acme", at=elsewhere)
    await gateway.identities.follow()
    await elsewhere.ask(ADA, "And now?")
    assert "zqxbees" in json.dumps(model.requests[-1])


@pytest.mark.parametrize("store", ["redis", "cortex"])
async def test_a_tenant_is_restored_beside_another_that_has_its_key(
    site, elsewhere, tenant, other_bot, telegram, model, clock, store
):
    site.tenant["memory"] = {"store": store}
    site.use_private_redis()
    gateway = await site.start()
    await use(site, ADA, "memory_save", content="I keep zqxbees")
    await site.ask(ADA, "/new")
    await RedisLedger(gateway.store, "acme", "person:ada").archive()
    for name, exercise in every.EXERCISES.items() if store == "redis" else ():
        await exercise(site, f"zqxmoved{name}")
        await site.drain()
    await use(site, MEMBER, "schedule", text="Feed the zqxgoats", delay="5m")
    await site.drain()
    # One chat has been idle and is back, and the rest are idle.
    for session in await chats_of(gateway, "acme"):
        if session.is_chat:
            await RedisLedger(gateway.store, "acme", session).archive(whole=True)
    await site.ask(ADA, "Back")
    await site.drain()
    await tenant("export", "acme", "--output=acme.zip")
    await site.stop()
    elsewhere.add_channel(other_bot)
    gateway = await elsewhere.start()
    await elsewhere.ask(ADA, "Ours is zqxresident")
    await elsewhere.drain()

    assert "another name" in await tenant("restore", "acme.zip", at=elsewhere)

    (key,) = {each.key for each in await gateway.identities.roster.tenants()} - {"acme", "home"}
    pages = [page async for page in snapshots.pages(gateway.store.url)]
    parts = [part for page in pages for each in page if (part := part_of(each, key))]
    old_key = re.compile(r"(?<!tenants/)acme(?![.%])")
    assert parts
    assert [each.name for each in parts if old_key.search(str(each))] == []
    assert "Nothing was changed" in await tenant("restore", "acme.zip", at=elsewhere, fails=True)
    for session in await chats_of(gateway, key):
        await read_history(open_session(gateway.store, key, session))
    elsewhere.tables["tenants"]["shop"] = site.tenant | {"tools": {}}
    await elsewhere.reload()
    await elsewhere.ask(ADA, "What do I keep?")
    assert re.findall("zqx[a-z]+", json.dumps(model.requests[-1])) == ["zqxresident"]
    elsewhere.platform = telegram
    assert "zqxbees" in await use(elsewhere, ADA, "memory_recall", query="keep")
    member = telegram.user(MEMBER)
    clock.advance(6 * 60)
    await until(lambda: any("Reminder" in e and "zqxgoats" in e for e in telegram.replies(member)))


async def test_restoring_what_was_deleted_counts_its_usage_once(site, tenant, pulsegate, model):
    await site.start()
    await site.ask(ADA, "I keep zqxbees")
    await site.drain()
    await tenant("export", "acme", "--output=acme.zip")
    await site.ask(ADA, "One more")
    await tenant("delete", "acme", "--yes")

    await tenant("restore", "acme.zip")

    assert await usage(pulsegate, site) == {"acme": 2}
    await site.reload()
    await site.ask(ADA, "What do I keep?")
    assert "zqxbees" in json.dumps(model.requests[-1])


async def test_a_deleted_namesake_keeps_its_own_usage(
    site, elsewhere, tenant, pulsegate, other_bot
):
    await site.start()
    await site.ask(ADA, "Hello")
    await site.drain()
    await tenant("export", "acme", "--output=acme.zip")
    elsewhere.add_channel(other_bot)
    await elsewhere.start()
    for _ in range(2):
        await elsewhere.ask(ADA, "Hello")
    await tenant("delete", "acme", "--yes", at=elsewhere)

    await tenant("restore", "acme.zip", at=elsewhere)

    calls = await usage(pulsegate, elsewhere)
    assert (calls.pop("acme"), list(calls.values())) == (1, [2])


@pytest.mark.parametrize("own_file", [False, True])
async def test_adding_and_deleting_leave_the_operators_file_as_it_was(
    site, tenant, other_bot, own_file
):
    if own_file:
        (site.folder / "tenants.d").mkdir()
        site.settings["tenants_dir"] = "tenants.d"
    gateway = await site.start()
    site.path.write_text(before := NOTES + site.path.read_text() + "\n# The end.\n")
    site.path.chmod(0o640)

    await tenant("add", "shop", *flags(other_bot), f"--owner={other_bot.user(ADA)}")

    assert site.path.read_text().startswith(before)
    assert other_bot.token not in site.path.read_text()
    await gateway.apply(load_config(site.path))
    assert "(owner)" in await site.ask(ADA, "/status", on=other_bot)
    assert "already" in await tenant("add", "shop", *flags(other_bot), fails=True)
    assert "same bot" in await tenant("add", "twin", *flags(other_bot), fails=True)
    await tenant("delete", "shop", "--yes")
    assert (site.path.read_text(), site.path.stat().st_mode & 0o777) == (before, 0o640)
    assert holders(site.folder, other_bot.token) == []


async def test_nothing_is_written_for_a_refused_token(site, tenant, other_bot):
    before = site.write().read_text()
    other_bot.fail(401, everything=True)
    said = await tenant("add", "shop", *flags(other_bot), fails=True)
    assert ("Nothing was written" in said, site.path.read_text()) == (True, before)
    assert not (site.folder / "secrets").exists()


async def test_an_owner_is_paired_through_the_daemon_that_has_the_webhooks(site):
    async with FakeWhatsApp() as whatsapp, Terminal() as terminal:
        gateway = await site.start()
        whatsapp.webhook_url = f"{site.url}/hooks/shop/whatsapp"
        await terminal.start(site.folder, "tenant", "add", "shop", *flags(whatsapp))
        await terminal.expect("It answers with a code")
        await gateway.apply(load_config(site.path))
        await until(lambda: gateway.bots.get("shop", "whatsapp").fault == "")
        await site.ask(ADA, "Hello", on=whatsapp)
        (code,) = await gateway.pairing.waiting("shop")

        await terminal.answer("That code", code.lower())

        assert await terminal.process.wait() == 0
        (owner,) = load_config(site.path).tenants["shop"].people.values()
        assert (owner.role, owner.ids) == ("owner", (f"whatsapp:{whatsapp.user(ADA)}",))


def test_a_table_is_cut_out_by_whole_statements():
    kept = '# Head\r\n[tenants]\r\nshop-2.model = "a"  # stays\r\n'
    cut = (
        '[ tenants."shop" ]  # goes\r\ninstructions = """\r\n[tenants.other]\r\n# text"""\r\n'
        "\r\n# Its people\r\n[tenants.shop.people.ada]\r\nids = [\r\n  '1',\r\n]\r\n"
    )
    rest = "\r\n# About the models\r\n[models.default]\r\nmodel = 'demo'"
    dotted = "shop.handover = false\r\n"

    assert toml_text.without(kept + cut + rest, ("tenants", "shop")) == kept + rest
    assert toml_text.without(kept + dotted + rest, ("tenants", "shop")) == kept + rest
    for text in (kept, "[gateway]\nlease = '5s'\n"):
        added = tomllib.loads(toml_text.with_key(text, "gateway", "slots", "5"))
        assert added["gateway"].pop("slots") == 5
        assert added == {"gateway": {}} | tomllib.loads(text)


async def test_a_table_that_cannot_be_cut_out_stops_the_deletion(site, tenant, redis):
    await site.start()
    await site.ask(ADA, "zqxacme")
    site.settings["operator"] = {"tenant": "acme", "to": "ada"}
    site.write()
    assert "gateway.operator" in await tenant("delete", "acme", "--yes", fails=True)
    assert in_redis(redis.client, "zqxacme")
