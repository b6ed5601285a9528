"""What a large installation of idle chats costs: python -m benchmarks.scale [CHATS…]

One chat is really had, and left to go idle. All that it keeps, in Redis and in files, is then
copied for each further person. Each takes about five inodes, and 20 KB of disk.
"""

import asyncio
import shutil
import sys
import time
from collections import Counter

import redis

from agent.sessions.rows import Resealing, owner_mark
from benchmarks.stage import PATIENCE, prose, spread, staged
from benchmarks.timing import exit_by_targets, percentile, report
from gateway.ids import SessionId
from gateway.store.archive import HISTORY, rows_in, session_dir
from gateway.store.private_redis import PrivateRedis
from tests.admin import ADMIN
from tests.fakes.telegram import FakeTelegram
from tests.gateway.web.console.visitors import Visitor
from tests.waiting import until

SIZES = (100_000, 1_000_000)
FIRST = 1_000_000_000
"""The number of the person whose chat is copied. Telegram's ids are as long."""
TURNS, SAMPLES = 3, 40
PAGES = ("", "conversations", "conversations?q=nobody", "people", "spend")


def session_of(platform, person):
    return SessionId.of_person(f"telegram:{platform.user(person)}")


def kept_of(client, own):
    """The commands that write all that names this id, but for memories and 48-hour traces."""
    for name in client.scan_iter("pg:*"):
        ends = client.zscore("pg:due", f"expiry {name}")
        if client.ttl(name) > 0 or (ends and ends / 1000 < time.time() + 49 * 3600):
            continue
        kind = client.type(name)
        if kind == "hash":
            words = [("HSET", name, *pair) for pair in client.hgetall(name).items()]
        elif kind == "zset" and name != "pg:due":
            scored = client.zrange(name, 0, -1, withscores=True)
            words = [("ZADD", name, str(score), member) for member, score in scored]
        else:
            continue
        if not name.startswith(("pg:chores", "pg:memor")):
            yield from (each for each in words if own in " ".join(each))


def seed(stage, client, count):
    """Return the bytes that a chat takes in Redis, in all and by the kind of key."""
    (platform,), tenant = stage.platforms, stage.site.data_dir / "tenants/acme"
    own, original = platform.user(FIRST), session_of(platform, FIRST)
    commands = list(kept_of(client, own))
    folder = session_dir(tenant, original) / HISTORY
    files = {path.name: path.read_text() for path in folder.glob("*.rows")}
    histories = {name: list(rows_in(folder / name)) for name in files if name[0].isdigit()}
    before, writes = client.info("memory")["used_memory"], client.pipeline(transaction=False)
    for person in range(FIRST + 1, FIRST + count):
        other, session = platform.user(person), session_of(platform, person)
        for words in commands:
            writes.execute_command(*(word.replace(own, other) for word in words))
        if len(writes) > 5000:
            writes.execute()
        (copy := session_dir(tenant, session) / HISTORY).mkdir(parents=True)
        reseal = Resealing(owner_mark("acme", original), owner_mark("acme", session))
        for name, text in sorted(files.items()):
            if name in histories:
                text = "\n".join([text.partition("\n")[0], *map(reseal, histories[name]), ""])
            (copy / name).write_text(text)
    writes.execute()
    client.connection_pool.disconnect()
    kinds = Counter()
    for name in {words[1] for words in commands}:
        size = client.memory_usage(name, samples=100)
        kinds[name.split("/")[0].removeprefix("pg:")] += size if own in name else size / count
    return (client.info("memory")["used_memory"] - before) / count, kinds


async def have_the_first_chat(stage):
    stage.site.settings["idle_after"] = "1s"
    await stage.start()
    (platform,) = stage.platforms
    await stage.ask(platform, FIRST, prose(12))
    # It has the chat learnt from at once, which leaves a line of usage.
    await platform.say(platform.user(FIRST), "/new")
    await until(lambda: stage.side_calls["learning"])
    for _ in range(TURNS):
        await stage.ask(platform, FIRST, prose(12))
    await until(lambda: not stage.redis.keys("pg:ledger:*") + stage.redis.keys("pg:transcript:*"))
    await stage.daemon.terminate()
    del stage.site.settings["idle_after"]


async def fill(stage, count):
    server = PrivateRedis(stage.site.data_dir)
    server.take()
    try:
        await server.wait_until_ready()
        with redis.Redis.from_url(server.url, decode_responses=True) as client:
            each, kinds = seed(stage, client, count)
            await until(lambda: is_at_rest(client), 10 * PATIENCE)
            client.bgrewriteaof()
            await until(lambda: is_at_rest(client), 10 * PATIENCE)
    finally:
        server.stop()
    report(
        "redis", {"bytes_a_chat": 1000}, chats=count, bytes_a_chat=each, total_mb=each * count / 1e6
    )
    report("bytes a chat, by key", **kinds)


def is_at_rest(client):
    return not client.info("persistence")["aof_rewrite_in_progress"]


async def turns(stage, count):
    (platform,), waking, awake = stage.platforms, [], []
    await stage.ask(platform, FIRST, "Hello")
    for person in range(FIRST + 1, FIRST + 1 + SAMPLES):
        for waits in (waking, awake):
            await asyncio.sleep(0.1)
            waits.append(await stage.ask(platform, person, prose(12)))
    report("a turn", chats=count, **spread(awake))
    adds_ms = percentile(waking, 0.5) - percentile(awake, 0.5)
    report("a waking turn", {"adds_ms": 20}, chats=count, adds_ms=adds_ms, **spread(waking))


async def console(stage, count):
    last = session_of(stage.platforms[0], FIRST + count - 1)
    async with (operator := Visitor(stage.site.admin_url)).http:
        await operator.post("/login", token=ADMIN)
        for path in (*PAGES, f"conversations/{last}"):
            for _ in range(2):
                began = time.perf_counter()
                assert (await operator.get(f"/t/acme/{path}")).status == 200
            report(f"console /{path}", chats=count, ms=(time.perf_counter() - began) * 1000)


async def erasure(stage, count):
    (platform,), person = stage.platforms, FIRST + count - 1

    def say(text, answer):
        return stage.wait(platform, person, answer, platform.say(platform.user(person), text))

    await say("/forget", "cannot be undone")
    stage.redis.config_resetstat()
    ms = await say("/forget yes", "Erased")
    scripts = stage.redis.info("commandstats")["cmdstat_evalsha"]["calls"]
    report("erasure", chats=count, ms=ms, scripts=scripts)


async def backup(stage, count):
    began, target = time.perf_counter(), stage.site.folder / "backup.zip"
    done = await stage.site.run("backup", target)
    assert done.status == 0, done.err
    seconds = time.perf_counter() - began
    report("backup", chats=count, seconds=seconds, mb=target.stat().st_size / 1e6)


async def main(count):
    async with staged(FakeTelegram()) as stage:
        if shutil.disk_usage(stage.site.folder).free < count * 25_000:
            sys.exit(f"{count} chats need {count * 25_000 / 1e9:.0f} GB. Set TMPDIR.")
        stage.site.settings["admin_token"] = ADMIN
        stage.site.tenant["channels"]["telegram"]["allow"] = ["*"]
        await have_the_first_chat(stage)
        await fill(stage, count)
        began = time.perf_counter()
        await stage.start()
        report("start", chats=count, seconds=time.perf_counter() - began)
        for part in (turns, console, erasure, backup):
            await part(stage, count)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or SIZES):
        asyncio.run(main(size))
    exit_by_targets()
