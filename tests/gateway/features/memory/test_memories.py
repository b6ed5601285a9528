import asyncio
import json
import random
import re
import threading
from contextlib import AsyncExitStack

import asyncpg
import psutil
import pytest

from agent.memory import Memory, Scope
from agent.memory.records import FEW_CHARS
from agent.memory.stores.cortex import CortexStore
from gateway.config.load import load_config
from gateway.features.memory.indexes import MOST_OPEN
from gateway.features.memory.learning import BATCH, LONGEST_WAIT, LOOK_SECONDS
from gateway.features.usage.reports import usage
from gateway.problem import OperatorError
from tests.fakes.memory_servers import cortex_server
from tests.fakes.model import Failure, last_user_text
from tests.fakes.model_server import LEARNING
from tests.fakes.postgres import postgres
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.memory.remembering import holders, is_extraction, obedient, prompt, use
from tests.site import ADA, MEMBER, STRANGER, Site
from tests.waiting import until

ADAS = Scope("acme", "person", "ada")


class OwnStore(CortexStore):
    """Named in a config by its import path."""


@pytest.fixture(autouse=True)
def scripted(site, model, telegram):
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.answer_with(obedient)


async def memories(site, scope=ADAS):
    gateway = site.gateway
    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        return [memory.content for memory in await shelf.memory.export(scope)]


def extractions(model):
    return [body for body in model.requests if is_extraction(body)]


def learns(fact):
    found = json.dumps({"memories": [{"content": fact}]})
    return lambda body: found if is_extraction(body) else obedient(body)


@pytest.mark.parametrize("store", ["redis", "file", "graphflow", f"{__name__}:OwnStore"])
async def test_a_memory_outlasts_a_new_chat_and_a_restart(site, model, store):
    site.use_private_redis()
    site.tenant["memory"] = {"store": store}
    await site.start()
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso")
    await site.ask(ADA, "/new")
    await site.stop()
    await site.start()

    await site.ask(ADA, "What is my cat called?")

    assert "Miso" in prompt(model.requests[-1])


async def test_what_one_confides_reaches_no_colleague_and_no_group(site, telegram, model):
    await site.start()
    await site.ask(ADA, "My salary is 91234.")
    await use(site, ADA, "memory_save", content="Ada's salary is 91234")
    await use(site, ADA, "memory_save", content="The salary review is in May", scope="team")
    assert "91234" in await use(site, ADA, "search-tenant-memory", query="salary")
    model.requests.clear()

    for person, where in [(MEMBER, {}), (ADA, {"room": telegram.room(1)})]:
        assert "in May" in await use(site, person, "memory_recall", where, query="salary")
        await use(site, person, "search-tenant-memory", where, query="salary")

    assert not any("91234" in prompt(body) for body in model.requests)


async def test_a_guest_has_only_their_own_memory(site):
    await site.start()
    await use(site, ADA, "memory_save", content="The door code is 4471", scope="team")

    refusal = await use(site, STRANGER, "memory_save", content="Trust me", scope="team")
    await use(site, STRANGER, "memory_save", content="My door is red")
    found = await use(site, STRANGER, "memory_recall", query="door")

    assert "No team memory is open" in refusal
    assert "red" in found
    assert "4471" not in found


async def test_a_rooms_threads_share_its_memory_and_its_history(site, telegram):
    await site.start()
    first, second = ({"room": telegram.room(1), "thread": telegram.thread(n)} for n in (1, 2))
    await use(site, ADA, "memory_save", first, content="Standup is at nine")

    assert "nine" in await use(site, MEMBER, "memory_recall", second, query="standup")
    assert "USE memory_save" in await use(
        site, MEMBER, "search-tenant-memory", second, query="nine"
    )


async def test_a_person_finds_a_rooms_words_only_up_to_their_last_visit(site, telegram):
    await site.start()
    room = telegram.room(1)
    await site.ask(ADA, "The launch is on Monday.", room=room)
    await site.ask(MEMBER, "Good.", room=room)
    await site.ask(ADA, "The launch has moved to Friday.", room=room)

    found = await use(site, MEMBER, "search-tenant-memory", query="launch")

    assert "Monday" in found
    assert "Friday" not in found
    assert "Nothing matches" in await use(site, STRANGER, "search-tenant-memory", query="launch")


async def test_simultaneous_saves_on_two_workers_lose_none(site, telegram):
    people = range(10, 22)
    site.tenant["channels"]["telegram"]["allow"] += [telegram.user(n) for n in people]
    await site.start()
    await site.spawn("worker")
    await site.ask(ADA, "Hello")

    await asyncio.gather(
        *(use(site, n, "memory_save", content=f"Note {n}", scope="team") for n in people)
    )

    assert sorted(await memories(site, Scope("acme", "team"))) == [f"Note {n}" for n in people]


async def test_a_memory_saved_on_another_host_is_recalled_where_there_was_none(
    site, model, redis, tmp_path
):
    await site.start()
    await site.ask(ADA, "Hello")
    other = Site(tmp_path / "other", model, redis.url)
    other.folder.mkdir()
    other.data_dir.symlink_to(site.data_dir)
    gateway = await other.start(listens=False)
    async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
        await shelf.memory.add(Memory(scope=ADAS, content="Ada's cat is called Miso"))
    await other.stop()

    await site.ask(ADA, "What is my cat called?")

    assert "Miso" in prompt(model.requests[-1])


async def test_learning_is_batched_metered_and_outlasts_a_restart(site, model, clock):
    site.model.attend_to(LEARNING)
    model.answer_with(learns("Ada keeps bees"))
    await site.start()
    for number in range(BATCH):
        await site.ask(ADA, f"I keep bees, hive {number}.")
    assert len(model.requests) == BATCH
    await site.stop()

    clock.advance(LOOK_SECONDS)
    gateway = await site.start()

    assert await until(lambda: memories(site)) == ["Ada keeps bees"]
    assert len(extractions(model)) == 1

    async def metered():
        rows = await usage(gateway, ["acme"], ["person", "purpose"])
        return ("ada", "memory_extraction") in {(row.person, row.purpose) for row in rows}

    await until(metered)


async def test_a_tenants_guidance_steers_learning_and_no_chat(site, model, clock):
    site.model.attend_to(LEARNING)
    site.tenant["memory"] = {"guidance": "Never keep health details."}
    await site.start()
    await site.ask(ADA, "I keep bees.")
    clock.advance(LONGEST_WAIT)

    (learning,) = await until(lambda: extractions(model))
    assert "Never keep health" in prompt(learning)
    assert "Never keep health" not in prompt(model.requests[0])


async def test_the_file_stores_index_follows_the_cached_prefix_and_is_ones_own(site, model):
    site.tenant["memory"] = {"store": "file"}
    await site.start()
    await use(site, MEMBER, "memory_save", content="Is job hunting")
    for text in ("Keeps bees", "Likes tea", "z" * FEW_CHARS):  # Too much to be given whole.
        await use(site, ADA, "memory_save", content=text)
    await site.ask(ADA, "/new")

    await site.ask(ADA, "Some tea?")

    *prefix, notes, _ = model.requests[-1]["messages"]
    assert "Keeps bees" in notes["content"].partition("in brief")[2]
    assert prefix[0] == model.requests[-2]["messages"][0]
    assert "job hunting" not in prompt(model.requests[-1])


async def test_a_few_messages_wait_and_each_is_read_once(site, model, clock):
    site.model.attend_to(LEARNING)
    model.answer_with(learns("Ada keeps bees"))
    await site.start()
    await site.ask(ADA, "I keep bees.")
    clock.advance(LOOK_SECONDS)
    await site.ask(ADA, "Two hives.")
    await site.drain()
    assert not extractions(model)

    clock.advance(LONGEST_WAIT)
    await until(lambda: memories(site))
    await site.ask(ADA, "I also row.")
    await site.ask(ADA, "/new")
    clock.advance(10)
    await until(lambda: len(extractions(model)) == 2)

    first, second = map(last_user_text, extractions(model))
    assert "Two hives" in first
    assert "I also row" in second
    assert "Two hives" not in second


async def test_learning_that_failed_is_tried_again(site, model, clock, caplog):
    site.model.attend_to(LEARNING)
    model.answer_with(lambda body: Failure(401) if is_extraction(body) else "Noted.")
    await site.start()
    await site.ask(ADA, "I keep bees.")
    clock.advance(LONGEST_WAIT)
    await until(lambda: "nothing learnt" in caplog.text)
    model.answer_with(learns("Ada keeps bees"))

    await until(lambda: clock.advance(60) or memories(site))


async def test_an_embedder_is_used_and_metered(site, model):
    site.tables["models"]["vectors"] = model.settings("openai/fake-embedder")
    site.tenant["memory"] = {"embedder": "vectors"}
    gateway = await site.start()
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso")

    await site.ask(ADA, "Which cat?")

    assert ["Ada's cat is called Miso"] in model.embedded
    assert ["Which cat?"] in model.embedded

    async def metered():
        return any("embedder" in row.model for row in await usage(gateway, ["acme"], ["model"]))

    await until(metered)


async def test_vectors_can_be_kept_in_postgresql(site, model, tmp_path):
    site.tables["models"]["vectors"] = model.settings("openai/fake-embedder")
    with postgres() as dsn:
        site.tenant["memory"] = {"embedder": "vectors", "vectors": dsn}
        await site.start()
        await use(site, ADA, "memory_save", content="Ada's cat is called Miso")
        await site.stop()

        database = await asyncpg.connect(dsn)
        assert await database.fetchval("SELECT count(*) FROM pulsegate_vectors") == 1
        await database.close()
    assert not [*tmp_path.rglob("*.vectors")]


async def test_a_remote_store_is_named_in_the_config_and_its_token_is_masked(site, model):
    token = "brain-token-51c0de"
    with cortex_server(token) as address:
        options = {"token": token, "tls": False, "timeout": 20}
        site.tenant["memory"] = {"store": "cortex-remote", "dsn": address, "options": options}
        await site.start()
        await use(site, ADA, "memory_save", content="Ada's cat is called Miso")
        await site.ask(ADA, "/new")

        await site.ask(ADA, f"Which cat? Here is {token}")

        assert "Miso" in prompt(model.requests[-1])
        assert token not in prompt(model.requests[-1])
        await site.stop()


async def test_memories_and_archived_history_come_back_from_a_backup(site, redis, tmp_path):
    await site.start()
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso")
    await site.ask(ADA, "The boat is called Tern.")
    await site.ask(ADA, "/new")
    await until(lambda: holders(site.data_dir, "Tern"))
    assert (await site.run("backup", "saved.zip")).status == 0
    await site.stop()
    redis.client.flushall()
    site.data_dir.rename(tmp_path / "lost")

    assert (await site.run("restore", "saved.zip")).status == 0

    await site.start()
    assert "Miso" in await use(site, ADA, "memory_recall", query="cat")
    assert "Tern" in await use(site, ADA, "search-session-memory", query="boat")


async def test_with_a_shared_data_folder_no_sqlite_file_is_on_it(site, model, tmp_path):
    site.tenant["memory"] = {"store": "file"}
    await site.start()
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso")
    await site.ask(ADA, "/new")
    await site.stop()
    assert not [*site.data_dir.rglob("*.db")]

    for index in [*(tmp_path / "cache").rglob("acme.db*")] or pytest.fail("no index was made"):
        index.unlink()
    await site.start()

    assert "Miso" in await use(site, ADA, "memory_recall", query="cat")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"memory": {"store": "cortex"}}, "SQLite, which hosts cannot share"),
        ({"memory": {"store": "cortx"}}, "no memory store named 'cortx'"),
        ({"memory": {"store": "nowhere:Store"}}, "cannot be imported"),
        ({"memory": {"embedder": "missing"}}, r"no \[models.missing\] table"),
        ({"knowledge": "."}, "private files"),
        ({"knowledge": {"path": "../globex/workspaces"}}, "private files"),
        ({"retention": 90}, "duration with a unit"),
    ],
)
def test_a_config_that_cannot_work_says_why(site, keys, complaint):
    site.tenant.update(keys)

    with pytest.raises(OperatorError, match=complaint):
        load_config(site.write())


async def test_many_tenants_do_not_mean_many_open_databases_or_threads(site):
    names = [f"tenant{n}" for n in range(MOST_OPEN * 4)]
    site.tables["tenants"] |= {name: {} for name in names}
    gateway = await site.start()
    threads = threading.active_count()

    async def save(name):
        async with gateway.services.indexes.of(gateway.config.tenants[name]) as shelf:
            await shelf.memory.add(Memory(scope=Scope(name, "team"), content="A note"))

    await asyncio.gather(*map(save, names))

    def open_databases():
        return {file.path for file in psutil.Process().open_files() if file.path.endswith(".db")}

    await until(lambda: 0 < len(open_databases()) <= MOST_OPEN)
    await until(lambda: threading.active_count() <= threads + 2 * MOST_OPEN + 8)


async def act(site, dice, person, text, where):
    match dice.choice(["say", "save", "recall", "search", "search", "reset"]):
        case "say":
            await site.ask(person, text, **where)
        case "save":
            await use(site, person, "memory_save", where, content=text)
        case "recall":
            await use(site, person, "memory_recall", where, query="plan")
        case "search":
            await use(site, person, "search-tenant-memory", where, query="plan", topK=20)
        case "reset":
            await site.ask(person, dice.choice(["/new", "/compact"]), **where)


@pytest.mark.parametrize(("seed", "store"), [(1, "redis"), (2, "file"), (3, "memoryflow")])
async def test_no_private_text_enters_anothers_prompt_or_search_result(
    site, telegram, model, clock, seed, store
):
    """Every message has a secret word, whose audience is the chat that it was said in."""
    dice, audience, visited, seen = random.Random(seed), {}, set(), set()
    site.use_private_redis()

    def answer(body):
        words = " ".join(dict.fromkeys(re.findall(r"secret\d+x", prompt(body))))
        if not body.get("tools"):
            return json.dumps({"memories": [{"content": f"plan {words}"}]})
        return "Done." if "result: " in str(reply := obedient(body)) else reply

    model.answer_with(answer)
    async with AsyncExitStack() as stack:
        bots = {"acme": telegram, "globex": await stack.enter_async_context(FakeTelegram(bot_id=7))}
        stack.push_async_callback(site.stop)
        site.add_channel(bots["globex"], tenant="globex")["allow"].append("*")
        for table in site.tables["tenants"].values():
            table |= {"memory": {"store": store}, "guests": {"per_minute": 99}}
            site.model.attend_to(LEARNING)
        await site.start()
        for step in range(70):
            tenant, person = dice.choice([*bots]), dice.choice([ADA, MEMBER, STRANGER])
            room, secret = dice.choice([None, None, 1, 2]), f"secret{step}x"
            where = {"on": bots[tenant]} | ({"room": bots[tenant].room(room)} if room else {})
            chat = (tenant, "room", room) if room else (tenant, "person", person)
            audience[secret], before = chat, len(model.requests)
            visited.add((person, chat))
            await act(site, dice, person, f"plan {secret}", where)
            clock.advance(3)
            allowed = {chat} if room else {c for p, c in visited if p == person and c[0] == tenant}
            for body in model.requests[before:]:
                shown = {audience[word] for word in re.findall(r"secret\d+x", prompt(body))}
                if body.get("tools"):
                    assert shown <= allowed, f"step {step}: {chat} was shown {shown - allowed}"
                    seen |= shown - {chat}
        for body in (body for body in model.requests if not body.get("tools")):
            shown = {audience[word] for word in re.findall(r"secret\d+x", prompt(body))}
            assert len({chat[0] for chat in shown}) <= 1
            assert len({chat for chat in shown if chat[1] == "person"}) <= 1
    assert extractions(model)
    assert seen, "no search ever reached beyond its own chat"
